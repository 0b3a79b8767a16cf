//! GPU watts from dcgm-exporter: each card counted once, and given to the pods that hold it.

use std::collections::{BTreeMap, BTreeSet};

use super::frame::Row;
use crate::cluster::GpuPower;
use crate::units::Watts;

/// A card that is partitioned or time-sliced has a row per holder, each with the whole card's
/// power. The holders share it evenly.
pub(super) fn power(rows: &[Row], step: usize) -> Option<GpuPower> {
    let mut cards = BTreeMap::<_, (f64, BTreeSet<_>)>::new();
    for row in rows {
        if let Some(reading) = row.at(step) {
            let (watts, holders) = cards
                .entry((row.label("UUID"), row.label("gpu")))
                .or_default();
            *watts = watts.max(reading);
            holders.extend(holder(row));
        }
    }
    let mut pods = BTreeMap::<_, Watts>::new();
    for (watts, holders) in cards.values() {
        for &holder in holders {
            *pods.entry(holder).or_default() += Watts(watts / holders.len() as f64);
        }
    }
    let pods = pods
        .into_iter()
        .map(|((namespace, pod), watts)| (namespace.into(), pod.into(), watts));
    (!cards.is_empty()).then(|| GpuPower {
        total: cards.values().map(|&(watts, _)| Watts(watts)).sum(),
        pods: pods.collect(),
    })
}

/// A scrape that labels its target's pod moves the holder to `exported_pod`, and leaves the
/// exporter itself on a card that nobody holds.
fn holder(row: &Row) -> Option<(&str, &str)> {
    match (row.label("exported_pod"), row.label("pod")) {
        ("", pod) if pod.is_empty() || pod.contains("dcgm-exporter") => None,
        ("", pod) => Some((row.label("namespace"), pod)),
        (pod, _) => Some((row.label("exported_namespace"), pod)),
    }
}
