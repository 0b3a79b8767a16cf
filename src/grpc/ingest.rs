//! Sample ingestion.

use tonic::Status;

use super::Service;
use crate::api::{timestamp, v1, wire_time};
use crate::auth::Caller;
use crate::cluster::Sample;
use crate::telemetry::now;

/// A week of one node's five-minute samples, many times over.
const MAX_SAMPLES: usize = 100_000;

impl Service {
    pub(super) fn ingest(
        &self,
        caller: &Caller,
        request: v1::IngestRequest,
    ) -> Result<v1::IngestResponse, Status> {
        if request.samples.len() > MAX_SAMPLES {
            let message = format!("samples number more than {MAX_SAMPLES}");
            return Err(Status::invalid_argument(message));
        }
        for sample in &request.samples {
            caller.allow_node(&sample.node)?;
        }
        let mut response = v1::IngestResponse::default();
        if let Some((previous, first)) = request.previous_end.zip(request.samples.first()) {
            let held = self.engine.last_sample(&first.node).unwrap_or_default();
            if held < timestamp(previous) {
                response.resend_after = Some(wire_time(held));
                return Ok(response);
            }
        }
        for (index, sample) in (0..).zip(request.samples) {
            match Sample::try_from(sample).and_then(|sample| self.engine.ingest(sample, now())) {
                Ok(()) => response.accepted += 1,
                Err(error) => response.rejections.push(v1::Rejection {
                    index,
                    reason: error.to_string(),
                }),
            }
        }
        Ok(response)
    }
}
