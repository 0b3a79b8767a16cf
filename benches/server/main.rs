//! One server under a large generated cluster: Score's latency, and the CPU and memory that it needs.
//!
//!     cargo bench --bench server [-- NODES…]
//!
//! The real binary watches a stand-in API server, keeps its state on disk, takes 14 days of history,
//! and then hears from every node on a connection of its own every 10 s while it is scraped.

#![allow(clippy::unwrap_used)]

mod api_server;
mod fleet;
mod process;

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use wattsched::internals::v1::ingest_service_client::IngestServiceClient;
use wattsched::internals::v1::placement_service_client::PlacementServiceClient;
use wattsched::internals::v1::{IngestRequest, Sample, ScoreRequest};

use fleet::Fleet;
use process::Server;

const HISTORY_HOURS: u32 = 14 * 24;
const INTERVAL: Duration = Duration::from_secs(10);
const SCRAPE: Duration = Duration::from_secs(30);
const STEADY: Duration = Duration::from_mins(1);
const BETWEEN_CALLS: Duration = Duration::from_millis(10);

#[tokio::main]
async fn main() {
    #[expect(deprecated, reason = "the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut sizes: Vec<usize> = std::env::args()
        .filter_map(|arg| arg.parse().ok())
        .collect();
    if sizes.is_empty() {
        sizes = vec![500, 5000];
    }
    for nodes in sizes {
        measure(Fleet { nodes }).await;
    }
}

async fn measure(fleet: Fleet) {
    println!(
        "{} nodes, {} pods, {} owners",
        fleet.nodes,
        fleet.pods(),
        fleet.owners()
    );
    let server = Server::start(&api_server::start(fleet).await).await;
    let endpoint = Endpoint::from_shared(server.url.clone()).unwrap();
    let channel = endpoint.connect().await.unwrap();
    let now = jiff::Timestamp::now();
    for hour in (0..HISTORY_HOURS).rev() {
        let samples =
            (0..fleet.nodes).map(|node| fleet.hour(node, now - Duration::from_hours(hour.into())));
        ingest(channel.clone(), samples.collect()).await;
    }
    let agents =
        join_all((0..fleet.nodes).map(|node| report(fleet, node, endpoint.connect_lazy())));
    let background = tokio::spawn(futures::future::join(agents, scrape(server.url.clone())));

    while !is_priced(&channel, fleet.request(0, 1)).await {
        sleep(BETWEEN_CALLS).await;
    }
    let mut latencies = Latencies::default();
    let began = Instant::now();
    while began.elapsed() < INTERVAL || server.is_training() {
        latencies.probe(fleet, &channel, &server).await;
    }
    let (began, cpu) = (Instant::now(), server.cpu_seconds());
    while began.elapsed() < STEADY {
        latencies.probe(fleet, &channel, &server).await;
    }
    let cores = (server.cpu_seconds() - cpu) / began.elapsed().as_secs_f64();
    assert!(!background.is_finished(), "an agent failed");
    background.abort();
    let per_node = 1e3 * cores / fleet.nodes as f64;
    println!(
        "  {cores:.2} cores ({per_node:.3} per 1,000 nodes), peak {:.0} MiB",
        server.peak_mib()
    );
    latencies.print();
}

async fn ingest(channel: Channel, samples: Vec<Sample>) {
    let request = IngestRequest {
        samples,
        previous_end: None,
    };
    let reply = IngestServiceClient::new(channel)
        .ingest(request)
        .await
        .unwrap();
    assert_eq!(reply.get_ref().rejections, []);
}

/// Scores, and says whether the first candidate had fresh data.
async fn is_priced(channel: &Channel, request: ScoreRequest) -> bool {
    let reply = PlacementServiceClient::new(channel.clone())
        .score(request)
        .await;
    !reply.unwrap().get_ref().scores[0].source.is_empty()
}

async fn report(fleet: Fleet, node: usize, channel: Channel) {
    sleep(INTERVAL.mul_f64((node + 1) as f64 / fleet.nodes as f64)).await;
    let mut ticks = tokio::time::interval(INTERVAL);
    loop {
        ticks.tick().await;
        ingest(
            channel.clone(),
            vec![fleet.sample(node, jiff::Timestamp::now(), INTERVAL)],
        )
        .await;
    }
}

async fn scrape(url: String) {
    loop {
        sleep(SCRAPE).await;
        let mut response = process::get(&format!("{url}/metrics")).await.unwrap();
        while response.chunk().await.unwrap().is_some() {}
    }
}

/// By the number of candidates, where none stands for an empty health check on the same
/// connection, and by whether a model was being trained.
#[derive(Default)]
struct Latencies {
    calls: usize,
    times: std::collections::BTreeMap<(usize, bool), Vec<Duration>>,
}

impl Latencies {
    async fn probe(&mut self, fleet: Fleet, channel: &Channel, server: &Server) {
        sleep(BETWEEN_CALLS).await;
        self.calls += 1;
        let candidates = [0, fleet.nodes.min(500), fleet.nodes][self.calls % 3];
        let (request, training) = (fleet.request(self.calls, candidates), server.is_training());
        let began = Instant::now();
        if candidates == 0 {
            let mut health = HealthClient::new(channel.clone());
            health.check(HealthCheckRequest::default()).await.unwrap();
        } else {
            assert!(is_priced(channel, request).await);
        }
        self.times
            .entry((candidates, training))
            .or_default()
            .push(began.elapsed());
    }

    fn print(self) {
        for ((candidates, training), mut times) in self.times {
            times.sort();
            let ms = |share: f64| times[(times.len() as f64 * share) as usize].as_secs_f64() * 1e3;
            let call = match candidates {
                0 => "health check".to_owned(),
                _ => format!("Score of {candidates}"),
            };
            let state = if training { "training" } else { "steady" };
            println!(
                "  {call:<14} {state:<9} p50 {:.2} ms, p99 {:.2} ms ({} calls)",
                ms(0.5),
                ms(0.99),
                times.len()
            );
        }
    }
}
