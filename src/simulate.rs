//! Replays a scenario under a policy, and counts the energy and the work that went unserved.
//!
//! Our own policy has no copy here: [`ours`] feeds the real engine what agents and a watch would.
//! Only [`world`] sees the true curves, the future and when workloads end.

mod demo;
mod generate;
mod ours;
mod rivals;
mod scenario;
mod world;

use std::sync::Arc;

use crate::engine::{self, Engine};
use crate::forecast::{DAY, STEP};
use crate::units::{Cores, Joules, Timestamp, Watts};
use ours::Ours;
use rivals::Rival;
use world::World;

pub use demo::Demo;
pub use generate::generate;
pub use scenario::{Scenario, ScenarioNode, ScenarioWorkload};

/// A Monday's midnight. Only the steps from it matter.
const START: Timestamp = Timestamp::from_secs(1_704_067_200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Default,
    MostAllocated,
    TargetLoad,
    Koordinator,
    Peaks,
    Wattsched(Variant),
}

/// Our policy whole, or with one part changed to show what that part is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Whole,
    /// The last sample in place of the forecast.
    NoForecast,
    /// That, and no daily or weekly profiles of owners either.
    NoHistory,
    /// No meters.
    Catalog,
    /// No meters, and the true curves as the operator's own.
    TrueCurves,
}

impl Policy {
    /// With the names that `--policy` takes.
    pub const NAMED: [(&str, Self); 10] = [
        ("default", Self::Default),
        ("most-allocated", Self::MostAllocated),
        ("target-load", Self::TargetLoad),
        ("koordinator", Self::Koordinator),
        ("peaks", Self::Peaks),
        ("wattsched", Self::Wattsched(Variant::Whole)),
        (
            "wattsched-no-forecast",
            Self::Wattsched(Variant::NoForecast),
        ),
        ("wattsched-no-history", Self::Wattsched(Variant::NoHistory)),
        ("wattsched-catalog", Self::Wattsched(Variant::Catalog)),
        (
            "wattsched-true-curves",
            Self::Wattsched(Variant::TrueCurves),
        ),
    ];

    pub fn is_ablation(self) -> bool {
        matches!(self, Self::Wattsched(variant) if variant != Variant::Whole)
    }
}

pub fn hours(steps: usize) -> f64 {
    steps as f64 * STEP.as_secs_f64() / 3600.0
}

/// The fleet during one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub power: Watts,
    pub nodes_in_use: usize,
    pub wanted: Cores,
    pub unserved: Cores,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The node of each of the scenario's workloads; `None` if none had room for it.
    pub placements: Vec<Option<usize>>,
    pub moments: Vec<Moment>,
    /// The first step that counts. Those before are for the policy to take hold.
    pub counted_from: usize,
}

impl Outcome {
    fn counted(&self) -> impl Iterator<Item = &Moment> {
        self.moments.iter().skip(self.counted_from)
    }

    pub fn energy(&self) -> Joules {
        self.counted().map(|moment| moment.power * STEP).sum()
    }

    /// The share of the CPU time wanted that nodes could not give.
    pub fn unserved(&self) -> f64 {
        let wanted: Cores = self.counted().map(|moment| moment.wanted).sum();
        self.counted().map(|moment| moment.unserved).sum::<Cores>() / wanted.max(Cores(1e-9))
    }

    pub fn mean_nodes_in_use(&self) -> f64 {
        let sum: usize = self.counted().map(|moment| moment.nodes_in_use).sum();
        sum as f64 / self.counted().count().max(1) as f64
    }
}

/// Replays a checked scenario, calling `stepped` after each step. The same seed in `settings`
/// gives the same outcome.
pub fn run(
    scenario: &Scenario,
    policy: Policy,
    settings: &engine::Settings,
    stepped: impl Fn(),
) -> Outcome {
    let mut world = World::new(scenario, settings.seed);
    world.empty_nodes_off = settings.placement.empty_nodes_off;
    let mut moments = Vec::with_capacity(scenario.steps());
    if let Policy::Wattsched(variant) = policy {
        let engine = Arc::new(Engine::new(ours::settings(scenario, variant, settings)));
        let mut ours = Ours::new(engine.clone(), scenario, START);
        let metered = !matches!(variant, Variant::Catalog | Variant::TrueCurves);
        for _ in 0..scenario.steps() {
            moments.push(world.step(scenario, &mut ours));
            ours.now = ours.now + STEP;
            for node in 0..scenario.nodes.len() {
                ours.report(world.sample(scenario, node, ours.now, STEP, metered));
            }
            engine.train(ours.now);
            engine.refresh(ours.now);
            stepped();
        }
    } else {
        let mut rival = Rival::new(policy, scenario, settings.seed);
        for _ in 0..scenario.steps() {
            moments.push(world.step(scenario, &mut rival));
            stepped();
        }
    }
    Outcome {
        placements: world.placements,
        counted_from: if moments.len() > 2 * DAY {
            2 * DAY
        } else {
            moments.len() / 5
        },
        moments,
    }
}

#[cfg(test)]
mod tests;
