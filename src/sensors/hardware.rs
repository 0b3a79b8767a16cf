//! What kind of machine this is.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::kernel::{attribute, shorten};
use crate::units::Hardware;

/// Parts of the DMI vendor or product that give away a VM whose processor has no flag for it.
const HYPERVISORS: [&str; 7] = [
    "QEMU",
    "KVM",
    "OpenStack",
    "VMware",
    "Virtual Machine",
    "Google Compute Engine",
    "HVM domU",
];

/// All but the threads and the memory, which can change while the machine runs.
pub fn identify(root: &Path) -> Hardware {
    let processor = first_processor(&root.join("proc/cpuinfo"));
    let value = |key: &str| {
        processor.iter().find_map(|line| {
            let (name, value) = line.split_once(':')?;
            (name.trim() == key).then_some(value.trim())
        })
    };
    // Arm processors give the numbers of their maker and design instead of a name.
    let arm = value("CPU implementer").zip(value("CPU part"));
    let cpu_model = (value("model name").or(value("cpu")).map(str::to_owned))
        .or(arm.map(|(maker, part)| format!("Arm implementer {maker} part {part}")))
        .unwrap_or_default();

    let dmi = |name| attribute(&root.join("sys/class/dmi/id").join(name));
    let (vendor, product) = (dmi("sys_vendor"), dmi("product_name"));
    let is_ec2 = vendor == "Amazon EC2";
    let flagged = value("flags").is_some_and(|flags| flags.split(' ').any(|f| f == "hypervisor"));
    let named = |hypervisor: &&str| vendor.contains(hypervisor) || product.contains(hypervisor);
    Hardware {
        cpu_model: shorten(&cpu_model).to_owned(),
        virtualized: flagged
            || HYPERVISORS.iter().any(named)
            || (is_ec2 && !product.contains("metal")),
        instance_type: if is_ec2 { product } else { String::new() },
        ..Hardware::default()
    }
}

/// The kernel may wake each processor to describe it, so this stops after the first.
fn first_processor(cpuinfo: &Path) -> Vec<String> {
    let Ok(file) = File::open(cpuinfo) else {
        return Vec::new();
    };
    BufReader::new(file.take(64 << 10))
        .lines()
        .map_while(Result::ok)
        .skip_while(|line| line.trim().is_empty())
        .take_while(|line| !line.trim().is_empty())
        .collect()
}
