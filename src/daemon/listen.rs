//! Serves a router on one port, as HTTP/1.1 and HTTP/2, within limits, until told to drain.

mod connection;
mod slots;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Deserialize;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;

use crate::daemon::config::Config;
use crate::daemon::security::Security;

/// How long requests under way get at shutdown.
const DRAIN: Duration = Duration::from_secs(10);
/// The longest pause within a request's body.
const BODY_PAUSE: Duration = Duration::from_secs(30);
/// After a restart, 5,000 agents connect at about the same time.
const BACKLOG: u32 = 4096;

/// The `limits` section of the configuration.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// An extender call with 5,000 whole Node objects has about 60 MB.
    pub request_bytes: NonZeroUsize,
    /// For each caller, where callers are authenticated.
    pub requests_per_second: NonZeroU32,
    pub connections: NonZeroUsize,
    /// Loopback is exempt.
    pub connections_per_address: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |n| NonZeroUsize::new(n).unwrap_or(NonZeroUsize::MIN);
        Self {
            request_bytes: count(128 << 20),
            requests_per_second: NonZeroU32::new(2000).unwrap_or(NonZeroU32::MIN),
            connections: count(16_384),
            connections_per_address: count(1024),
        }
    }
}

pub struct Listener {
    socket: TcpListener,
    security: Security,
    limits: Limits,
}

impl Listener {
    /// The server's listener, with the TLS and the authentication that `config` asks for.
    pub async fn secured(config: &Config, shutdown: &CancellationToken) -> anyhow::Result<Self> {
        let missing = match (config.tls.is_on(), Security::authenticates(config)) {
            (true, true) => None,
            (true, false) => Some("authentication (auth, or tls.clientCaFile)"),
            (false, true) => Some("TLS (tls)"),
            (false, false) => Some("TLS and authentication (tls and auth)"),
        };
        if let Some(missing) = missing {
            check_exposure(config.listen.0, config.insecure, missing)?;
        }
        let security = Security::start(config, shutdown).await?;
        Self::bind(config.listen.0, security, config.limits)
    }

    /// A listener for a neighbour on the same host or in the same pod, whom it trusts.
    pub fn local(address: SocketAddr, insecure: bool) -> anyhow::Result<Self> {
        check_exposure(address, insecure, "TLS and authentication")?;
        Self::bind(address, Security::default(), Limits::default())
    }

    fn bind(address: SocketAddr, security: Security, limits: Limits) -> anyhow::Result<Self> {
        // The usual soft limit of 1,024 open files is less than one for each agent.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });

        let socket = open(address).with_context(|| format!("cannot listen on {address}"))?;
        let scheme = security.tls.as_ref().map_or("http", |_| "https");
        tracing::info!("listening on {scheme}://{}", socket.local_addr()?);
        Ok(Self {
            socket,
            security,
            limits,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Answers requests until `shutdown`, and then lets those under way finish.
    pub async fn serve(self, router: Router, shutdown: CancellationToken) {
        let router = router
            .layer(DefaultBodyLimit::disable())
            .layer(RequestBodyLimitLayer::new(self.limits.request_bytes.get()))
            .layer(RequestBodyTimeoutLayer::new(BODY_PAUSE));
        let server = Arc::new(connection::Server::new(router, self.security));
        let slots = slots::Slots::new(self.limits);
        let mut connections = JoinSet::new();
        while let Some(accepted) = shutdown.run_until_cancelled(self.socket.accept()).await {
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((stream, peer)) => {
                    let address = peer.ip().to_canonical();
                    let Some(slot) = slots.take(address) else {
                        tracing::debug!(%address, "refused a connection: too many are open");
                        continue;
                    };
                    let (server, shutdown) = (server.clone(), shutdown.child_token());
                    connections.spawn(async move {
                        if let Err(error) = server.converse(stream, address, shutdown).await {
                            tracing::debug!(%address, "a connection failed: {error}");
                        }
                        drop(slot);
                    });
                }
                Err(error) => {
                    // Out of file descriptors, most likely: trying again at once would spin.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
        drop(self.socket);
        let drained = async { while connections.join_next().await.is_some() {} };
        if timeout(DRAIN, drained).await.is_err() {
            tracing::warn!("cutting {} connections short", connections.len());
        }
    }
}

fn open(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(v6) => match TcpSocket::new_v6() {
            // [::] means every address, also on a kernel without IPv6.
            Err(_) if v6.ip().is_unspecified() => {
                return open((Ipv4Addr::UNSPECIFIED, v6.port()).into());
            }
            socket => socket?,
        },
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn check_exposure(address: SocketAddr, insecure: bool, missing: &str) -> anyhow::Result<()> {
    if !address.ip().to_canonical().is_loopback() {
        ensure!(
            insecure,
            "listening on {address}, beyond loopback, needs {missing}; --insecure overrides this"
        );
        tracing::warn!("{address} is open to the network without {missing}");
    }
    Ok(())
}

/// A token that the first SIGTERM or SIGINT cancels. A second signal ends the process at once.
pub fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("shutting down");
            token.cancel();
        }
    });
    Ok(shutdown)
}
