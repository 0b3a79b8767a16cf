//! The middleware that finds each request's caller, before its body is read.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, header};
use tonic::Status;

use super::rate::RateLimit;
use super::{Caller, Denied, Digest, Nodes, ServiceAccounts, StaticTokens};
use crate::telemetry::now;

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// Who its client certificate says it is.
    pub certified: Option<Caller>,
}

pub struct Authenticator {
    tokens: Arc<StaticTokens>,
    service_accounts: Option<Arc<ServiceAccounts>>,
    rate: RateLimit<Sender>,
}

/// All agents share a service account, so the node tells them apart.
#[derive(PartialEq, Eq, Hash)]
enum Sender {
    Known(String, Nodes),
    Unknown(IpAddr),
}

impl Authenticator {
    pub fn new(
        tokens: Arc<StaticTokens>,
        service_accounts: Option<ServiceAccounts>,
        requests_per_second: u32,
    ) -> Self {
        Self {
            tokens,
            service_accounts: service_accounts.map(Arc::new),
            rate: RateLimit::new(requests_per_second),
        }
    }

    async fn admit(&self, headers: &HeaderMap, peer: &Peer) -> Result<Caller, Denied> {
        let caller = self.identify(headers, peer).await;
        let sender = match &caller {
            Ok(Caller(Some(grant))) => Sender::Known(grant.name.clone(), grant.nodes.clone()),
            _ => Sender::Unknown(peer.address),
        };
        self.rate.take(sender, Instant::now())?;
        caller
    }

    async fn identify(&self, headers: &HeaderMap, peer: &Peer) -> Result<Caller, Denied> {
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            return Ok(peer.certified.clone().unwrap_or_default());
        };
        let token = match authorization.to_str().unwrap_or_default().split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
            _ => return Err(Denied::Token("must be sent as \"Bearer TOKEN\"")),
        };
        let digest = Digest::of(token);
        match (self.tokens.caller(digest), &self.service_accounts) {
            (Some(caller), _) => Ok(caller),
            (None, Some(accounts)) => accounts.caller(token, digest, peer.address, now()).await,
            (None, None) => Err(Denied::Token("is not known")),
        }
    }
}

/// Gives the request back with its [`Caller`] among the extensions, or else the refusal to send.
/// Without an authenticator everyone is trusted.
pub async fn guard(
    authenticator: Option<&Authenticator>,
    peer: &Peer,
    mut request: Request,
) -> Result<Request, Box<Response>> {
    let caller = match authenticator {
        None => Ok(Caller::trusted()),
        Some(authenticator) => authenticator.admit(request.headers(), peer).await,
    };
    let denied = match caller {
        Ok(Caller(None)) if !is_open(request.method(), request.uri().path()) => Denied::Anonymous,
        Ok(caller) => {
            request.headers_mut().remove(header::AUTHORIZATION);
            request.extensions_mut().insert(caller);
            return Ok(request);
        }
        Err(denied) => denied,
    };
    tracing::debug!(peer = %peer.address, path = request.uri().path(), "refused: {denied}");
    let kind = request.headers().get(header::CONTENT_TYPE);
    let is_grpc = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    Err(Box::new(if is_grpc {
        Status::from(denied).into_http()
    } else {
        denied.into_response()
    }))
}

/// What can be asked without credentials: probes, metrics and the page's files. A new route is
/// closed until it is named here.
fn is_open(method: &Method, path: &str) -> bool {
    match *method {
        Method::GET | Method::HEAD => {
            matches!(path, "/" | "/healthz" | "/readyz" | "/metrics")
                || path.starts_with("/static/")
        }
        Method::POST => path == "/grpc.health.v1.Health/Check",
        _ => false,
    }
}
