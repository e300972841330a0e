//! A proxy between Windlass and its API server, which misbehaves on request.

use super::*;
use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, StatusCode, Uri, header::HeaderMap},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use parking_lot::Mutex;
use std::{collections::HashSet, sync::Arc};
use tokio::sync::{Notify, RwLock};

#[derive(Default)]
pub struct Mischief {
    /// After this many more writes have gone through, nothing is answered or forwarded.
    pub writes_left: Option<usize>,
    /// Says which paths do not count among those writes.
    pub uncounted: Option<fn(&str) -> bool>,
    /// If set, the path and body of each write that has counted. The same write does not count again.
    pub counted: Option<HashSet<(String, Bytes)>>,
    /// Fails requests at random.
    pub dice: Option<fastrand::Rng>,
    pub faults: usize,
    /// Requests whose path has this get no answer.
    pub black_hole: Option<&'static str>,
    /// The path of the last write that came in.
    pub last_write: String,
    /// The next write whose path has this is told to come back in so many seconds.
    pub throttle: Option<(&'static str, u64)>,
}

pub struct Proxy {
    pub mischief: Arc<Mutex<Mischief>>,
    /// Writes wait while a test holds this for writing.
    pub writes: Arc<RwLock<()>>,
    pub traps: Arc<Traps>,
    pub retired: Arc<Mutex<Option<Retired>>>,
    silencer: Arc<Notify>,
    _server: Server,
}

impl Proxy {
    /// Writes the lab's kubeconfig `proxied`, which leads through the proxy.
    pub fn start(lab: &Lab) -> Self {
        let mut kubeconfig: Value =
            serde_json::from_slice(&std::fs::read(lab.folder.path().join("kubeconfig")).unwrap()).unwrap();
        let mischief = Arc::new(Mutex::new(Mischief::default()));
        let authority = reqwest::Certificate::from_pem_bundle(&unbase64(
            &kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"],
        ));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only(authority.unwrap()).build().unwrap();
        let writes = Arc::new(RwLock::new(()));
        let (upstream, shared, gate) = (lab.plane.server().to_owned(), mischief.clone(), writes.clone());
        let traps = Arc::new(Traps::default());
        let retired = Arc::new(Mutex::new(None::<Retired>));
        let (set, retirement) = (traps.clone(), retired.clone());
        let silencer = Arc::new(Notify::new());
        let silence = silencer.clone();
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let is_write = method != Method::GET && !uri.to_string().contains("dryRun");
            let (frozen, last, roll) = shared.lock().consider(&uri, &body, is_write);
            if frozen {
                return std::future::pending().await;
            }
            if is_write {
                drop(gate.read().await);
            }
            if let Some(refusal) = set.spring(uri.path(), is_write).await {
                return refusal;
            }
            let throttle = shared.lock().throttle.take_if(|(part, _)| is_write && uri.path().contains(*part));
            if let Some((_, seconds)) = throttle {
                let refusal = failure(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "injected");
                return ([("retry-after", seconds.to_string())], refusal).into_response();
            }
            let is_watch = uri.query().is_some_and(|query| query.contains("watch=true"));
            let silenced = silence.clone().notified_owned();
            let retired = *retirement.lock();
            if let Some(retired) = retired.filter(|retired| retired.concerns(uri.path())) {
                return retired.answer(&http, &upstream, &uri, headers).await;
            }
            if let Some(code) = [429, 500, 409].get(roll).filter(|code| is_write || **code != 409) {
                return (
                    StatusCode::from_u16(*code).unwrap(),
                    json!({"kind": "Status", "code": code, "message": "injected"}).to_string(),
                )
                    .into_response();
            }
            // On its own task, so that a write goes through, and counts, even if its sender is killed.
            let delivery = tokio::spawn(async move {
                let answer = forward(&http, &upstream, method, &uri, headers, body).await;
                shared.lock().faults += usize::from(last);
                answer
            });
            let answer = delivery.await.unwrap();
            if last {
                return std::future::pending().await;
            }
            let (head, body) = answer.into_parts();
            match roll {
                // The request has gone through, and its reply breaks off.
                3 => Response::from_parts(
                    head,
                    Body::from_stream(futures::stream::once(async { Err::<Bytes, _>("cut") })),
                ),
                // A watch ends after a few events.
                4..16 => Response::from_parts(
                    head,
                    Body::from_stream(body.into_data_stream().take(if is_write { usize::MAX } else { roll })),
                ),
                _ if is_watch => Response::from_parts(head, until_silenced(body, silenced)),
                _ => Response::from_parts(head, body),
            }
        };
        let server = Server::start(Router::new().fallback(handler), Some(&IDENTITY));
        kubeconfig["clusters"][0]["cluster"] =
            json!({"server": format!("https://{}", server.address), "certificate-authority-data": base64(&IDENTITY.0)});
        lab.write("proxied", kubeconfig.to_string());
        Self { mischief, writes, traps, retired, silencer, _server: server }
    }

