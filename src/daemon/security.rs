//! Puts together a listener's TLS and authentication, and keeps their credentials fresh.

mod tls;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use crate::auth::{Authenticator, Caller, Policy, StaticTokens};
use crate::daemon::config::Config;

pub use tls::TlsSettings;

const REREAD: Duration = Duration::from_secs(2);

pub struct Security {
    pub tls: Option<Arc<ArcSwap<ServerConfig>>>,
    pub policy: Policy,
}

impl Security {
    /// No TLS, and everyone is `caller`.
    pub fn plain(caller: Caller) -> Self {
        Self {
            tls: None,
            policy: Policy::Everyone(caller),
        }
    }

    pub fn authenticates(config: &Config) -> bool {
        !config.auth.is_empty() || config.tls.client_ca_file.is_some()
    }

    pub async fn start(config: &Config, shutdown: &CancellationToken) -> anyhow::Result<Self> {
        let mut security = Self::plain(Caller::trusted());
        if Self::authenticates(config) {
            let tokens = Arc::new(StaticTokens::load(&config.auth)?);
            let reloaded = tokens.clone();
            keep_fresh(shutdown, move || Ok(reloaded.reload()?));
            let rate = config.limits.requests_per_second.get();
            let authenticator = Authenticator::new(tokens, None, rate);
            security.policy = Policy::Authenticate(Box::new(authenticator));
        }
        if let Some(identity) = config.tls.files() {
            let mut tls = tls::Renewing::new(identity, config.tls.client_ca_file.clone())?;
            security.tls = Some(tls.current());
            keep_fresh(shutdown, move || tls.reload());
        }
        Ok(security)
    }
}

/// Calls `reload` every few seconds, and logs each failure once.
fn keep_fresh(
    shutdown: &CancellationToken,
    mut reload: impl FnMut() -> anyhow::Result<()> + Send + 'static,
) {
    tokio::spawn(shutdown.clone().run_until_cancelled_owned(async move {
        let mut reported = None;
        loop {
            tokio::time::sleep(REREAD).await;
            let failure = reload().err().map(|error| format!("{error:#}"));
            if let Some(new) = failure.as_ref().filter(|_| failure != reported) {
                tracing::error!("cannot reload credentials: {new}");
            }
            reported = failure;
        }
    }));
}
