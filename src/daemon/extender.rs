//! The extender as a program of its own, beside a kube-scheduler.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;

use crate::api::client::Target;
use crate::daemon::listen::{Listener, shutdown_on_signal};
use crate::extender::{Remote, routes};

pub async fn run(
    target: &Target,
    timeout: Duration,
    address: SocketAddr,
    insecure: bool,
) -> anyhow::Result<()> {
    let shutdown = shutdown_on_signal()?;
    let remote = Arc::new(Remote::new(target, timeout)?);
    let listener = Listener::local(address, insecure)?;
    tokio::spawn(remote.clone().probe());
    // It is ready even without a server: its neutral answers are what keeps the scheduler's pace.
    let alive = get(async || "ok\n");
    let router = routes(remote)
        .route("/healthz", alive.clone())
        .route("/readyz", alive);
    listener.serve(router, shutdown).await;
    Ok(())
}
