//! Optional limits on the wall power of a node, or of a group of nodes such as a rack.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::standing::Standing;
use crate::cluster::{Labels, matches};
use crate::units::Watts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PowerCap {
    pub watts: Watts,
    /// The nodes that it applies to; all of them if empty.
    #[serde(default)]
    pub match_labels: Labels,
    /// Caps the sum over the nodes that share this label's value, instead of each node.
    #[serde(default)]
    pub group_by: Option<String>,
}

/// Nodes that share one limit.
#[derive(Clone, Debug)]
pub struct CapGroup {
    name: String,
    limit: Watts,
    members: Vec<usize>,
}

/// The groups that `caps` make of nodes with these labels. Members are positions in `nodes`.
pub fn cap_groups(caps: &[PowerCap], nodes: &[&Labels]) -> Vec<CapGroup> {
    let mut groups = Vec::new();
    for cap in caps {
        let group = |name, members| CapGroup {
            name,
            limit: cap.watts,
            members,
        };
        let covered = (0..nodes.len()).filter(|at| matches(nodes[*at], &cap.match_labels));
        let Some(key) = &cap.group_by else {
            groups.extend(covered.map(|at| group("the node".to_owned(), vec![at])));
            continue;
        };
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        for at in covered {
            if let Some(value) = nodes[at].get(key) {
                by_value.entry(value).or_default().push(at);
            }
        }
        let named = by_value.into_iter();
        groups.extend(named.map(|(value, members)| group(format!("{key}={value}"), members)));
    }
    groups
}

/// The nodes on which `demand` would take a group's upper forecast past its limit, and why.
pub fn over_cap<'a>(
    groups: &[CapGroup],
    demand: &Demand,
    standing: impl Fn(usize) -> Standing<'a>,
) -> BTreeMap<usize, String> {
    let peak = |at: Standing<'_>| at.outlook.watts(at.upper());
    let mut excluded = BTreeMap::new();
    for group in groups {
        let total: Watts = group.members.iter().map(|at| peak(standing(*at))).sum();
        for &at in &group.members {
            let node = standing(at);
            let with = total - peak(node) + node.outlook.watts(node.upper() + demand.upper);
            if with > group.limit {
                let CapGroup { name, limit, .. } = group;
                let reason = format!("{name} would pass its power cap of {} W", limit.0);
                excluded.insert(at, reason);
            }
        }
    }
    excluded
}
