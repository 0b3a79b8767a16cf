//! Keeps the models current. The heavy work runs on copies, outside the engine's locks.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::node::NodeState;
use super::track::Track;
use crate::cluster::Name;
use crate::forecast::{Forecaster, History};
use crate::power::{Estimator, Learner};
use crate::units::{Scope, Source, Timestamp};

const RETRAIN: Duration = Duration::from_hours(6);
/// An hour. Less than that teaches a forecaster nothing.
const LEAST_STEPS: usize = 12;
/// How many nodes are forecast between two chances for samples to get in.
const BATCH: usize = 32;

/// A power model for each hardware class and each scope in which its nodes are metered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Classes {
    wall: BTreeMap<Name, Learner>,
    cpu: BTreeMap<Name, Learner>,
}

/// How a node's power is estimated where its meter does not say.
pub(super) struct Basis {
    pub estimator: Estimator,
    pub source: Source,
    pub scope: Scope,
}

impl Classes {
    fn of(&mut self, scope: Scope) -> &mut BTreeMap<Name, Learner> {
        match scope {
            Scope::Wall => &mut self.wall,
            Scope::Cpu => &mut self.cpu,
        }
    }

    fn get(&self, class: &str, scope: Scope) -> Option<&Learner> {
        match scope {
            Scope::Wall => self.wall.get(class),
            Scope::Cpu => self.cpu.get(class),
        }
    }

    /// The learner that the node's own meter feeds.
    pub fn metering(&self, node: &NodeState) -> Option<&Learner> {
        self.get(&node.class, node.meter_scope?)
    }

    pub fn learner(&mut self, node: &NodeState, scope: Scope, seed: u64) -> &mut Learner {
        let entry = self.of(scope).entry(node.class.clone());
        entry.or_insert_with(|| Learner::new(&node.hardware, scope, seed))
    }

    pub fn forget(&mut self, class: &str, node: &str) {
        for scope in [Scope::Wall, Scope::Cpu] {
            if let Some(learner) = self.of(scope).get_mut(class) {
                learner.forget(node);
            }
        }
    }

    /// The class's model in the scope of the node's meter, or in any if it has none; else the catalog.
    pub fn basis(&self, node: &NodeState) -> Basis {
        let threads = node.capacity().cpu;
        let learned = |scope| {
            let learner = self.get(&node.class, scope)?;
            let estimator = Estimator {
                model: Some(learner.model()?),
                curve: learner.curve(&node.description.name)?,
                threads,
            };
            Some(Basis {
                estimator,
                source: Source::Modelled,
                scope,
            })
        };
        let found = match node.meter_scope {
            Some(scope) => learned(scope),
            None => learned(Scope::Wall).or_else(|| learned(Scope::Cpu)),
        };
        found.unwrap_or_else(|| Basis {
            estimator: Estimator {
                model: None,
                curve: node.fallback.clone(),
                threads,
            },
            source: Source::Catalog,
            scope: Scope::Wall,
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Forecasters {
    pub cpu: Forecaster,
    pub memory: Forecaster,
    /// When they were trained, and on how many steps in all.
    trained: Option<(Timestamp, usize)>,
}

impl Engine {
    /// Trains whichever models are due, and says whether any was.
    pub fn train(&self, now: Timestamp) -> bool {
        let power = [Scope::Wall, Scope::Cpu].map(|scope| self.train_power(scope, now));
        self.train_forecasters(now) || power.contains(&true)
    }

    fn train_power(&self, scope: Scope, now: Timestamp) -> bool {
        let classes: Vec<Name> = self
            .fleet
            .lock()
            .classes
            .of(scope)
            .keys()
            .cloned()
            .collect();
        let mut any = false;
        for class in classes {
            let job = (self.fleet.lock().classes.of(scope).get_mut(&class))
                .and_then(|learner| learner.job(now));
            let Some(job) = job else { continue };
            let trained = job.run();
            if let Some(learner) = self.fleet.lock().classes.of(scope).get_mut(&class) {
                learner.install(trained);
            }
            any = true;
        }
        any
    }

    /// Due at first, whenever history has doubled, and every six hours.
    fn train_forecasters(&self, now: Timestamp) -> bool {
        {
            let mut fleet = self.fleet.lock();
            let steps = || fleet.nodes.values().map(|node| node.cpu.history.steps());
            let (longest, total) = (steps().max().unwrap_or(0), steps().sum());
            let due = (fleet.forecasters.trained)
                .is_none_or(|(at, then)| now.since(at) >= RETRAIN || total >= 2 * then);
            if !due || longest < LEAST_STEPS || self.settings.ablation.no_forecast {
                return false;
            }
            fleet.forecasters.trained = Some((now, total));
        }
        self.train_series(|node| &mut node.cpu, |all| &mut all.cpu);
        self.train_series(|node| &mut node.memory, |all| &mut all.memory);
        true
    }

    fn train_series(
        &self,
        track: fn(&mut NodeState) -> &mut Track,
        slot: fn(&mut Forecasters) -> &mut Forecaster,
    ) {
        let (names, histories): (Vec<Name>, Vec<History>) = (self.fleet.lock().nodes.iter_mut())
            .map(|(name, node)| (name, &track(node).history))
            .filter(|(_, history)| history.steps() > 0)
            .map(|(name, history)| (name.clone(), history.clone()))
            .unzip();
        if names.is_empty() {
            return;
        }
        let histories: Vec<&History> = histories.iter().collect();
        let (forecaster, fits) = Forecaster::train(&histories, self.settings.seed);
        let mut fleet = self.fleet.lock();
        *slot(&mut fleet.forecasters) = forecaster;
        for (name, fit) in names.iter().zip(fits) {
            if let Some(node) = fleet.nodes.get_mut(name) {
                let track = track(node);
                (track.fit, track.refitted) = (fit, true);
            }
        }
    }

    pub(super) fn forecast_nodes(&self) {
        if self.settings.ablation.no_forecast {
            return;
        }
        let mut guard = self.fleet.lock();
        let mut after = Bound::<Name>::Unbounded;
        loop {
            let fleet = &mut *guard;
            let forecasters = &fleet.forecasters;
            let mut updated = (fleet.nodes.range_mut::<Name, _>((after, Bound::Unbounded)))
                .filter_map(|(name, node)| {
                    let any =
                        node.cpu.update(&forecasters.cpu) | node.memory.update(&forecasters.memory);
                    any.then_some(name)
                });
            let Some(last) = updated.nth(BATCH - 1) else {
                return;
            };
            after = Bound::Excluded(last.clone());
            MutexGuard::bump(&mut guard);
        }
    }
}
