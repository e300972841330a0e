//! Counting every request for the metrics, watches included.

use crate::telemetry::metrics::METRICS;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use kube::client::Body;
use std::task::{Context, Poll};

pub(super) struct Counted<S>(pub S);

impl<S, B> tower::Service<Request<Body>> for Counted<S>
where
    S: tower::Service<Request<Body>, Response = Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let method = request.method().clone();
        let count = move |answer: &Result<S::Response, S::Error>| {
            let status = answer.as_ref().ok().map(Response::status);
            METRICS
                .api_requests
                .with_label_values(&[method.as_str(), status.as_ref().map_or("error", |status| status.as_str())])
                .inc();
        };
        self.0.call(request).inspect(count).boxed()
    }
}
