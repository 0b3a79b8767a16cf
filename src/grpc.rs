//! The API, as gRPC and as JSON on one router. Both check the caller's role and ask one [`Service`].

mod fleet;
mod ingest;
mod json;
mod placement;
mod transport;

use std::sync::Arc;

use axum::Router;
use tokio::sync::{Semaphore, watch};
use tonic::Status;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use crate::api::v1;
use crate::api::v1::fleet_service_server::FleetServiceServer;
use crate::api::v1::ingest_service_server::IngestServiceServer;
use crate::api::v1::placement_service_server::PlacementServiceServer;
use crate::engine::Engine;

/// How many calls bring samples in at a time. They take turns at one lock, so more would only be
/// more threads, and with one, a long history would hold up every agent.
const INGESTING: usize = 2;

#[derive(Clone)]
pub struct Service {
    engine: Arc<Engine>,
    pub leader: watch::Receiver<bool>,
    /// Whether the fleet is the demo's.
    generated: bool,
    ingesting: Arc<Semaphore>,
}

impl Service {
    pub fn new(engine: Arc<Engine>, leader: watch::Receiver<bool>, generated: bool) -> Self {
        Self {
            engine,
            leader,
            generated,
            ingesting: Arc::new(Semaphore::new(INGESTING)),
        }
    }

    /// Runs what may wait for the fleet's lock away from the threads that answer Score.
    async fn aside<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let service = self.clone();
        let done = tokio::task::spawn_blocking(move || call(&service)).await;
        done.map_err(|_| Status::internal("the call failed; see the server's log"))?
    }
}

/// The server as a whole counts as healthy once it is `ready`.
pub async fn routes(
    service: Service,
    mut ready: watch::Receiver<bool>,
) -> Result<Router, tonic_reflection::server::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter
        .set_serving::<PlacementServiceServer<Service>>()
        .await;
    reporter.set_serving::<IngestServiceServer<Service>>().await;
    reporter.set_serving::<FleetServiceServer<Service>>().await;
    if !*ready.borrow() {
        (reporter.set_service_status("", ServingStatus::NotServing)).await;
        tokio::spawn(async move {
            if ready.wait_for(|ready| *ready).await.is_ok() {
                (reporter.set_service_status("", ServingStatus::Serving)).await;
            }
        });
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    // The listener bounds the size of a request.
    let ingest = IngestServiceServer::new(service.clone()).max_decoding_message_size(usize::MAX);
    let grpc = Routes::from(Router::new())
        .add_service(PlacementServiceServer::new(service.clone()))
        .add_service(ingest)
        .add_service(FleetServiceServer::new(service.clone()))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(grpc.into_axum_router().merge(json::routes(service)))
}
