//! One mounted tree of cgroups.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, RawDir, openat};

use crate::pod::cgroup::KUBEPODS;
use crate::sensors::kernel;

/// The path of the topmost cgroup.
pub const TOP: &str = ".";
/// Pods of a cluster in containers, seen from the real host, lie six levels down.
pub const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1,
    V2,
}

pub struct Hierarchy {
    folder: File,
    pub version: Version,
    /// Where the kubelet's cgroups begin here, once they were not at the path asked for. In
    /// version 1 a service has a place of its own in each hierarchy, and so has what it starts.
    bases: Vec<String>,
    has_missed: Cell<bool>,
}

impl Hierarchy {
    pub fn mounted_at(path: &Path, version: Version) -> io::Result<Self> {
        Ok(Self {
            folder: File::open(path)?,
            version,
            bases: Vec::new(),
            has_missed: Cell::new(true),
        })
    }

    fn open(&self, parts: &[&str]) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        Ok(openat(&self.folder, parts.join("/"), flags, Mode::empty())?.into())
    }

    pub fn read<T>(
        &self,
        group: &str,
        file: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let elsewhere = || {
            let start = group[..group.find(KUBEPODS)?].rfind('/')? + 1;
            let open = |base: &String| self.open(&[base, &group[start..], file]).ok();
            self.bases.iter().find_map(open)
        };
        let Some(file) = self.open(&[group, file]).ok().or_else(elsewhere) else {
            self.has_missed.set(true);
            return None;
        };
        kernel::parse_file(file, parse).ok()?
    }

    pub fn children(&self, group: &str, mut visit: impl FnMut(&str)) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut listing = RawDir::new(self.open(&[group])?, &mut buffer);
        while let Some(entry) = listing.next().transpose()? {
            if entry.file_type() == FileType::Directory
                && let Ok(name) = entry.file_name().to_str()
                && !matches!(name, "." | "..")
            {
                visit(name);
            }
        }
        Ok(())
    }

    pub fn realign(&mut self) {
        if !self.has_missed.take() || self.version == Version::V2 {
            return;
        }
        self.bases.clear();
        let mut pending = vec![(TOP.to_owned(), 1)];
        while let Some((parent, depth)) = pending.pop() {
            let mut is_base = false;
            // What cannot be listed cannot be read either.
            let _ = self.children(&parent, |name| {
                if name.contains(KUBEPODS) {
                    is_base = true;
                } else if depth < MAX_DEPTH {
                    pending.push((format!("{parent}/{name}"), depth + 1));
                }
            });
            self.bases.extend(is_base.then_some(parent));
        }
    }
}
