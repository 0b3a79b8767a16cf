//! Reads every power meter that the machine has, and reports the best one that works.

mod channel;
mod hwmon;
mod rapl;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::kernel::{Fault, shorten};
use crate::cluster::Metered;
use crate::units::{Scope, Watts};
use channel::Channel;

/// Drivers get loaded, permissions mended and devices renumbered while the agent runs.
const REDISCOVERY: Duration = Duration::from_mins(1);
/// Meters differ in what they cover, so a change of meter waits until it has been right to change
/// for this many samples in a row.
const PATIENCE: u8 = 3;

/// Channels that add up to one figure, with none covering another.
struct Meter {
    name: String,
    scope: Scope,
    channels: Vec<Channel>,
}

impl Meter {
    fn is_same(&self, other: &Self) -> bool {
        let others = other.channels.iter().map(Channel::path);
        self.name == other.name && self.channels.iter().map(Channel::path).eq(others)
    }

    fn take(&mut self, now: Instant) -> Result<Metered, Fault> {
        // Every channel ends its interval, whether or not an earlier one failed.
        let readings: Vec<_> = self.channels.iter_mut().map(|c| c.take(now)).collect();
        let watts: Watts = readings.into_iter().sum::<Result<_, _>>()?;
        if watts == Watts::ZERO {
            return Err(Fault::Broken(format!("{} reads 0 W", self.name)));
        }
        let scope = self.scope;
        Ok(Metered { watts, scope })
    }
}

pub struct Meters {
    root: PathBuf,
    /// The best first.
    found: Vec<Meter>,
    /// Why there is none, should there be none.
    lack: Fault,
    discovered: Option<Instant>,
    chosen: Option<usize>,
    /// Samples in a row at which another meter would have been chosen.
    doubts: u8,
}

impl Meters {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            found: Vec::new(),
            lack: Fault::Absent("no RAPL zone, ACPI power meter or hwmon power sensor".to_owned()),
            discovered: None,
            chosen: None,
            doubts: 0,
        }
    }

    pub fn glance(&mut self, now: Instant) {
        let channels = self.found.iter_mut().flat_map(|meter| &mut meter.channels);
        channels.for_each(|channel| channel.glance(now));
    }

    /// The mean since the last sample and the meter's name, or no reading and the reason.
    pub fn sample(&mut self, now: Instant) -> (Option<Metered>, String) {
        let readings: Vec<_> = self.found.iter_mut().map(|m| m.take(now)).collect();
        let best = readings.iter().position(Result::is_ok);
        let is_in_doubt = best.is_some() && best != self.chosen;
        self.doubts = if is_in_doubt { self.doubts + 1 } else { 0 };
        if self.chosen.is_none() || self.doubts >= PATIENCE {
            (self.chosen, self.doubts) = (best, 0);
        }
        let explain = |fault: &Fault| (None, shorten(&fault.to_string()).to_owned());
        let result = match self.chosen.map(|i| (&readings[i], &self.found[i])) {
            Some((Ok(reading), meter)) => (Some(*reading), meter.name.clone()),
            Some((Err(fault), _)) => explain(fault),
            None => {
                let faults = readings.iter().filter_map(|reading| reading.as_ref().err());
                explain(faults.max().unwrap_or(&self.lack))
            }
        };
        if self.discovered.is_none_or(|at| now - at >= REDISCOVERY) {
            self.discover(now);
        }
        result
    }

    fn discover(&mut self, now: Instant) {
        self.discovered = Some(now);
        let mut found = Vec::new();
        for source in [rapl::discover(&self.root), hwmon::discover(&self.root)] {
            match source {
                Ok(meters) => found.extend(meters),
                Err(Fault::Absent(_)) => {}
                Err(fault) => self.lack = fault,
            }
        }
        found.sort_by_key(|meter| meter.scope != Scope::Wall);
        let pairs = found.iter().zip(&self.found);
        if found.len() != self.found.len() || pairs.clone().any(|(new, old)| !new.is_same(old)) {
            (self.found, self.chosen) = (found, None);
            // This reading only sets the baselines.
            self.found.iter_mut().for_each(|m| drop(m.take(now)));
        }
    }
}
