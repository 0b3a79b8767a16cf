//! Polls Prometheus every interval.
//!
//! A node whose agent reports gets only watts from here. Any other node gets whole samples, so
//! Prometheus also stands in for an agent that has gone quiet.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::MissedTickBehavior;

use super::{Ends, known_nodes, troubles};
use crate::cluster::Sample;
use crate::engine::Engine;
use crate::prometheus::{Detail, Frame, NodeFrame, Range, Source};
use crate::telemetry::now;
use crate::units::Timestamp;

/// After a restart, how long agents get to hand in their backlogs before Prometheus fills the gap.
const RECONNECTION: Duration = Duration::from_secs(20);
/// How far back a poll reaches after an outage.
const CATCH_UP: Duration = Duration::from_mins(10);
/// How long an agent may be quiet before Prometheus stands in; less than makes a node stale.
const AGENT_PATIENCE: Duration = Duration::from_secs(75);

#[derive(Clone)]
pub struct Live {
    interval: Duration,
    /// Where the engine's last sample ends if no agent has reported since.
    fed: Ends,
    /// Workloads are not asked for while every node has an agent.
    detail: Detail,
    /// While agents may yet reconnect, nodes get only watts.
    standing_by: bool,
}

impl Live {
    pub fn new(interval: Duration, restored: Ends) -> Self {
        Self {
            interval,
            standing_by: !restored.is_empty(),
            fed: restored,
            detail: Detail::Workloads,
        }
    }

    pub async fn run(mut self, source: &Source, engine: &Arc<Engine>, resume: Option<Timestamp>) {
        let mut ticks = tokio::time::interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut through = resume.unwrap_or_else(|| now() - self.interval);
        let (mut reported, reconnected) = (None, now() + RECONNECTION);
        loop {
            ticks.tick().await;
            self.standing_by &= now() < reconnected;
            let range = Range::between(through.max(now() - CATCH_UP), now(), self.interval);
            if range.steps == 0 {
                continue;
            }
            let mut troubles = Vec::new();
            let known = known_nodes(engine).await;
            let mut frames = source.frames(range, self.detail, &known);
            while let Some(frame) = frames.next().await.transpose() {
                match frame {
                    Ok(frame) => {
                        if !self.standing_by {
                            through = frame.range.last();
                        }
                        troubles = self.take(engine, frame).await;
                    }
                    Err(error) => {
                        troubles = vec![error.to_string()];
                        break;
                    }
                }
            }
            // Said once, and again when it changes.
            if reported.as_ref() != Some(&troubles) {
                for trouble in &troubles {
                    tracing::warn!("Prometheus: {trouble}");
                }
                if troubles.is_empty() {
                    tracing::info!("reading from Prometheus");
                }
                reported = Some(troubles);
            }
        }
    }

    async fn take(&mut self, engine: &Arc<Engine>, frame: Frame) -> Vec<String> {
        let (mut next, engine) = (self.clone(), engine.clone());
        let work = spawn_blocking(move || (next.feed(&engine, &frame), next));
        let Ok((troubles, next)) = work.await else {
            return vec!["a poll was cut short".into()];
        };
        *self = next;
        troubles
    }

    fn feed(&mut self, engine: &Engine, frame: &Frame) -> Vec<String> {
        let now = now();
        let views = engine.nodes(now);
        let views: HashMap<_, _> = views.iter().map(|view| (&view.name, view)).collect();
        self.fed.retain(|name, _| views.contains_key(name));
        let has_agent = |node: &NodeFrame| {
            let last = views.get(node.name).and_then(|view| view.updated);
            last.is_some_and(|last| {
                self.fed.get(node.name) != Some(&last) && now.since(last) < AGENT_PATIENCE
            })
        };
        let (beside, instead): (Vec<_>, Vec<_>) = frame.nodes().partition(has_agent);
        let mut troubles = troubles(frame);
        if beside.is_empty() && instead.is_empty() {
            let advice = "`wattsched doctor --prometheus URL` shows what each query finds";
            troubles.push(format!("no node has data; {advice}"));
        }
        let may_ingest = self.detail == Detail::Workloads && !self.standing_by;
        let mut wants_workloads = beside.is_empty();
        let mut refusal = None;
        // Only a node that the engine knows takes an overlay, and its first sample needs one too.
        for node in instead.iter().filter(|node| !views.contains_key(node.name)) {
            if let Some(sample) = (0..frame.range.steps).find_map(|step| node.sample(step)) {
                let _ = engine.backfill(&Sample {
                    power: None,
                    workloads: Vec::new(),
                    ..sample
                });
            }
        }
        for step in 0..frame.range.steps {
            for node in beside.iter().chain(&instead) {
                if let Some(overlay) = node.overlay(step) {
                    engine.overlay(node.name, overlay);
                }
            }
            for mut sample in instead.iter().filter_map(|node| node.sample(step)) {
                wants_workloads = true;
                let (name, end, view) = (sample.node.clone(), sample.end, views.get(&sample.node));
                if !may_ingest || view.is_some_and(|view| view.updated >= Some(end)) {
                    continue;
                }
                // An agent knows the hardware better, and a change of it would cost the node's model.
                if let Some(view) = view.filter(|view| {
                    view.hardware.threads == sample.hardware.threads
                        && sample.hardware.cpu_model.is_empty()
                        && !view.hardware.cpu_model.is_empty()
                }) {
                    sample.hardware = view.hardware.clone();
                }
                match engine.ingest(sample, now) {
                    Ok(()) => drop(self.fed.insert(name, end)),
                    Err(error) => refusal = refusal.or(Some(format!("node {name}: {error}"))),
                }
            }
        }
        self.detail = if wants_workloads {
            Detail::Workloads
        } else {
            Detail::Nodes
        };
        troubles.extend(refusal);
        troubles
    }
}
