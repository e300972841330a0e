//! Requests to one API server, through kube's client and the layers that `Client::service` puts on it.
//!
//! `Client::api` is for kinds that have a Rust type. The other methods carry users' objects, as JSON values.
//!
//! The layers are, from the outside in: impersonation, warnings, silence, retries, the installation's slots, the
//! cluster's slots and the fence. A cluster has 20 slots, of which an installation's passes may take 8 and its jobs
//! another 8. A watch cache's requests skip the layers, so that it never queues behind a rollout and learns of each
//! failure.

pub(super) mod coalescer;
mod connection;
pub(super) mod error;
pub(super) mod fence;
pub(super) mod identity;
pub mod kubeconfig;
mod layers;
mod pages;
pub(super) mod path;
mod retry;
mod silence;
mod transport;

pub use layers::Warnings;
pub use pages::Pages;
pub use retry::retry_after;

use super::{Error, ErrorKind, Fence, Path};
use crate::{
    api::{Account, names},
    manifest::{
        Json, Resource,
        text::{json_text, limits::MAX_STORED_DEPTH},
    },
};
use futures::FutureExt;
use http::{HeaderValue, Method, Request, Response, header::ACCEPT_ENCODING};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{
    Api,
    api::{DeleteParams, Preconditions},
    client::Body,
};
use layers::{Reply, Streamed, from_fn};
use serde_json::{Value, json};
use silence::{Hearing, OnTrouble};
use std::sync::{Arc, OnceLock};
use tokio::sync::Semaphore;
use tower::{ServiceBuilder, ServiceExt, service_fn, util::BoxService};
use transport::Transport;

/// More requests in flight add latency and next to no throughput. One installation takes at most 16 of these.
const IN_FLIGHT: usize = 20;

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// How much of an object to ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Full,
    Metadata,
}

#[derive(Clone)]
pub struct Client {
    transport: Arc<Transport>,
    fence: Arc<Fence>,
    slots: Arc<Semaphore>,
    /// Only a member has one.
    hearing: Option<Arc<Hearing>>,
    /// The user to impersonate.
    user: Option<Arc<str>>,
    warnings: Option<Warnings>,
    /// The share of the slots that this client may take.
    share: Option<Arc<Semaphore>>,
    dry_run: bool,
    manager: Arc<str>,
    /// Made at its first use, since each has a task.
    kube: Arc<OnceLock<kube::Client>>,
}

type JsonReply = Result<Value, Error>;

impl Client {
    /// Only a member has `on_trouble`. It is called when a request gets no answer or its credentials are refused.
    pub fn new(config: kube::Config, fence: Arc<Fence>, on_trouble: Option<OnTrouble>) -> Result<Self, Error> {
        let transport = Arc::new(Transport::open(config, on_trouble.is_some())?);
        let (slots, kube) = (Arc::new(Semaphore::new(IN_FLIGHT)), Arc::default());
        Ok(Self {
            hearing: on_trouble.map(|on_trouble| Hearing::new(transport.clone(), on_trouble)),
            transport,
            fence,
            slots,
            user: None,
            warnings: None,
            share: None,
            dry_run: false,
            manager: names::FIELD_MANAGER.into(),
            kube,
        })
    }

    /// The fence comes last, so that no wait lies between its check and the write.
    fn service(&self) -> BoxService<Request<Body>, Response<Body>, Error> {
        let transport = self.transport.clone();
        let stack = ServiceBuilder::new()
            .layer(from_fn(self.user.clone(), layers::impersonate))
            .layer(from_fn(self.warnings.clone().filter(|_| !self.dry_run), layers::note_warnings))
            .layer(from_fn(self.hearing.clone(), silence::give_way))
            .layer(from_fn(self.dry_run, retry::retry))
            .layer(from_fn(self.share.clone(), layers::take_slot))
            .layer(from_fn(Some(self.slots.clone()), layers::take_slot))
            .layer(from_fn(self.fence.clone(), layers::fence))
            .service(service_fn(move |request| transport.clone().send(request).boxed()));
        BoxService::new(stack)
    }

    pub fn kube(&self) -> kube::Client {
        assert!(!self.dry_run, "kube takes a dry run as a parameter of each request");
        self.kube.get_or_init(|| kube::Client::new(self.service(), "default")).clone()
    }

