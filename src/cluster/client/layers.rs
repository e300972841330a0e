//! The tower layers between a caller and kube's client. `Client::service` stacks them.

use super::{error::Error, fence::Fence};
use crate::telemetry::metrics::METRICS;
use http::{HeaderValue, Method, Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};
use tokio::sync::Semaphore;
use tower::{Layer, Service, ServiceExt, layer::layer_fn, service_fn};

/// As kube expects, a status of failure is a response. It carries its `Error` as an extension.
pub type Reply = Result<Response<Body>, Error>;
pub type Warnings = Arc<Mutex<BTreeSet<String>>>;

/// The layers below one. They are not boxed, so a stack is only a few pointers, and is made for each request.
pub trait Inner: Service<Request<Body>, Response = Response<Body>, Error = Error> + Clone {}
impl<S: Service<Request<Body>, Response = Response<Body>, Error = Error> + Clone> Inner for S {}

/// Marks a request whose answer is passed on as it comes.
#[derive(Clone, Copy, PartialEq)]
pub enum Streamed {
    Read,
    Watch,
}

impl Streamed {
    /// `Api` names its verb in an extension.
    pub fn of(request: &Request<Body>) -> Option<Self> {
        let is_watch = request.extensions().get::<&str>().is_some_and(|verb| verb.starts_with("watch"));
        is_watch.then_some(Self::Watch).or(request.extensions().get().copied())
    }
}

/// Makes a layer of a function and its state.
pub fn from_fn<S: Clone, I: Inner, F: Future<Output = Reply>>(
    state: S,
    handle: fn(S, Request<Body>, I) -> F,
) -> impl Layer<I, Service = impl Inner<Future = F>> {
    layer_fn(move |inner: I| {
        let state = state.clone();
        service_fn(move |request| handle(state.clone(), request, inner.clone()))
    })
}

pub async fn impersonate(user: Option<Arc<str>>, mut request: Request<Body>, inner: impl Inner) -> Reply {
    if let Some(user) = user {
        request.headers_mut().insert("impersonate-user", HeaderValue::from_str(&user).map_err(Error::invalid)?);
    }
    inner.oneshot(request).await
}

/// Collects the warnings that patches give.
pub async fn note_warnings(warnings: Option<Warnings>, request: Request<Body>, inner: impl Inner) -> Reply {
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

pub async fn take_slot(slots: Option<Arc<Semaphore>>, request: Request<Body>, inner: impl Inner) -> Reply {
    let _slot = futures::future::OptionFuture::from(slots.map(Semaphore::acquire_owned)).await;
    inner.oneshot(request).await
}

pub async fn fence(fence: Arc<Fence>, request: Request<Body>, inner: impl Inner) -> Reply {
    let _pass = if request.method() == Method::GET { None } else { Some(fence.pass().await?) };
    inner.oneshot(request).await
}
