//! Finds the minutes of a report's period that have no data, for the fleet and for each node.

use std::ops::Range;

use foldhash::HashMap;

use crate::cluster::Name;
use crate::engine::Hour;
use crate::units::Timestamp;

/// Takes hours in order.
pub(super) struct Gaps {
    /// The minute after the last in which any node had data.
    next: i64,
    periods: Vec<Range<Timestamp>>,
    /// How many minutes so far had data from any node. Nodes' absences are measured in these, so
    /// that a gap of the whole fleet is not listed again for each of them.
    seen: u64,
    positions: HashMap<Name, usize>,
    nodes: Vec<Presence>,
}

#[derive(Default)]
struct Presence {
    /// Its minutes in the hour being read.
    minutes: u64,
    /// From the first to the last minute in which it had data, counted as `seen` is.
    span: Option<Range<u64>>,
    present: u64,
}

fn start_of(minute: i64) -> Timestamp {
    Timestamp::from_secs(minute.saturating_mul(60))
}

impl Gaps {
    pub fn new(from: Hour) -> Self {
        Self {
            next: from.0.saturating_mul(60),
            periods: Vec::new(),
            seen: 0,
            positions: HashMap::default(),
            nodes: Vec::new(),
        }
    }

    /// What to call this node in [`Gaps::note`].
    pub fn node(&mut self, name: &Name) -> usize {
        *self.positions.entry(name.clone()).or_insert_with(|| {
            self.nodes.push(Presence::default());
            self.nodes.len() - 1
        })
    }

    pub fn note(&mut self, node: usize, minutes: u64) {
        self.nodes[node].minutes |= minutes;
    }

    pub fn close_hour(&mut self, hour: Hour) {
        let any = self.nodes.iter().fold(0, |any, node| any | node.minutes);
        for minute in (0..60).filter(|minute| any >> minute & 1 == 1) {
            let minute = hour.0.saturating_mul(60).saturating_add(minute);
            if minute > self.next {
                self.periods.push(start_of(self.next)..start_of(minute));
            }
            self.next = minute.saturating_add(1);
        }
        let seen_before = |bit: u32| self.seen + u64::from((any & ((1 << bit) - 1)).count_ones());
        for node in self.nodes.iter_mut().filter(|node| node.minutes != 0) {
            let minutes = std::mem::take(&mut node.minutes);
            let first = seen_before(minutes.trailing_zeros());
            let span = node.span.get_or_insert(first..first);
            span.end = seen_before(minutes.ilog2() + 1);
            node.present += u64::from(minutes.count_ones());
        }
        self.seen += u64::from(any.count_ones());
    }

    /// The periods up to `end` in which no node had data, and the nodes that lack further minutes
    /// between their first and their last, the most first.
    pub fn finish(mut self, end: Timestamp) -> (Vec<Range<Timestamp>>, Vec<(Name, u64)>) {
        let end = start_of(end.secs().div_euclid(60));
        if start_of(self.next) < end {
            self.periods.push(start_of(self.next)..end);
        }
        let absences = self.positions.into_iter().filter_map(|(name, at)| {
            let span = self.nodes[at].span.as_ref()?;
            let missing = span.end - span.start - self.nodes[at].present;
            (missing > 0).then_some((name, missing))
        });
        let mut absences: Vec<_> = absences.collect();
        absences.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        (self.periods, absences)
    }
}
