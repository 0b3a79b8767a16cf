//! `/metrics`, in Prometheus' text format. `docs/metrics.md` lists the series.
//!
//! Nothing is kept between scrapes but the score latency, so a series goes when its subject does.

mod series;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use http::{StatusCode, header};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::auth::{Caller, Role};
use crate::engine::{Engine, Totals};
use crate::telemetry::now;
use series::Scrape;

const SCORE_PATHS: [&str; 3] = [
    "/wattsched.v1.PlacementService/Score",
    "/v1/score",
    "/extender/prioritize",
];
const SCORE_SECONDS: [f64; 11] = [
    0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0,
];

/// The `metrics` section of the configuration.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub workloads: Audience,
}

/// Who gets the series of pods and VMs.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    #[default]
    Public,
    /// Callers with the read role.
    Authenticated,
    Off,
}

/// What the engine does not know of its replica.
pub struct Replica {
    pub leader: bool,
    /// `None` while there are none that a crash could not lower.
    pub totals: Option<Arc<Totals>>,
    pub state_persistent: bool,
    pub state_failing: bool,
    pub state_bytes: u64,
}

struct Exporter {
    engine: Arc<Engine>,
    settings: Settings,
    replica: Box<dyn Fn() -> Replica + Send + Sync>,
    score_seconds: Histogram,
    /// Anyone may scrape, and a scrape of 150,000 pods takes tens of megabytes: one at a time.
    turn: Arc<Mutex<()>>,
}

/// Adds `/metrics` to `router`, and times the calls for scores among the routes that it has.
pub fn mount(
    router: Router,
    engine: Arc<Engine>,
    settings: Settings,
    replica: impl Fn() -> Replica + Send + Sync + 'static,
) -> Router {
    let score_seconds = Histogram::new(SCORE_SECONDS);
    let timer = middleware::from_fn_with_state(score_seconds.clone(), time_scores);
    let exporter = Arc::new(Exporter {
        engine,
        settings,
        replica: Box::new(replica),
        score_seconds,
        turn: Arc::default(),
    });
    (router.layer(timer)).route("/metrics", get(scrape).with_state(exporter))
}

async fn time_scores(State(seconds): State<Histogram>, request: Request, next: Next) -> Response {
    let began = SCORE_PATHS
        .contains(&request.uri().path())
        .then(Instant::now);
    let response = next.run(request).await;
    // A gRPC call that is refused says so in its headers.
    let answered =
        response.status().is_success() && !response.headers().contains_key("grpc-status");
    if let Some(began) = began.filter(|_| answered) {
        seconds.observe(began.elapsed().as_secs_f64());
    }
    response
}

async fn scrape(
    State(exporter): State<Arc<Exporter>>,
    Extension(caller): Extension<Caller>,
) -> Response {
    let with_workloads = match exporter.settings.workloads {
        Audience::Public => true,
        Audience::Authenticated => caller.allow(Role::Read).is_ok(),
        Audience::Off => false,
    };
    let turn = exporter.turn.clone().lock_owned().await;
    let written = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        exporter.write(with_workloads)
    });
    match written.await {
        Ok(Ok(text)) => (
            [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
            text,
        )
            .into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Exporter {
    fn write(&self, with_workloads: bool) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("wattsched");
        let help = "Time from the start of a call for scores to its answer";
        registry.register("score_duration_seconds", help, self.score_seconds.clone());
        let scrape = Scrape::of(&self.engine, (self.replica)(), with_workloads, now());
        registry.register_collector(Box::new(scrape));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}
