//! Finds pods' cgroups and reads their files, whichever version each controller is on.
//!
//! A cgroup is known by its path in the hierarchy that counts CPU time.

mod hierarchy;

use std::io;
use std::path::Path;

use super::disks::{DeviceNumber, Disks};
use super::kernel::{Fault, field, number};
use hierarchy::{Hierarchy, Version};

pub use hierarchy::{MAX_DEPTH, TOP};

pub struct Cgroups {
    cpu: Hierarchy,
    memory: Hierarchy,
    io: Hierarchy,
}

impl Cgroups {
    pub fn open(root: &Path) -> Result<Self, Fault> {
        let top = root.join("sys/fs/cgroup");
        let is_unified = top.join("cgroup.controllers").exists();
        let mount = |v1_names: &[&str]| {
            let v1 = (v1_names.iter().map(|name| top.join(name))).find(|path| path.is_dir());
            let (path, version) = match v1 {
                _ if is_unified => (top.clone(), Version::V2),
                Some(path) => (path, Version::V1),
                None if top.join("unified").is_dir() => (top.join("unified"), Version::V2),
                None => (top.clone(), Version::V2),
            };
            Hierarchy::mounted_at(&path, version).map_err(|error| Fault::io(&path, &error))
        };
        Ok(Self {
            cpu: mount(&["cpuacct", "cpu,cpuacct", "cpuacct,cpu"])?,
            memory: mount(&["memory"])?,
            io: mount(&["blkio"])?,
        })
    }

    pub fn version(&self) -> &'static str {
        match [&self.cpu, &self.memory, &self.io].map(|hierarchy| hierarchy.version) {
            [Version::V1, Version::V1, Version::V1] => "cgroup v1",
            [Version::V2, Version::V2, Version::V2] => "cgroup v2",
            _ => "cgroup v1 and v2",
        }
    }

    /// Calls `visit` with the name of each cgroup directly below `group`.
    pub fn children(&self, group: &str, visit: impl FnMut(&str)) -> io::Result<()> {
        self.cpu.children(group, visit)
    }

    /// Looks for the kubelet's cgroups anew in each hierarchy in which one was missed.
    pub fn realign(&mut self) {
        self.memory.realign();
        self.io.realign();
    }

    /// Nanoseconds, those of processes and cgroups that have ended included.
    pub fn cpu_time(&self, group: &str) -> Option<u64> {
        match self.cpu.version {
            Version::V1 => self.cpu.read(group, "cpuacct.usage", number),
            Version::V2 => self.cpu.read(group, "cpu.stat", |text| {
                field(text, "usage_usec")?.checked_mul(1000)
            }),
        }
    }

    /// Bytes, the page cache included.
    pub fn memory(&self, group: &str) -> Option<u64> {
        let file = match self.memory.version {
            Version::V1 => "memory.usage_in_bytes",
            Version::V2 => "memory.current",
        };
        self.memory.read(group, file, number)
    }

    /// Bytes of the page cache that the kubelet, too, leaves out of the working set.
    pub fn inactive_cache(&self, group: &str) -> Option<u64> {
        let key = match self.memory.version {
            Version::V1 => "total_inactive_file",
            Version::V2 => "inactive_file",
        };
        (self.memory).read(group, "memory.stat", |text| field(text, key))
    }

    /// Bytes read plus written.
    pub fn disk_bytes(&self, group: &str, disks: &Disks) -> Option<u64> {
        let v1 = |text: &str| Some(disks.total(blkio_devices(text)));
        let v2 = |text: &str| Some(disks.total(text.lines().filter_map(io_stat_device)));
        match self.io.version {
            Version::V1 => (self.io)
                .read(group, "blkio.throttle.io_service_bytes_recursive", v1)
                .or_else(|| self.io.read(group, "blkio.throttle.io_service_bytes", v1)),
            Version::V2 => self.io.read(group, "io.stat", v2),
        }
    }

    /// One of its processes. Those outside the reader's PID namespace are hidden, or shown as 0.
    pub fn process(&self, group: &str) -> Option<u64> {
        let first = |text: &str| text.lines().filter_map(number).find(|&pid| pid != 0);
        // crun keeps a container's processes one level down.
        ["cgroup.procs", "container/cgroup.procs"]
            .iter()
            .find_map(|file| self.cpu.read(group, file, first))
    }
}

fn device_number(text: &str) -> Option<DeviceNumber> {
    let (major, minor) = text.split_once(':')?;
    number(major).zip(number(minor))
}

/// `8:0 rbytes=4096 wbytes=0 rios=1 …`
fn io_stat_device(line: &str) -> Option<(DeviceNumber, u64)> {
    let words = line.split_ascii_whitespace();
    // Some kernels run a device without counters into the next device's line.
    let device = words.clone().map_while(device_number).last()?;
    let bytes = words.filter_map(|word| match word.split_once('=')? {
        ("rbytes" | "wbytes", bytes) => number(bytes),
        _ => None,
    });
    Some((device, bytes.fold(0, u64::saturating_add)))
}

/// `8:0 Read 4096`, `8:0 Write 0`, and further lines that repeat those or count discards.
fn blkio_devices(text: &str) -> impl Iterator<Item = (DeviceNumber, u64)> {
    let transfers = text.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        match (words.next()?, words.next()?, words.next()?) {
            (device, "Read" | "Write", bytes) => device_number(device).zip(number(bytes)),
            _ => None,
        }
    });
    let mut transfers = transfers.peekable();
    std::iter::from_fn(move || {
        let (device, bytes) = transfers.next()?;
        let other = transfers.next_if(|(next, _)| *next == device);
        Some((device, bytes.saturating_add(other.map_or(0, |o| o.1))))
    })
}
