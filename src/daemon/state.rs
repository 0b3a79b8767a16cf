//! Loads the server's state at the start, and keeps saving it, on threads that scoring never waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::task::{JoinSet, block_in_place, spawn_blocking};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::engine::Engine;
use crate::metrics::Replica;
use crate::store::{self, Store};
use crate::telemetry::now;

/// Something to save again and again. The more there is of it, the longer the pause.
struct Chore {
    what: &'static str,
    save: fn(&Store) -> Result<usize, store::Error>,
    bytes_per_second: f64,
    shortest_pause: Duration,
    longest_pause: Duration,
}

static CHORES: [Chore; 2] = [
    Chore {
        what: "energy totals",
        save: |store| store.save_energy(now()),
        bytes_per_second: 200e3,
        shortest_pause: Duration::from_secs(1),
        longest_pause: Duration::from_secs(30),
    },
    Chore {
        what: "models",
        save: Store::save_models,
        bytes_per_second: 20e3,
        shortest_pause: Duration::from_secs(10),
        longest_pause: Duration::from_mins(15),
    },
];

/// A failed save is followed by a pause this many times as long, since each retry checks the file.
const REST: u32 = 10;

pub struct State {
    pub store: Store,
    /// For each of the chores.
    failing: [AtomicBool; 2],
    /// Whether the disk was too full to open, so that this run keeps nothing.
    stranded: bool,
}

pub struct Saving {
    stop: CancellationToken,
    chores: JoinSet<()>,
}

impl State {
    pub fn open(
        settings: &store::Settings,
        engine: &Arc<Engine>,
        demo: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let open = |settings| block_in_place(|| Store::open(settings, engine.clone(), now()));
        let in_memory = store::Settings {
            dir: None,
            ..settings.clone()
        };
        match &settings.dir {
            Some(_) if demo => {
                tracing::warn!("state.dir is ignored: generated data is never stored");
            }
            Some(dir) => tracing::info!("keeping state in {}", dir.display()),
            None if demo => {}
            None => tracing::info!("without --state-dir, models and energy end with this process"),
        }
        let (opened, stranded) = match open(if demo { &in_memory } else { settings }) {
            Err(error) if error.is_disk_full() => {
                tracing::error!("running without stored state until the next start: {error}");
                (open(&in_memory), true)
            }
            opened => (opened, false),
        };
        Ok(Arc::new(Self {
            store: opened.context("state.dir")?,
            failing: Default::default(),
            stranded,
        }))
    }

    pub fn replica(&self, leader: bool) -> Replica {
        let [energy, models] = [0, 1].map(|at| self.failing[at].load(Ordering::Relaxed));
        Replica {
            leader,
            // Counters that stood still would read as no power at all, so they are left out.
            totals: (leader && !energy && !self.stranded).then(|| self.store.totals()),
            state_persistent: self.store.is_persistent(),
            state_failing: energy || models || self.stranded,
            state_bytes: self.store.bytes(),
        }
    }

    pub fn keep_saving(self: &Arc<Self>) -> Saving {
        let stop = CancellationToken::new();
        let chores = (0..CHORES.len()).map(|at| self.clone().repeat(at, stop.clone()));
        Saving {
            chores: chores.collect(),
            stop,
        }
    }

    async fn repeat(self: Arc<Self>, chore: usize, stop: CancellationToken) {
        let mut pause = CHORES[chore].shortest_pause;
        loop {
            let last = stop.run_until_cancelled(sleep(pause)).await.is_none();
            let state = self.clone();
            pause = (spawn_blocking(move || state.save(chore)).await).unwrap_or(pause);
            if last {
                return;
            }
        }
    }

    /// Returns how long to pause. A run of failures is logged once.
    fn save(&self, at: usize) -> Duration {
        let (chore, began) = (&CHORES[at], Instant::now());
        let saved = (chore.save)(&self.store);
        let was_failing = self.failing[at].swap(saved.is_err(), Ordering::Relaxed);
        match (&saved, was_failing) {
            (Err(error), false) => {
                tracing::error!("cannot save {}, and will retry: {error}", chore.what);
            }
            (Ok(_), true) => tracing::info!("{} are being saved again", chore.what),
            _ => {}
        }
        let pause = saved.map_or(REST * began.elapsed(), |bytes| {
            Duration::from_secs_f64(bytes as f64 / chore.bytes_per_second).min(chore.longest_pause)
        });
        pause.max(chore.shortest_pause)
    }
}

impl Saving {
    /// Saves everything once more.
    pub async fn finish(self) {
        self.stop.cancel();
        self.chores.join_all().await;
    }
}
