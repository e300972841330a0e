//! The tower layers between a caller and kube's client. `Client::service` stacks them.

use super::{Error, Fence, Warnings};
use crate::telemetry::metrics::METRICS;
use http::{HeaderValue, Method, Request, Response};
use kube::client::Body;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tower::{Layer, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService};

/// The layers below this one.
pub type Inner = BoxCloneSyncService<Request<Body>, Response<Body>, Error>;
/// As kube expects, a status of failure is a response. It carries its `Error` as an extension.
pub type Reply = Result<Response<Body>, Error>;

/// Makes a layer of a function and its state.
pub fn from_fn<S, F>(state: S, handle: fn(S, Request<Body>, Inner) -> F) -> impl Layer<Inner, Service = Inner>
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Reply> + Send + 'static,
{
    layer_fn(move |inner: Inner| {
        let state = state.clone();
        Inner::new(service_fn(move |request| handle(state.clone(), request, inner.clone())))
    })
}

pub async fn impersonate(user: Option<Arc<str>>, mut request: Request<Body>, inner: Inner) -> Reply {
    if let Some(user) = user {
        request.headers_mut().insert("impersonate-user", HeaderValue::from_str(&user).map_err(Error::invalid)?);
    }
    inner.oneshot(request).await
}

/// Collects the warnings that patches give.
pub async fn note_warnings(warnings: Option<Warnings>, request: Request<Body>, inner: Inner) -> Reply {
    let warnings = warnings.filter(|_| request.method() == Method::PATCH);
    let response = inner.oneshot(request).await?;
    if let Some(warnings) = warnings {
        for header in response.headers().get_all("warning").iter().filter_map(|header| header.to_str().ok()) {
            METRICS.api_warnings.inc();
            warnings.lock().insert(header.trim_start_matches("299 - ").trim_matches('"').replace("\\\"", "\""));
        }
    }
    Ok(response)
}

pub async fn take_slot(slots: Option<Arc<Semaphore>>, request: Request<Body>, inner: Inner) -> Reply {
    let _slot = futures::future::OptionFuture::from(slots.map(Semaphore::acquire_owned)).await;
    inner.oneshot(request).await
}

pub async fn fence(fence: Arc<Fence>, request: Request<Body>, inner: Inner) -> Reply {
    let _pass = if request.method() == Method::GET { None } else { Some(fence.pass().await?) };
    inner.oneshot(request).await
}
