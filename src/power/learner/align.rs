//! Pairing a reading with the load that caused it.
//!
//! A BMC may report the mean of the last minute, some seconds late. So each node keeps its last
//! loads, and tracks how well changes in the reading follow changes in their mean over each of a
//! few windows. Changes, because a shift in level can make any window look right on a slow load.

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
const LEAST_READINGS: u32 = 16;
/// Another window takes over if it leaves less than this fraction as much unexplained.
const CLEARLY_BETTER: f64 = 0.7;
/// Under this fraction, the pairs made so far are worthless.
const FAR_BETTER: f64 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct Aligner {
    /// The newest first, each with the watts that the catalog expects of it.
    loads: VecDeque<(Load, f64)>,
    end: Timestamp,
    /// The last sample's reading, which is scored once the sample after it is known.
    waiting: Option<Watts>,
    /// The last reading scored, and the fading sum of the squares of its changes.
    reading: Option<f64>,
    reading_squares: f64,
    readings: u32,
    windows: Vec<Window>,
    chosen: usize,
    was_misled: bool,
}

/// A window's mean at the last reading, and fading sums of its changes times themselves and times
/// the reading's.
#[derive(Clone, Copy, Debug, Default)]
struct Window {
    mean: f64,
    squares: f64,
    products: f64,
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
            (self.waiting, self.reading) = (None, None);
        }
        self.end = end;
        self.loads.truncate(depth - 1);
        self.loads.push_front((load, expected.0));
        let previous = std::mem::replace(&mut self.waiting, watts);
        let aligned = match window(self.chosen) {
            (0, width) => previous.and_then(|watts| Some((self.mean(0, width)?, watts))),
            (delay, width) => watts.and_then(|watts| Some((self.mean(delay - 1, width)?, watts))),
        };
        if let Some(watts) = previous.filter(|_| self.loads.len() >= depth) {
            self.score(watts.0);
        }
        aligned
    }

    /// Whether the last sample showed that all pairs so far were wrong. Says so once.
    pub fn was_misled(&mut self) -> bool {
        std::mem::take(&mut self.was_misled)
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
        let fade = |sum: &mut f64, value: f64| *sum = *sum * (1.0 - MEMORY.recip()) + value;
        let mut running = [0.0; MOST_SAMPLES + 1];
        for (age, (_, expected)) in self.loads.iter().enumerate() {
            running[age + 1] = running[age] + expected;
        }
        let change = self.reading.replace(watts).map(|last| watts - last);
        fade(&mut self.reading_squares, change.unwrap_or(0.0).powi(2));
        self.readings = self.readings.saturating_add(1);
        let mut unexplained = [f64::MAX; WINDOWS];
        self.windows.resize(WINDOWS, Window::default());
        for (index, sums) in self.windows.iter_mut().enumerate() {
            let (delay, width) = window(index);
            if delay + width > self.loads.len() {
                continue;
            }
            let mean = (running[delay + width] - running[delay]) / width as f64;
            let step = mean - std::mem::replace(&mut sums.mean, mean);
            fade(&mut sums.squares, change.map_or(0.0, |_| step * step));
            fade(
                &mut sums.products,
                change.map_or(0.0, |change| step * change),
            );
            // Rounding must not choose among windows that all fit.
            let floor = 1e-4 * self.reading_squares + 1e-9;
            let explained = sums.products.max(0.0).powi(2) / sums.squares.max(floor);
            unexplained[index] = (self.reading_squares - explained).max(floor);
        }
        let best = (0..WINDOWS).min_by(|&a, &b| unexplained[a].total_cmp(&unexplained[b]));
        let wins = |&best: &usize| unexplained[best] < CLEARLY_BETTER * unexplained[self.chosen];
        if let Some(best) = best
            .filter(wins)
            .filter(|_| self.readings >= LEAST_READINGS)
        {
            self.was_misled = unexplained[best] < FAR_BETTER * unexplained[self.chosen];
            self.chosen = best;
        } else if unexplained[0] <= unexplained[self.chosen] {
            self.chosen = 0;
        }
    }
}
