//! Serves a gRPC method as JSON: its message from the body or the query, its status as HTTP's.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Query, Request};
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

/// A request as the gRPC method takes it. A GET's message is its query, any other's its body,
/// whatever the content type says, since `curl -d` says the wrong one.
pub struct Call<T>(pub tonic::Request<T>);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Call<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let invalid = |message: String| failure(&Status::invalid_argument(message));
        let extensions = request.extensions().clone();
        let message = if request.method() == Method::GET {
            let query = Query::try_from_uri(request.uri());
            query.map_err(|error| invalid(error.body_text()))?.0
        } else {
            let body = Bytes::from_request(request, state).await;
            let parsed = Json::from_bytes(&body.map_err(IntoResponse::into_response)?);
            parsed.map_err(|error| invalid(error.body_text()))?.0
        };
        Ok(Self(tonic::Request::from_parts(
            MetadataMap::new(),
            extensions,
            message,
        )))
    }
}

pub fn reply<T: Serialize>(result: Result<tonic::Response<T>, Status>) -> Response {
    match result {
        Ok(response) => Json(response.into_inner()).into_response(),
        Err(status) => failure(&status),
    }
}

pub fn failure(status: &Status) -> Response {
    let code = match status.code() {
        Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let body = serde_json::json!({"code": status.code() as i32, "message": status.message()});
    (code, Json(body)).into_response()
}
