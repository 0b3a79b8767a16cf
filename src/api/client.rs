//! Channels to a server's replicas, for any of the generated gRPC clients.
//!
//! A channel connects on first use and again after a failure. Certificates are read for each
//! connection and the token every few seconds, so renewed ones need no restart, and a file that is
//! missing fails calls only until it appears.

mod dial;
mod url;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Endpoint;
use tonic::{Request, Status};

pub use url::ServerUrl;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// With [`PING_TIMEOUT`], how long a connection to a vanished or frozen server lingers.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_REREAD: Duration = Duration::from_secs(2);

pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is for TLS, but the server's URL {1} does not start with https://")]
    NotTls(&'static str, ServerUrl),
    #[error("the server name {0:?} is neither a DNS name nor an IP address")]
    ServerName(String),
}

/// A credential's bytes. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub enum Material {
    File(PathBuf),
    Inline(Vec<u8>),
}

impl Material {
    fn read(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::File(path) => fs::read(path).map_err(|error| {
                io::Error::other(format!("cannot read {}: {error}", path.display()))
            }),
        }
    }
}

/// The PEM files of a client certificate.
#[derive(Clone)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Where a server's replicas are, and how each side proves who it is.
#[derive(Clone, Default)]
pub struct Target {
    /// One for each replica. None means the server's default address.
    pub urls: Vec<ServerUrl>,
    /// PEM certificates to trust instead of the system's.
    pub ca: Option<Material>,
    pub token: Option<Material>,
    pub identity: Option<Identity>,
    /// The name to expect in the server's certificate, if not the URL's host.
    pub server_name: Option<String>,
}

impl Target {
    /// Makes channels whose calls each end after `timeout`. Needs a tokio runtime.
    pub fn connect(&self, timeout: Duration) -> Result<Replicas, Error> {
        let default = [ServerUrl::default()];
        let urls = if self.urls.is_empty() {
            &default[..]
        } else {
            &self.urls
        };
        let bearer = Bearer(self.token.clone().map(|source| {
            Arc::new(Token {
                source,
                cached: Mutex::new(None),
            })
        }));
        let replicas = urls.iter().enumerate().map(|(index, url)| {
            let dialer = Arc::new(dial::Dialer::new(self, url)?);
            // The dialer does the TLS, so tonic is told of a plain connection.
            let channel = Endpoint::from_static("http://wattsched")
                .origin(url.uri().clone())
                .timeout(timeout)
                .connect_timeout(CONNECT_TIMEOUT)
                .http2_keep_alive_interval(PING_INTERVAL)
                .keep_alive_timeout(PING_TIMEOUT)
                .keep_alive_while_idle(true)
                .connect_with_connector_lazy(tower::service_fn(move |_| dialer.clone().dial()));
            Ok(Replica {
                url: url.clone(),
                channel: InterceptedService::new(channel, bearer.clone()),
                index,
            })
        });
        Ok(Replicas {
            all: replicas.collect::<Result<_, _>>()?,
            current: AtomicUsize::new(0),
        })
    }
}

#[derive(Clone)]
pub struct Replica {
    pub url: ServerUrl,
    pub channel: Channel,
    index: usize,
}

/// One or more replicas. Samples go to [`all`](Self::all) of them; scores are asked of the
/// [`current`](Self::current) one, so that reservations stay in one place.
pub struct Replicas {
    all: Vec<Replica>,
    current: AtomicUsize,
}

impl Replicas {
    pub fn all(&self) -> &[Replica] {
        &self.all
    }

    pub fn current(&self) -> &Replica {
        &self.all[self.current.load(Ordering::Relaxed)]
    }

    /// Moves on from `failed`, unless another caller has done so already.
    pub fn fail_over(&self, failed: &Replica) {
        let next = (failed.index + 1) % self.all.len();
        let order = Ordering::Relaxed;
        let _ = self
            .current
            .compare_exchange(failed.index, next, order, order);
    }
}

/// Adds the bearer token, if there is one, to each call.
#[derive(Clone)]
pub struct Bearer(Option<Arc<Token>>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            let header = token
                .header()
                .map_err(|error| Status::unauthenticated(error.to_string()))?;
            request.metadata_mut().insert("authorization", header);
        }
        Ok(request)
    }
}

struct Token {
    source: Material,
    cached: Mutex<Option<(Instant, AsciiMetadataValue)>>,
}

impl Token {
    fn header(&self) -> io::Result<AsciiMetadataValue> {
        let mut cached = self.cached.lock();
        if let Some((read, header)) = &*cached
            && read.elapsed() < TOKEN_REREAD
        {
            return Ok(header.clone());
        }
        let bytes = self.source.read()?;
        // The server ignores a byte-order mark in its own copy of the file.
        let token = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let token = token.trim_ascii();
        let mut header = AsciiMetadataValue::try_from([b"Bearer ", token].concat())
            .ok()
            .filter(|_| !token.is_empty())
            .ok_or_else(|| io::Error::other("the token must be one line of text"))?;
        header.set_sensitive(true);
        *cached = Some((Instant::now(), header.clone()));
        Ok(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn two_callers_that_saw_one_failure_move_on_once() {
        let urls = ["http://127.0.0.1:1", "http://127.0.0.1:2"];
        let target = Target {
            urls: urls.map(|url| url.parse().unwrap()).into(),
            ..Target::default()
        };
        let replicas = target.connect(Duration::from_secs(1)).unwrap();
        let first = replicas.current();
        replicas.fail_over(first);
        replicas.fail_over(first);
        assert_eq!(replicas.current().url.to_string(), urls[1]);
        replicas.fail_over(replicas.current());
        assert_eq!(replicas.current().url.to_string(), urls[0]);
    }

    #[test]
    fn a_token_file_may_come_from_a_windows_editor() {
        let token = Token {
            source: Material::Inline("\u{feff}secret\r\n".into()),
            cached: Mutex::new(None),
        };
        assert_eq!(token.header().unwrap(), "Bearer secret");
    }

    #[tokio::test]
    async fn a_ca_with_a_plain_url_is_a_mistake() {
        let target = Target {
            ca: Some(Material::Inline(Vec::new())),
            ..Target::default()
        };
        let error = target.connect(Duration::from_secs(1)).err().unwrap();
        assert!(error.to_string().contains("https://"), "{error}");
    }
}
