//! Feeds the engine from Prometheus: history once, then a poll every interval.
//!
//! A node whose agent reports gets only watts from here. Any other node gets whole samples, so
//! Prometheus also stands in for an agent that has gone quiet.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{MissedTickBehavior, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::cluster::{Name, Sample};
use crate::engine::{Engine, NodeView};
use crate::forecast::STEP;
use crate::prometheus::{Detail, Failure, Frame, NodeFrame, Range, Settings, Source};
use crate::telemetry::now;
use crate::units::Timestamp;

/// How much of the history comes with workloads and watts. The rest is for the forecasts alone.
const DETAILED: Duration = Duration::from_hours(24);
/// How long live samples wait for that part, since a meter's readings must come in order.
const HEAD_START: Duration = Duration::from_mins(1);
/// After a restart, how long agents get to hand in their backlogs before Prometheus fills the gap.
const RECONNECTION: Duration = Duration::from_secs(20);
/// How far back a poll reaches after an outage.
const CATCH_UP: Duration = Duration::from_mins(10);
/// How long an agent may be quiet before Prometheus stands in; less than makes a node stale.
const AGENT_PATIENCE: Duration = Duration::from_secs(75);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// Starts the source if a URL is set. Call it after saved state is restored, and before any
/// agent can report: what the engine has by then tells where history is missing.
pub fn start(
    settings: &Settings,
    engine: &Arc<Engine>,
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    if settings.url.is_empty() {
        return Ok(());
    }
    let source = Source::new(settings)?;
    let started = now();
    let restored = engine.nodes(started).into_iter();
    let restored: Ends = restored
        .filter_map(|node| Some((node.name, node.updated?)))
        .collect();
    let earliest = started - settings.backfill.unsigned_abs();
    let resume = restored.values().copied().max();
    let since = resume.map_or(earliest, |resume| resume.max(earliest));
    let live = Live {
        interval: settings.interval.unsigned_abs(),
        fed: restored.clone(),
        detail: Detail::Workloads,
        standing_by: resume.is_some(),
    };
    let engine = engine.clone();
    tokio::spawn(shutdown.clone().run_until_cancelled_owned(async move {
        let has_watts = CancellationToken::new();
        let history = Backfill {
            source: &source,
            engine: &engine,
            restored: Arc::new(restored),
            has_watts: &has_watts,
            pause: FIRST_PAUSE,
        };
        tokio::join!(history.run(since, started), async {
            let _ = timeout(HEAD_START, has_watts.cancelled()).await;
            live.run(&source, &engine, resume).await;
        });
    }));
    Ok(())
}

/// The end of each node's last sample.
type Ends = HashMap<Name, Timestamp>;

async fn nodes(engine: &Arc<Engine>) -> Vec<NodeView> {
    let engine = engine.clone();
    spawn_blocking(move || engine.nodes(now()))
        .await
        .unwrap_or_default()
}

fn names(nodes: &[NodeView]) -> Vec<Name> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

fn troubles(frame: &Frame) -> Vec<String> {
    let failures = frame.failures.iter().map(ToString::to_string);
    failures.chain(frame.warnings.iter().cloned()).collect()
}

struct Backfill<'a> {
    source: &'a Source,
    engine: &'a Arc<Engine>,
    restored: Arc<Ends>,
    /// Cancelled when live samples need wait no longer.
    has_watts: &'a CancellationToken,
    pause: Duration,
}

impl Backfill<'_> {
    async fn run(mut self, since: Timestamp, until: Timestamp) {
        let split = since.max(until - DETAILED);
        let recent = Range::between(split, until, STEP);
        if recent.steps == 0 {
            return self.has_watts.cancel();
        }
        let present = Arc::new(self.present().await);
        let mut samples = self.fill(recent, Detail::Workloads, &present).await;
        self.has_watts.cancel();
        let older = Range::between(since, split, STEP);
        samples += self.fill(older, Detail::Nodes, &present).await;
        tracing::info!(samples, "backfilled history from Prometheus");
    }

    /// Today's nodes, by name. Those that an autoscaler has removed must not come back as stale.
    async fn present(&mut self) -> Vec<Name> {
        loop {
            let known = names(&nodes(self.engine).await);
            let latest = Range::between(now() - STEP, now(), STEP / 5);
            match self.source.read(latest, Detail::Nodes, &known).await {
                Ok(frame) => return frame.nodes().map(|node| node.name.clone()).collect(),
                Err(failure) => self.wait(&failure).await,
            }
        }
    }

    /// Tries until it is through, and returns how many samples the engine took.
    async fn fill(&mut self, range: Range, detail: Detail, present: &Arc<Vec<Name>>) -> usize {
        let (mut frames, mut samples) = (self.source.frames(range, detail, present), 0);
        while let Some(frame) = frames.next().await.transpose() {
            match frame {
                Ok(frame) => {
                    for trouble in troubles(&frame) {
                        tracing::warn!(from = %frame.range.first, "history is incomplete: {trouble}");
                    }
                    let (engine, restored) = (self.engine.clone(), self.restored.clone());
                    let present = present.clone();
                    let learn = move || learn(&engine, &frame, detail, &present, &restored);
                    samples += spawn_blocking(learn).await.unwrap_or_default();
                }
                Err(failure) => self.wait(&failure).await,
            }
        }
        samples
    }

    async fn wait(&mut self, failure: &Failure) {
        let pause = self.pause;
        tracing::warn!("cannot backfill yet, trying again in {pause:?}: {failure}");
        sleep(pause).await;
        self.pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn learn(
    engine: &Engine,
    frame: &Frame,
    detail: Detail,
    present: &[Name],
    restored: &Ends,
) -> usize {
    let nodes = frame
        .nodes()
        .filter(|node| present.binary_search(node.name).is_ok());
    let nodes: Vec<_> = nodes.collect();
    let mut taken = 0;
    for step in 0..frame.range.steps {
        for mut sample in nodes.iter().filter_map(|node| node.training_sample(step)) {
            // Watts without their workloads, or after live ones, would mislead the power model.
            let is_live = engine.last_sample(&sample.node) != restored.get(&sample.node).copied();
            sample.power.take_if(|_| is_live || detail == Detail::Nodes);
            taken += usize::from(engine.backfill(&sample).is_ok());
        }
    }
    taken
}

#[derive(Clone)]
struct Live {
    interval: Duration,
    /// Where the engine's last sample ends if no agent has reported since.
    fed: Ends,
    /// Workloads are not asked for while every node has an agent.
    detail: Detail,
    /// While agents may yet reconnect, nodes get only watts.
    standing_by: bool,
}

impl Live {
    async fn run(mut self, source: &Source, engine: &Arc<Engine>, resume: Option<Timestamp>) {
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
            let known = names(&nodes(engine).await);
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
