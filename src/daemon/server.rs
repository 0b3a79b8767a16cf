//! The server: one engine, and the adapters around it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use tokio_util::sync::CancellationToken;

use super::config::{Config, Source};
use super::kubernetes::Link;
use super::learn;
use super::listen::{Listener, shutdown_on_signal};
use super::report;
use super::state::State;
use crate::engine::Engine;
use crate::grpc::{self, Service};
use crate::metrics;
use crate::simulate::Demo;
use crate::telemetry::now;

/// How often the demo's nodes report.
const DEMO_INTERVAL: Duration = Duration::from_secs(5);

/// Serves until a signal comes. `ready` is called once it listens, and with `demo`, has a fleet.
pub async fn run(
    config: Config,
    source: Source,
    demo: bool,
    ready: impl FnOnce(&Service, SocketAddr) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let shutdown = shutdown_on_signal()?;
    let listener = Listener::secured(&config, &shutdown).await?;
    let engine = Arc::new(Engine::new(config.engine()));
    let state = State::open(&config.state, &engine, demo)?;
    engine.set_neutral(config.neutral);
    let switched = engine.clone();
    tokio::spawn(source.watch(shutdown.clone(), move |neutral| {
        switched.set_neutral(neutral);
    }));

    let link = Link::start(&config.kubernetes, demo, &engine, &shutdown).await?;
    let leader = link.leader.clone();
    if demo {
        let demo = tokio::task::block_in_place(|| Demo::start(&engine, now()));
        tokio::spawn(play(demo, shutdown.clone()));
    }
    learn::spawn(&engine, &shutdown)?;
    super::prometheus::start(&config.prometheus, &engine, &shutdown)?;

    let service = Service::new(engine.clone(), leader, demo);
    let router = (grpc::routes(service.clone(), link.ready.clone()).await?)
        .merge(report::routes(state.clone(), service.leader.clone()))
        .merge(crate::web::routes())
        .merge(crate::extender::routes(Arc::new(service.clone())))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", link.readiness());
    let (saving, leader) = (state.keep_saving(), service.leader.clone());
    let router = metrics::mount(router, engine, config.metrics, move || {
        state.replica(*leader.borrow())
    });
    ready(&service, listener.address()?)?;
    listener.serve(router, shutdown).await;
    link.finish().await;
    saving.finish().await;
    Ok(())
}

async fn play(mut demo: Demo, shutdown: CancellationToken) {
    while (shutdown
        .run_until_cancelled(tokio::time::sleep(DEMO_INTERVAL))
        .await)
        .is_some()
    {
        tokio::task::block_in_place(|| demo.advance(now()));
    }
}