    /// Of all namespaces, until it is constrained to one.
    pub fn api<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.kube())
    }

    fn acting_as(&self, Account { namespace, name }: &Account) -> Self {
        let user = format!("system:serviceaccount:{namespace}:{name}");
        Self { user: Some(user.into()), kube: Arc::default(), ..self.clone() }
    }

    /// Collects the warnings that applies give.
    pub fn noting(&self, warnings: Warnings) -> Self {
        Self { warnings: Some(warnings), kube: Arc::default(), ..self.clone() }
    }

    fn limited(&self, share: Arc<Semaphore>) -> Self {
        Self { share: Some(share), kube: Arc::default(), ..self.clone() }
    }

    /// Writes under another field manager.
    pub fn managing_as(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// Has a member probed if the server, rather than the one request, is failing.
    pub(super) fn report_if_trouble(&self, error: &Error) {
        if let Some(hearing) = &self.hearing
            && (error.is_unreachable() || error.kind() == ErrorKind::Unauthorized)
        {
            (hearing.on_trouble)();
        }
    }

    /// For a member's client and all its clones.
    pub fn use_token(&self, token: Option<&secrecy::SecretString>) -> Result<(), Error> {
        self.transport.use_token(token)
    }

    pub fn is_of_member(&self) -> bool {
        self.hearing.is_some()
    }

    /// Whether it is a member's, which has left a request and then a probe without an answer.
    pub fn is_silent(&self) -> bool {
        self.hearing.as_ref().is_some_and(|hearing| hearing.is_silent())
    }

    /// Finds out in the background whether the member is silent.
    pub fn sound(&self) {
        self.hearing.iter().for_each(|hearing| hearing.ask_if(|_| true));
    }

    /// Fails every request to the member, so that none keeps status from saying that it is unreachable.
    pub fn give_up(&self) {
        self.hearing.iter().for_each(|hearing| hearing.give_up());
    }

    /// Such as `v1.34.3`. The request passes no layer, so it tells whether the server answers and nothing else.
    pub async fn probe(&self) -> Result<String, Error> {
        let body = successful(self.transport.clone().ask_version().await?)?.into_body().collect_bytes().await?;
        Ok(json_text::parse_answer(&body).map_err(|error| self.not_json(error))?["gitVersion"].text().into())
    }

    fn not_json(&self, error: serde_json::Error) -> Error {
        self.unreachable(format!("its answer is not JSON: {error}"))
    }

    pub(super) fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        self.transport.unreachable(why)
    }

    /// `None` for any 404. Use `read` where an API version may have been removed.
    pub async fn get(&self, path: &Path, detail: Detail) -> Result<Option<Value>, Error> {
        unless_missing(self.read(path, detail).await)
    }

    pub async fn read(&self, path: &Path, detail: Detail) -> JsonReply {
        self.send(read(path, accept(detail))?).await
    }

    /// All groups under `/api` or `/apis`, with their versions and kinds.
    pub async fn discover(&self, root: &str) -> JsonReply {
        self.send(read(root, AGGREGATED_DISCOVERY)?).await
    }

    /// The text of an answer in the form that `accept` names, or `None` for any 404.
    pub async fn get_text(&self, path: &Path, accept: &str) -> Result<Option<Vec<u8>>, Error> {
        unless_missing(self.send_for(read(path, accept)?, |body| Ok(body.into())).await)
    }

    /// The answer to a read, whatever its status, with its body unread.
    pub async fn stream(&self, path: &Path) -> Reply {
        let mut request = read(path, JSON)?;
        request.extensions_mut().insert(Streamed::Read);
        self.service().oneshot(request).await
    }

    /// One page of a watch's list. A watch passes no layer: it takes no slot, so that a busy cluster's caches stay
    /// current, and it must learn of each failure.
    pub(super) async fn page_for_watch(&self, path: &Path, detail: Detail) -> Reply {
        self.transport.clone().send(read(path, accept_list(detail))?).await.and_then(successful)
    }

    /// The events of a watch, one a line.
    pub(super) async fn open_watch(&self, path: &Path, detail: Detail) -> Reply {
        let mut request = read(path, accept(detail))?;
        request.extensions_mut().insert(Streamed::Watch);
        // Kubernetes 1.37 compresses each event on its own, and tower-http would only read the first.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.transport.clone().send(request).await.and_then(successful)
    }

    /// Lists page by page. A collection that cannot be listed is an error, never an empty list.
    pub fn pages(&self, path: Path, detail: Detail) -> Pages {
        Pages::new(self.clone(), path, detail)
    }

    /// The metadata of one page's objects, and of the list.
    pub(super) async fn list_page(&self, path: &Path) -> JsonReply {
        self.send(read(path, METADATA_LIST)?).await
    }

    pub async fn list(&self, path: Path, detail: Detail) -> Result<Vec<Value>, Error> {
        let (mut pages, mut items) = (self.pages(path, detail), Vec::new());
        while let Some(page) = pages.next().await? {
            items.extend(page);
        }
        Ok(items)
    }

    /// A forced server-side apply, which fails with 409 unless the object is at `version`, or with `None` is missing.
    pub async fn apply(&self, path: &Path, mut body: Value, version: Option<&str>, detail: Detail) -> JsonReply {
        // A version that no object has still lets an apply create one.
        body.put(&["metadata", "resourceVersion"], version.unwrap_or("1"));
        self.overwrite(path, body, detail).await
    }

    /// A forced server-side apply, whatever the object holds now.
    pub async fn overwrite(&self, path: &Path, body: Value, detail: Detail) -> JsonReply {
        // An apply refuses unknown fields at any level of validation. The default level would only parse the body a
        // second time, for duplicate keys, which a JSON value cannot have.
        let path = path.with("force", "true").with("fieldValidation", "Ignore");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", body, detail).await
    }

    /// As Helm applies: it fails with 409 if another manager holds a field that would change.
    pub async fn apply_unforced(&self, path: &Path, body: Value) -> JsonReply {
        self.write(Method::PATCH, path, "application/apply-patch+yaml", body, Detail::Full).await
    }

    pub async fn merge(&self, path: &Path, patch: Value, detail: Detail) -> JsonReply {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch, detail).await
    }

    pub async fn patch(&self, path: &Path, operations: Value, detail: Detail) -> JsonReply {
        self.write(Method::PATCH, path, "application/json-patch+json", operations, detail).await
    }

    pub async fn create(&self, collection: &Path, body: Value) -> JsonReply {
        self.write(Method::POST, collection, JSON, body, Detail::Full).await
    }

    /// Returns whether the object is gone, rather than waiting for finalizers.
    pub async fn delete(&self, path: &Path, options: DeleteParams) -> Result<bool, Error> {
        let options = json!(DeleteParams { dry_run: self.dry_run, ..options });
        let answer = unless_missing(self.send(request(Method::DELETE, path, JSON, JSON, Some(options))?).await)?;
        Ok(answer.is_none_or(|answer| answer["metadata"]["deletionTimestamp"].is_null()))
    }

    /// Whether this client's user may do `verb`. The resource may be one such as `services/proxy`.
    pub async fn may(&self, verb: &str, resource: &Resource, namespace: &str, name: &str) -> Result<bool, Error> {
        let Resource { group, plural, .. } = resource;
        let (plural, part) = plural.split_once('/').unwrap_or((plural, ""));
        let attributes = json!({"verb": verb, "group": group, "resource": plural, "subresource": part, "namespace": namespace, "name": name});
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let answer = self.create(&Path::all(&Resource::of::<SelfSubjectAccessReview>()), review).await?;
        Ok(answer["status"]["allowed"] == true)
    }

    async fn write(&self, method: Method, path: &Path, format: &str, body: Value, detail: Detail) -> JsonReply {
        if !json_text::is_whole(&body) {
            return Err(Error::invalid(format!("it is nested more than {MAX_STORED_DEPTH} levels deep, the limit")));
        }
        let path = path.with("fieldManager", &self.manager);
        let path = if self.dry_run { path.with("dryRun", "All") } else { path };
        self.send(request(method, path, accept(detail), format, Some(body))?).await
    }

    async fn send(&self, request: Request<Body>) -> JsonReply {
        self.send_for(request, json_text::parse_answer).await
    }

    async fn send_for<T>(&self, request: Request<Body>, parse: fn(&[u8]) -> serde_json::Result<T>) -> Result<T, Error> {
        let exchange = async {
            let body = successful(self.service().oneshot(request).await?)?.into_body().collect_bytes().await?;
            parse(&body).map_err(|error| self.not_json(error))
        };
        exchange.await.inspect_err(|error| self.report_if_trouble(error))
    }
}

fn read(uri: impl ToString, accept: &str) -> Result<Request<Body>, Error> {
    request(Method::GET, uri, accept, JSON, None)
}

/// Takes the body, so that it is freed before the request waits.
fn request(
    method: Method,
    uri: impl ToString,
    accept: &str,
    format: &str,
    body: Option<Value>,
) -> Result<Request<Body>, Error> {
    let head = Request::builder().method(method).uri(uri.to_string()).header("accept", accept);
    let body = body.map_or(Body::empty(), |body| body.to_string().into_bytes().into());
    head.header("content-type", format).body(body).map_err(Error::invalid)
}

fn successful(mut response: Response<Body>) -> Reply {
    response.extensions_mut().remove().map_or(Ok(response), Err)
}

/// Options that delete the object with this UID, and no namesake.
pub fn with_uid(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(uid.into()), resource_version: None })
}

fn accept(detail: Detail) -> &'static str {
    if detail == Detail::Full { JSON } else { METADATA }
}

fn accept_list(detail: Detail) -> &'static str {
    if detail == Detail::Full { JSON } else { METADATA_LIST }
}

pub fn unless_missing<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_missing() => Ok(None),
        answer => answer.map(Some),
    }
}
