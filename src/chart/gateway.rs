//! The API server as `helm` sees it: on loopback, read-only, and with the rights of the installation's account.
//!
//! Its discovery also has the chart's own CRDs, since a real `helm install` creates those before it renders.

use super::{answers::Answers, archive::OwnCrd, values::mask::Mask};
use crate::{
    api::Reason,
    cluster::{AGGREGATED_DISCOVERY, Detail, Error, Path},
    manifest::{
        HelmMarks, Json, MAX_BYTES, ObjectId, Resource,
        rendered::{hook, made_up::decoded},
        text::json_text,
    },
    problem::{Problem, Result},
    program::no_folder,
};
use axum::{
    Router,
    body::{Body, Bytes},
    extract::{self, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const JSON: &str = "application/json";

/// It closes when this is dropped.
pub struct Gateway {
    shared: Arc<GatewayState>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// How `lookup` sees Secrets and ConfigMaps.
#[derive(Clone, Default)]
pub enum Lens {
    #[default]
    Clear,
    /// It does not find these.
    Blind(BTreeSet<ObjectId>),
    Masked(Mask),
}

/// The Secrets and ConfigMaps that `lookup` has found.
#[derive(Default)]
pub struct Sightings {
    pub objects: BTreeSet<ObjectId>,
    /// The values of the Secrets that it asked for by name.
    pub secrets: Vec<String>,
}

struct GatewayState {
    lens: Lens,
    sightings: Mutex<Sightings>,
    answers: Arc<Answers>,
    owner_label: String,
    release: HelmMarks,
    own_crds: Vec<OwnCrd>,
    /// Why the last read that failed did.
    trouble: Mutex<Option<Reason>>,
}

impl Gateway {
    /// Writes the `kubeconfig` that leads to it.
    pub async fn open(
        answers: Arc<Answers>,
        owner_label: String,
        release: HelmMarks,
        own_crds: Vec<OwnCrd>,
        lens: Lens,
        kubeconfig: &std::path::Path,
    ) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| {
            Problem::new(Reason::ApplyFailed, format!("cannot listen on loopback for helm: {error}"))
        };
        // Other processes can reach loopback too, so the address has a part that they cannot guess.
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(|error| failed(&error))?;
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(|error| failed(&error))?;
        let (key, socket) = (hex::encode(key), listener.local_addr().map_err(|error| failed(&error))?);
        let shared = Arc::new(GatewayState {
            lens,
            sightings: Mutex::default(),
            answers,
            owner_label,
            release,
            own_crds,
            trouble: Mutex::default(),
        });
        let routes = Router::new().route(&format!("/{key}/{{*path}}"), get(serve)).with_state(shared.clone());
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "target", "cluster": {"server": format!("http://{socket}/{key}")}}],
            "contexts": [{"name": "target", "context": {"cluster": "target"}}],
            "current-context": "target",
        });
        std::fs::write(kubeconfig, config.to_string()).map_err(no_folder)?;
        Ok(Self { shared, _server: server })
    }

    pub fn sightings(&self) -> Sightings {
        std::mem::take(&mut self.shared.sightings.lock())
    }

    pub fn trouble(&self) -> Option<Reason> {
        *self.shared.trouble.lock()
    }
}