    /// The watches that are open now stay open for ever, and deliver nothing more.
    pub fn silence_watches(&self) {
        self.silencer.notify_waiters();
    }
}

fn until_silenced(body: Body, silenced: impl Future<Output = ()> + Send + 'static) -> Body {
    let chunks =
        futures::stream::unfold((body.into_data_stream(), Box::pin(silenced)), |(mut chunks, mut silenced)| async {
            let chunk = tokio::select! {
                biased;
                () = &mut silenced => std::future::pending().await,
                chunk = chunks.next() => chunk?,
            };
            Some((chunk, (chunks, silenced)))
        });
    Body::from_stream(chunks)
}

impl Mischief {
    /// Whether the request hangs, whether it is the last write, and the roll of the dice for it.
    fn consider(&mut self, uri: &Uri, body: &Bytes, is_write: bool) -> (bool, bool, usize) {
        let frozen = self.writes_left == Some(0) || self.black_hole.is_some_and(|part| uri.path().contains(part));
        if is_write {
            self.last_write = uri.path().into();
        }
        let counts = is_write
            && !frozen
            && !self.uncounted.is_some_and(|uncounted| uncounted(uri.path()))
            && self.counted.as_mut().is_none_or(|counted| counted.insert((uri.path().into(), body.clone())));
        let last = counts && self.writes_left == Some(1);
        self.writes_left.iter_mut().filter(|_| counts).for_each(|left| *left -= 1);
        let roll = self.dice.as_mut().map_or(usize::MAX, |dice| dice.usize(0..40));
        self.faults += usize::from(roll < 4);
        (frozen, last, roll)
    }
}

/// A version of a built-in API that the proxy hides, as if a cluster upgrade had removed it.
#[derive(Clone, Copy)]
pub struct Retired {
    pub group: &'static str,
    pub version: &'static str,
}

impl Retired {
    fn is_listed_at(self, path: &str) -> bool {
        let path = path.trim_end_matches('/');
        path == "/apis" || path.strip_prefix("/apis/") == Some(self.group)
    }

    fn concerns(self, path: &str) -> bool {
        self.is_listed_at(path) || path.split('/').skip(1).take(3).eq(["apis", self.group, self.version])
    }

    async fn answer(self, http: &reqwest::Client, upstream: &str, uri: &Uri, mut headers: HeaderMap) -> Response {
        if !self.is_listed_at(uri.path()) {
            return failure(StatusCode::NOT_FOUND, "NotFound", "the server could not find the requested resource");
        }
        headers.remove("accept-encoding");
        let (mut head, body) = forward(http, upstream, Method::GET, uri, headers, Bytes::new()).await.into_parts();
        let mut listing = serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap()).unwrap();
        self.unlist(&mut listing);
        head.headers.remove("content-length");
        Response::from_parts(head, listing.to_string().into())
    }

    /// Takes the version out of one group's document, or out of a list of groups in the plain or the aggregated form.
    fn unlist(self, listing: &mut Value) {
        if listing["name"] == self.group || listing["metadata"]["name"] == self.group {
            listing["versions"].as_array_mut().unwrap().retain(|listed| listed["version"] != self.version);
        }
        for key in ["groups", "items"] {
            for group in listing.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
                self.unlist(group);
            }
        }
    }
}

/// An error as the API server sends it.
pub(super) fn failure(code: StatusCode, reason: &str, message: &str) -> Response {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message, "details": {}});
    (code, [("content-type", "application/json")], status.to_string()).into_response()
}

pub async fn forward(
    http: &reqwest::Client,
    upstream: &str,
    method: Method,
    uri: &Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    headers.remove("host");
    let Ok(answer) = http.request(method, format!("{upstream}{uri}")).headers(headers).body(body).send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let mut headers = answer.headers().clone();
    headers.remove("transfer-encoding");
    (answer.status(), headers, Body::from_stream(answer.bytes_stream())).into_response()
}

/// A lab whose Windlass reaches the API server through the proxy.
pub fn proxied(id: &str) -> (Lab, Proxy) {
    let mut lab = Lab::stopped(Plane::main(), id);
    let proxy = Proxy::start(&lab);
    start_proxied(&mut lab);
    (lab, proxy)
}

/// Kills the process, if one runs, and starts another behind the proxy.
pub fn start_proxied(lab: &mut Lab) {
    lab.process = None;
    lab.process.insert(lab.spawn("proxied", &["--no-leader-election"])).await_log("started");
}
