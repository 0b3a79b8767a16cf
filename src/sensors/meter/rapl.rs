//! RAPL's energy counters, which Intel and AMD processors both offer through powercap.
//!
//! Zones overlap. A package includes its `core` and `uncore` but not its `dram`, `psys` includes
//! the packages and whatever else the vendor chose, and `intel-rapl-mmio` repeats a package. So the
//! figure is packages plus `dram`, which means the same on every machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Meter;
use super::channel::{Channel, MAX_MACHINE, MAX_PACKAGE, Quantity};
use crate::sensors::kernel::{self, Fault, attribute, number};
use crate::units::Scope;

pub fn discover(root: &Path) -> Result<Vec<Meter>, Fault> {
    let zones = zones(root)?;
    let meter = |wanted: &dyn Fn(&str, &Path) -> bool, limit| {
        let zones = zones.iter().filter(|(name, folder)| wanted(name, folder));
        let (mut names, mut channels) = (Vec::new(), Vec::new());
        for (name, folder) in zones {
            let range = kernel::read(&folder.join("max_energy_range_uj"), number).ok();
            let energy = Quantity::Energy { range };
            channels.push(Channel::new(folder.join("energy_uj"), energy, limit));
            names.push(name.as_str());
        }
        names.sort_by_key(|name| (*name == "dram", *name));
        names.dedup();
        (!channels.is_empty()).then(|| Meter {
            name: kernel::shorten(&format!("rapl: {}", names.join(", "))).to_owned(),
            scope: Scope::Cpu,
            channels,
        })
    };
    let found = if zones.iter().any(|(name, _)| name.starts_with("package")) {
        // Some boards list a `dram` zone that cannot be read; the packages serve without it.
        let wanted = |name: &str, folder: &Path| {
            name.starts_with("package")
                || (name == "dram" && kernel::read(&folder.join("energy_uj"), number).is_ok())
        };
        meter(&wanted, MAX_PACKAGE)
    } else {
        meter(&|name, _| name == "psys", MAX_MACHINE)
    };
    Ok(found.into_iter().collect())
}

/// Each zone's name and folder. A zone is listed both at the top and inside its parent, and its
/// number says nothing of what it is.
fn zones(root: &Path) -> Result<Vec<(String, PathBuf)>, Fault> {
    let mut zones = BTreeMap::new();
    let mut pending = kernel::entries(&root.join("sys/class/powercap"))?;
    while let Some((id, folder)) = pending.pop() {
        if id.starts_with("intel-rapl:") && !zones.contains_key(&id) {
            pending.extend(kernel::entries(&folder).unwrap_or_default());
            zones.insert(id, folder);
        }
    }
    let named = |folder: PathBuf| {
        // Container runtimes mask the folder that these links lead to.
        if folder.is_symlink() && !folder.exists() {
            let folder = folder.display();
            return Err(Fault::Denied(format!("{folder} is masked")));
        }
        kernel::entries(&folder)?;
        Ok((attribute(&folder.join("name")), folder))
    };
    zones.into_values().map(named).collect()
}