/// What `helm` may ask for. No subresource, query or watch is among it.
enum AllowedRead<'q> {
    Version,
    Groups(&'static str),
    Kinds {
        group: &'q str,
        version: &'q str,
    },
    List(Path),
    /// One object, with its kind if it is a Secret or a ConfigMap.
    Object(Path, Option<&'static str>),
    /// The Secrets or the ConfigMaps.
    Keyed(Path, &'static str),
}

fn understand(path: &str) -> Option<AllowedRead<'_>> {
    let segments: Vec<&str> = path.split('/').collect();
    let (group, version, rest) = match segments[..] {
        _ if segments.iter().any(|segment| ["", ".", ".."].contains(segment)) => return None,
        ["version"] => return Some(AllowedRead::Version),
        ["api"] => return Some(AllowedRead::Groups("/api")),
        ["apis"] => return Some(AllowedRead::Groups("/apis")),
        ["api", version, ref rest @ ..] => ("", version, rest),
        ["apis", group, version, ref rest @ ..] => (group, version, rest),
        _ => return None,
    };
    let (namespace, plural, name) = match *rest {
        [] => return Some(AllowedRead::Kinds { group, version }),
        ["watch" | "proxy", ..] => return None,
        [plural] => ("", plural, None),
        [plural, name] => ("", plural, Some(name)),
        ["namespaces", namespace, plural] => (namespace, plural, None),
        ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
        _ => return None,
    };
    let collection = Path::within(&Resource::new(group, version, plural), namespace);
    let keyed = match (group, plural) {
        ("", "secrets") => Some("Secret"),
        ("", "configmaps") => Some("ConfigMap"),
        _ => None,
    };
    Some(match (name, keyed) {
        (Some(name), keyed) => AllowedRead::Object(collection.then(name), keyed),
        (None, Some(kind)) => AllowedRead::Keyed(collection, kind),
        (None, None) => AllowedRead::List(collection),
    })
}

async fn serve(State(shared): State<Arc<GatewayState>>, extract::Path(path): extract::Path<String>) -> Response {
    let Some(question) = understand(&path) else { return StatusCode::NOT_FOUND.into_response() };
    let response = shared.answer(question).await.unwrap_or_else(|error| {
        let Problem { reason, message } = error.into();
        *shared.trouble.lock() = Some(reason);
        let status =
            json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 502, "message": message});
        (StatusCode::BAD_GATEWAY, [(CONTENT_TYPE, JSON)], status.to_string()).into_response()
    });
    match response.status().as_u16() {
        401 | 403 => *shared.trouble.lock() = Some(Reason::Forbidden),
        429 | 500.. => drop(shared.trouble.lock().get_or_insert(Reason::ApplyFailed)),
        _ => {}
    }
    response
}

impl GatewayState {
    async fn answer(&self, question: AllowedRead<'_>) -> Result<Response, Error> {
        let (answers, client) = (&self.answers, &self.answers.client);
        let parsed = |text: Bytes| json_text::parse_answer(&text).unwrap_or_default();
        if matches!(question, AllowedRead::Keyed(..) | AllowedRead::List(_)) {
            answers.note_particular();
        }
        Ok(match question {
            AllowedRead::Version => {
                ([(CONTENT_TYPE, JSON)], answers.document(Path::fixed("/version")).await?.unwrap_or_default())
                    .into_response()
            }
            AllowedRead::Groups(root) => {
                let mut text = answers.document(Path::fixed(root)).await?.unwrap_or_default();
                if root == "/apis" && !self.own_crds.is_empty() {
                    let mut groups = parsed(text);
                    self.own_crds.iter().for_each(|crd| add_to_groups(&mut groups, crd));
                    text = groups.to_string().into();
                }
                ([(CONTENT_TYPE, AGGREGATED_DISCOVERY)], text).into_response()
            }
            AllowedRead::Kinds { group, version } => {
                let mut kinds = answers.document(Path::api(group, version)).await?.map(parsed);
                let is_here = |crd: &&OwnCrd| crd.group == group && crd.versions.iter().any(|own| own == version);
                for crd in self.own_crds.iter().filter(is_here) {
                    let empty = || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{group}/{version}")});
                    let kind = json!({"name": crd.plural, "kind": crd.kind, "namespaced": crd.namespaced, "verbs": ["get", "list"]});
                    item(kinds.get_or_insert_with(empty), "resources", "/name", kind);
                }
                kinds.map_or(StatusCode::NOT_FOUND.into_response(), |kinds| {
                    ([(CONTENT_TYPE, JSON)], kinds.to_string()).into_response()
                })
            }
            AllowedRead::Object(path, kind) => {
                let found = client.get(&path, Detail::Full).await.inspect_err(|_| answers.note_particular())?;
                if found.is_some() {
                    answers.note_particular()
                } else {
                    answers.note_missing(path)
                }
                let values = found.iter().filter(|_| kind == Some("Secret")).flat_map(|secret| secret["data"].fields());
                self.sightings.lock().secrets.extend(values.filter_map(|(_, value)| decoded(value.text())));
                let missing = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
                let (status, body) = found
                    .and_then(|found| self.look_at(kind, found))
                    .map_or((StatusCode::NOT_FOUND, missing), |found| (StatusCode::OK, found));
                (status, [(CONTENT_TYPE, JSON)], body.to_string()).into_response()
            }
            AllowedRead::Keyed(path, kind) => {
                let (mut pages, mut items) = (client.pages(path, Detail::Full), Vec::new());
                while let Some(page) = pages.next().await? {
                    items.extend(page.into_iter().filter_map(|item| Some(self.look_at(Some(kind), item)?.to_string())));
                    if items.iter().map(String::len).sum::<usize>() > MAX_BYTES {
                        return Ok(StatusCode::PAYLOAD_TOO_LARGE.into_response());
                    }
                }
                let list = format!(
                    r#"{{"apiVersion":"v1","kind":"{kind}List","metadata":{{}},"items":[{}]}}"#,
                    items.join(",")
                );
                ([(CONTENT_TYPE, JSON)], list).into_response()
            }
            // A list can be large, so it is passed on as it comes and counts against helm's memory alone.
            AllowedRead::List(path) => {
                let (head, body) = client.stream(&path).await?.into_parts();
                (head.status, [(CONTENT_TYPE, JSON)], Body::new(body)).into_response()
            }
        })
    }

