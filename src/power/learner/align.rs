//! Pairing a reading with the load that caused it.
//!
//! A BMC may report the mean of the last minute, some seconds late. So each node keeps its last
//! loads, and tracks how well the readings follow their mean over each of a few windows.

use std::collections::VecDeque;
use std::time::Duration;

use crate::power::samples::Load;
use crate::units::{Timestamp, Watts};

/// In samples: how long before a reading its window ends, counted from the sample after it, and
/// how wide the window is. So `(1, 1)` is the reading's own interval, and a delay of 0 is a meter
/// that runs ahead of the counters.
const DELAYS: [usize; 7] = [1, 0, 2, 3, 4, 7, 13];
const WIDTHS: [usize; 6] = [1, 2, 3, 6, 12, 30];
const WINDOWS: usize = DELAYS.len() * WIDTHS.len();
const MOST_SAMPLES: usize = 43;
/// No meter looks further back.
const REACH: Duration = Duration::from_mins(3);
/// Readings that the statistics remember, and that they need.
const MEMORY: f64 = 256.0;
const LEAST_READINGS: f64 = 16.0;
/// Another window takes over if it leaves less than this fraction as much unexplained.
const CLEARLY_BETTER: f64 = 0.7;

#[derive(Clone, Debug, Default)]
pub struct Aligner {
    /// The newest first, each with the watts that the catalog expects of it.
    loads: VecDeque<(Load, f64)>,
    end: Timestamp,
    /// The last sample's reading, which is scored once the sample after it is known.
    waiting: Option<Watts>,
    /// Fading sums over readings `y`: of 1, `y` and `y²`.
    readings: [f64; 3],
    /// For each window's mean `x`: of `x`, `x²` and `xy`.
    windows: Vec<[f64; 3]>,
    chosen: usize,
}

fn window(index: usize) -> (usize, usize) {
    (DELAYS[index / WIDTHS.len()], WIDTHS[index % WIDTHS.len()])
}

impl Aligner {
    /// Takes a sample, with its reading if that is news, and gives a reading with its load.
    pub fn push(
        &mut self,
        (end, span): (Timestamp, Duration),
        load: Load,
        expected: Watts,
        watts: Option<Watts>,
    ) -> Option<(Load, Watts)> {
        let depth = (REACH.div_duration_f64(span) as usize).min(MOST_SAMPLES);
        if depth < 3 {
            *self = Self::default();
            return watts.map(|watts| (load, watts));
        }
        if end <= self.end || end.since(self.end) > span * 2 {
            self.loads.clear();
            self.waiting = None;
        }
        self.end = end;
        self.loads.truncate(depth - 1);
        self.loads.push_front((load, expected.0));
        let previous = std::mem::replace(&mut self.waiting, watts);
        let aligned = match window(self.chosen) {
            (0, width) => previous.and_then(|watts| Some((self.mean(0, width)?, watts))),
            (delay, width) => watts.and_then(|watts| Some((self.mean(delay - 1, width)?, watts))),
        };
        if let Some(watts) = previous.filter(|_| self.loads.len() == depth) {
            self.score(watts.0);
        }
        aligned
    }

    fn mean(&self, start: usize, width: usize) -> Option<Load> {
        if start + width > self.loads.len() {
            return None;
        }
        let (mut mean, part) = (Load::default(), (width as f64).recip());
        mean.kinds.reserve_exact(self.loads[start].0.kinds.len());
        for (load, _) in self.loads.range(start..start + width) {
            mean.system = mean.system + load.system * part;
            for (kind, usage) in &load.kinds {
                match mean.kinds.iter_mut().find(|(name, _)| name == kind) {
                    Some((_, sum)) => *sum = *sum + *usage * part,
                    None => mean.kinds.push((kind.clone(), *usage * part)),
                }
            }
        }
        Some(mean)
    }

    fn score(&mut self, watts: f64) {
        let fade = |sums: &mut [f64; 3], values: [f64; 3]| {
            *sums = std::array::from_fn(|i| sums[i] * (1.0 - MEMORY.recip()) + values[i]);
        };
        let mut running = [0.0; MOST_SAMPLES + 1];
        for (age, (_, expected)) in self.loads.iter().enumerate() {
            running[age + 1] = running[age] + expected;
        }
        fade(&mut self.readings, [1.0, watts, watts * watts]);
        let [count, sum, squares] = self.readings;
        let spread = squares - sum * sum / count;
        let mut unexplained = [f64::MAX; WINDOWS];
        self.windows.resize(WINDOWS, [0.0; 3]);
        for (index, sums) in self.windows.iter_mut().enumerate() {
            let (delay, width) = window(index);
            if delay + width <= self.loads.len() {
                let mean = (running[delay + width] - running[delay]) / width as f64;
                fade(sums, [mean, mean * mean, mean * watts]);
                let together = (sums[2] - sums[0] * sum / count).max(0.0);
                let own = sums[1] - sums[0] * sums[0] / count;
                // Rounding must not choose among windows that all fit.
                let floor = 1e-6 * squares;
                unexplained[index] = (spread - together * together / own.max(floor)).max(floor);
            }
        }
        let best = (0..WINDOWS).min_by(|&a, &b| unexplained[a].total_cmp(&unexplained[b]));
        let wins = |&best: &usize| unexplained[best] < CLEARLY_BETTER * unexplained[self.chosen];
        if let Some(best) = best.filter(wins).filter(|_| count >= LEAST_READINGS) {
            self.chosen = best;
        }
    }
}
