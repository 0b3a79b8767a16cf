//! The policy: what a workload would cost on each node, and so which node should get it.
//!
//! It is handed an [`Outlook`] and a [`Tally`] per node and a [`Demand`]. It does not know how they
//! were learned, and its work per candidate does not grow with the node's workloads.

mod caps;
mod cost;
mod demand;
mod energy;
mod rank;
mod standing;

use serde::{Deserialize, Serialize};

use crate::cluster::Invalid;

pub use caps::{CapGroup, PowerCap, cap_groups, over_cap};
pub use cost::{Crowding, Policy, Terms};
pub use demand::{Demand, HOURS, Mix, Week};
pub use energy::Market;
pub use rank::{Reason, Scored, best, best_first, rank};
pub use standing::{Candidate, Outlook, Standing, Tally};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The share of a node's CPU to keep free at its expected peak. More costs energy.
    pub headroom: f64,
    /// Whether something, such as an autoscaler, switches off nodes that have no workload.
    pub empty_nodes_off: bool,
    /// Whether load that was placed, and that no forecast reflects yet, counts.
    pub reservations: bool,
    pub power_caps: Vec<PowerCap>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            headroom: 0.15,
            empty_nodes_off: false,
            reservations: true,
            power_caps: Vec::new(),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), Invalid> {
        if !(0.0..=0.9).contains(&self.headroom) {
            let problem = format!("is {}; it must lie between 0 and 0.9", self.headroom);
            return Err(Invalid::new("placement.headroom", problem));
        }
        for (i, cap) in self.power_caps.iter().enumerate() {
            if !(cap.watts.0 > 0.0 && cap.watts.0.is_finite()) {
                let key = format!("placement.powerCaps[{i}].watts");
                return Err(Invalid::new(key, "must be a number above 0"));
            }
        }
        Ok(())
    }
}
