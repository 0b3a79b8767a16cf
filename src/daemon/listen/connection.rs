//! One connection's life: the handshake, its requests, and its end.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::{BoxError, Router};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::DRAIN;
use crate::auth::{self, Caller, Peer};
use crate::daemon::security::Security;

/// For the TLS handshake, and again for the head of the first request.
const OPENING: Duration = Duration::from_secs(10);
/// Longer than Go's 90 s, so that kube-scheduler closes first and never loses a call to the race.
const HTTP1_IDLE: Duration = Duration::from_mins(2);
const PING_INTERVAL: Duration = Duration::from_mins(1);
/// Certificates are checked only in the handshake, so no TLS connection lives longer than this.
const TLS_LIFETIME: Duration = Duration::from_hours(1);
const HEAD_BYTES: u32 = 64 << 10;

pub struct Server {
    router: Router,
    security: Security,
    http: Builder<TokioExecutor>,
}

impl Server {
    pub fn new(router: Router, security: Security) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HTTP1_IDLE);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_header_list_size(HEAD_BYTES);
        Self {
            // Builds each route's service now, not on every request.
            router: router.with_state(()),
            security,
            http,
        }
    }

    pub async fn converse(
        self: Arc<Self>,
        tcp: TcpStream,
        address: IpAddr,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        tcp.set_nodelay(true)?;
        let (stream, certified, lifetime) = match &self.security.tls {
            None => (Either::Left(tcp), None, Duration::MAX),
            Some(config) => {
                let handshake = TlsAcceptor::from(config.load_full()).accept(tcp);
                let tls = timeout(OPENING, handshake).await??;
                let chain = tls.get_ref().1.peer_certificates().unwrap_or_default();
                let certified = chain.first().and_then(|der| Caller::from_certificate(der));
                (Either::Right(Box::new(tls)), certified, TLS_LIFETIME)
            }
        };
        let peer = Peer { address, certified };
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request: http::Request<Incoming>| {
            has_asked.store(true, Ordering::Relaxed);
            let (server, peer) = (self.clone(), peer.clone());
            async move {
                let request = request.map(Body::new);
                match auth::guard(server.security.authenticator.as_ref(), &peer, request).await {
                    Ok(request) => server.router.clone().oneshot(request).await,
                    Err(refusal) => Ok::<_, Infallible>(*refusal),
                }
            }
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let retire = async {
            sleep(OPENING).await;
            if has_asked.load(Ordering::Relaxed) {
                sleep(lifetime).await;
            }
        };
        tokio::select! {
            ended = &mut connection => return ended,
            () = retire => {}
            () = shutdown.cancelled() => {}
        }
        if !has_asked.load(Ordering::Relaxed) {
            return Ok(());
        }
        connection.as_mut().graceful_shutdown();
        timeout(DRAIN, connection).await?
    }
}
