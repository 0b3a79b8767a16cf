//! Puts together a listener's TLS and authentication, and keeps their credentials fresh.

mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

use crate::auth::{Authenticator, ServiceAccounts, StaticTokens};
use crate::daemon::config::Config;
use crate::kubernetes::TokenReviews;

pub use tls::TlsSettings;

const REREAD: Duration = Duration::from_secs(2);

/// By default there is no TLS, and everyone is trusted.
#[derive(Default)]
pub struct Security {
    pub tls: Option<Arc<ArcSwap<ServerConfig>>>,
    pub authenticator: Option<Authenticator>,
}

impl Security {
    pub fn authenticates(config: &Config) -> bool {
        !config.auth.is_empty() || config.tls.client_ca_file.is_some()
    }

    pub async fn start(config: &Config, shutdown: &CancellationToken) -> anyhow::Result<Self> {
        let mut security = Self::default();
        if Self::authenticates(config) {
            let tokens = Arc::new(StaticTokens::load(&config.auth)?);
            let reloaded = tokens.clone();
            keep_fresh(shutdown, move || Ok(reloaded.reload()?));
            let accounts = if config.auth.service_accounts.is_empty() {
                None
            } else {
                let reviews = TokenReviews::new(kubernetes_client("auth.serviceAccounts").await?);
                Some(ServiceAccounts::new(&config.auth, Box::new(reviews)))
            };
            let rate = config.limits.requests_per_second.get();
            security.authenticator = Some(Authenticator::new(tokens, accounts, rate));
        }
        if let Some(identity) = config.tls.identity().await? {
            let mut tls = tls::Renewing::new(identity, config.tls.client_ca_file.clone())?;
            security.tls = Some(tls.current());
            keep_fresh(shutdown, move || tls.reload());
        }
        Ok(security)
    }
}

async fn kubernetes_client(key: &str) -> anyhow::Result<kube::Client> {
    let client = kube::Client::try_default().await;
    client.with_context(|| format!("{key}: needs access to a Kubernetes cluster"))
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