    fn look_at(&self, keyed: Option<&str>, mut object: Value) -> Option<Value> {
        // A chart may drop an object that it does not find marked, and one from an earlier revision may have no marks yet.
        let is_own = object["metadata"]["labels"].get(&self.owner_label).is_some();
        if is_own && hook::annotation(&object).is_none() && HelmMarks::on(&object).is_none() {
            self.release.put_on(&mut object);
        }
        let Some(kind) = keyed else { return Some(object) };
        let id = ObjectId { group: Default::default(), kind: kind.into(), ..ObjectId::of(&object) };
        match &self.lens {
            Lens::Blind(hidden) if hidden.contains(&id) => return None,
            Lens::Masked(mask) if kind == "Secret" => mask.secret(&mut object),
            _ => {}
        }
        self.sightings.lock().objects.insert(id);
        Some(object)
    }
}

fn add_to_groups(groups: &mut Value, crd: &OwnCrd) {
    let group = item(groups, "items", "/metadata/name", json!({"metadata": {"name": crd.group}}));
    for version in &crd.versions {
        let kind = json!({
            "resource": crd.plural,
            "responseKind": {"group": crd.group, "version": version, "kind": crd.kind},
            "scope": if crd.namespaced { "Namespaced" } else { "Cluster" },
            "verbs": ["get", "list"],
        });
        item(item(group, "versions", "/version", json!({"version": version})), "resources", "/resource", kind);
    }
}

/// The item of a list that has the same `key` as `new`, which is added if there is none.
fn item<'v>(holder: &'v mut Value, list: &str, key: &str, new: Value) -> &'v mut Value {
    let mut items = holder.items_mut(&format!("/{list}")).iter_mut().map(Value::take).collect::<Vec<_>>();
    let index = items.iter().position(|item| item.pointer(key) == new.pointer(key)).unwrap_or(items.len());
    if index == items.len() {
        items.push(new);
    }
    holder.put(&[list], items);
    &mut holder[list][index]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_can_read_objects_and_nothing_else() {
        for path in ["api/v1/namespaces/a/secrets/b", "api/v1/namespaces/a", "apis/apps/v1/deployments"] {
            let Some(AllowedRead::List(read) | AllowedRead::Object(read, _)) = understand(path) else {
                panic!("{path}")
            };
            assert_eq!(read.to_string(), format!("/{path}"));
        }
        assert!(matches!(understand("version"), Some(AllowedRead::Version)));
        for path in [
            "api/v1/namespaces/a/pods/b/log",
            "api/v1/namespaces/a/services/b/proxy/admin",
            "api/v1/nodes/a/proxy",
            "api/v1/watch/secrets",
            "apis/../logs/a",
            "logs",
            "openapi/v3",
        ] {
            assert!(understand(path).is_none(), "{path}");
        }
    }
}
