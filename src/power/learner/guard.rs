//! Telling a meter's faults from its readings.

use std::time::Duration;

use crate::units::{Timestamp, Watts};

/// No machine draws this many times the peak that is expected of it, GPUs included.
const CEILING: f64 = 20.0;
const CEILING_BOUNDS: (f64, f64) = (2_000.0, 30_000.0);
/// A reading this many times above or below all before it is a spike, unless it lasts.
const SPIKE: f64 = 2.5;
const LASTING: u32 = 6;
/// The least peak assumed of a node whose own is not known yet.
const UNKNOWN_PEAK: Watts = Watts(400.0);
const READINGS_TO_KNOW: u32 = 12;
/// A reading is stuck once it has stood for this long, while the load should have moved it by
/// `STUCK_SWING` of itself. Slow BMCs stand for a minute; coarse ones step by a tenth.
const STUCK_AFTER: Duration = Duration::from_mins(5);
const STUCK_REPEATS: u32 = 4;
const STUCK_SWING: f64 = 0.15;
/// A repeated reading still describes a load that, over three samples or more, should have moved
/// it by less than this.
const STEADY_SWING: f64 = 0.005;

/// What a meter's reading is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Plausible,
    /// No such machine draws this.
    Implausible,
    /// The meter has stopped following the load.
    Stuck,
}

#[derive(Clone, Debug, Default)]
pub struct Guard {
    accepted: u32,
    lowest: Watts,
    highest: Watts,
    spikes: u32,
    standing: Option<Standing>,
}

/// A reading that has not changed, and the range of watts expected meanwhile.
#[derive(Clone, Debug)]
struct Standing {
    watts: Watts,
    since: Timestamp,
    repeats: u32,
    expected: (Watts, Watts),
}

impl Guard {
    /// Also says whether the reading tells anything about the present load, as a held one does
    /// not. `expected` is the class's power at that load, and `peak` at full load.
    pub fn judge(
        &mut self,
        end: Timestamp,
        watts: Watts,
        expected: Watts,
        peak: Watts,
    ) -> (Reading, bool) {
        if !self.admits(watts, peak) {
            return (Reading::Implausible, false);
        }
        let Some(standing) = self.standing.as_mut().filter(|last| last.watts == watts) else {
            self.standing = Some(Standing {
                watts,
                since: end,
                repeats: 0,
                expected: (expected, expected),
            });
            return (Reading::Plausible, true);
        };
        let (least, most) = &mut standing.expected;
        (*least, *most) = (least.min(expected), most.max(expected));
        let swing = (*most - *least) / watts;
        standing.repeats = standing.repeats.saturating_add(1);
        let is_old = standing.repeats >= STUCK_REPEATS && end.since(standing.since) >= STUCK_AFTER;
        if is_old && swing > STUCK_SWING {
            (Reading::Stuck, false)
        } else {
            (
                Reading::Plausible,
                standing.repeats > 1 && swing < STEADY_SWING,
            )
        }
    }

    fn admits(&mut self, watts: Watts, mut peak: Watts) -> bool {
        let ceiling = (CEILING * peak.0).clamp(CEILING_BOUNDS.0, CEILING_BOUNDS.1);
        if !(0.1..=ceiling).contains(&watts.0) {
            return false;
        }
        if self.accepted < READINGS_TO_KNOW {
            peak = peak.max(UNKNOWN_PEAK);
        }
        if watts > peak.max(self.highest) * SPIKE || watts * SPIKE * SPIKE < self.lowest {
            self.spikes += 1;
            if self.spikes < LASTING {
                return false;
            }
        }
        self.spikes = 0;
        self.lowest = if self.accepted == 0 {
            watts
        } else {
            self.lowest.min(watts)
        };
        self.highest = self.highest.max(watts);
        self.accepted = self.accepted.saturating_add(1);
        true
    }
}
