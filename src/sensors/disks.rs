//! Block devices, and which of them only pass on what another counts too.

use std::collections::BTreeMap;
use std::path::Path;

use super::counter::{Counter, Interval};
use super::kernel::{self, is_numbered, number};

const SECTOR_BYTES: u64 = 512;
const STACKED: [&str; 5] = ["dm-", "md", "loop", "bcache", "drbd"];

/// Major and minor.
pub type DeviceNumber = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Disk,
    /// A partition, a volume, an array or a loop device: its bytes reach a disk as well.
    Stacked,
    Memory,
}

struct Device {
    name: String,
    role: Role,
    bytes: Counter,
}

#[derive(Default)]
pub struct Disks(BTreeMap<DeviceNumber, Device>);

impl Disks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Bytes per second, read plus written.
    pub fn sample(&mut self, root: &Path, interval: Interval) -> f64 {
        let Ok(lines) = kernel::read(&root.join("proc/diskstats"), parse_diskstats) else {
            return 0.0;
        };
        let mut known = std::mem::take(&mut self.0);
        let mut rate = 0.0;
        for (number, name, bytes) in &lines {
            let same = known.remove(number).filter(|device| device.name == *name);
            let mut device = same.unwrap_or_else(|| Device {
                name: name.clone(),
                role: role(root, name, lines.iter().map(|line| line.1.as_str())),
                bytes: Counter::default(),
            });
            if device.role == Role::Disk {
                device.bytes.advance(*bytes, interval);
                rate += device.bytes.take_bytes_per_second(interval);
            }
            self.0.insert(*number, device);
        }
        rate
    }

    /// A cgroup's bytes, each once. They show on a volume and again on the disks beneath it,
    /// unless a kernel thread passes them on, as for encryption: then the volume alone has them.
    pub fn total(&self, by_device: impl Iterator<Item = (DeviceNumber, u64)>) -> u64 {
        let (mut disks, mut stacked) = (0_u64, 0);
        for (number, bytes) in by_device {
            match self.0.get(&number).map_or(Role::Disk, |device| device.role) {
                Role::Disk => disks = disks.saturating_add(bytes),
                Role::Stacked => stacked = stacked.max(bytes),
                Role::Memory => {}
            }
        }
        disks.max(stacked)
    }
}

fn parse_diskstats(text: &str) -> Option<Vec<(DeviceNumber, String, u64)>> {
    let device = |line: &str| {
        let words: Vec<_> = line.split_ascii_whitespace().take(10).collect();
        let [major, minor, name, _, _, read, _, _, _, written] = words[..] else {
            return None;
        };
        let sectors = number(read)?.saturating_add(number(written)?);
        let bytes = sectors.saturating_mul(SECTOR_BYTES);
        Some(((number(major)?, number(minor)?), name.to_owned(), bytes))
    };
    let devices: Vec<_> = text.lines().filter_map(device).collect();
    (!devices.is_empty()).then_some(devices)
}

fn role<'a>(root: &Path, name: &str, mut all: impl Iterator<Item = &'a str>) -> Role {
    if is_numbered(name, "zram") || is_numbered(name, "ram") {
        return Role::Memory;
    }
    let beneath = kernel::entries(&root.join("sys/block").join(name).join("slaves"));
    let stacked = STACKED.iter().any(|prefix| is_numbered(name, prefix))
        || beneath.is_ok_and(|devices| !devices.is_empty())
        || all.any(|other| is_partition(name, other) || is_path_to(other, name));
    if stacked { Role::Stacked } else { Role::Disk }
}

/// `sda1` is a partition of `sda` and `nvme0n1p1` one of `nvme0n1`, but `nvme0n10` is a disk.
fn is_partition(name: &str, disk: &str) -> bool {
    let numbered = disk.ends_with(|c: char| c.is_ascii_digit());
    name.strip_prefix(disk)
        .is_some_and(|rest| is_numbered(rest, if numbered { "p" } else { "" }))
}

/// `nvme0c1n2` is controller 1's path to `nvme0n2`.
fn is_path_to(path: &str, disk: &str) -> bool {
    path.split_once('c').is_some_and(|(subsystem, rest)| {
        let namespace = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        is_numbered(subsystem, "nvme") && disk.strip_prefix(subsystem) == Some(namespace)
    })
}
