//! Why Windlass has some parts of its own: each test shows what kube's would do. When one fails after an upgrade of kube,
//! see whether the part that it names can go.

#![allow(clippy::unwrap_used)]

use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, request::Parts};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Config, Discovery, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta, Patch},
    client::{Body, retry::RetryPolicy},
    config::Kubeconfig,
    runtime::{
        Controller,
        controller::Action,
        events::{Event, EventType, Recorder},
        finalizer, reflector, watcher,
    },
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{io, sync::Arc, time::Duration};
use tower::{BoxError, ServiceBuilder};

type Requests = Arc<Mutex<Vec<(Parts, Value)>>>;

/// A client with kube's default retries, whose server gives these answers in turn and then stays silent.
fn scripted(answers: impl IntoIterator<Item = (u16, String)>) -> (Client, Requests) {
    let (answers, requests) = (Arc::new(Vec::from_iter(answers)), Requests::default());
    let log = requests.clone();
    let answer = move |request: Request<Body>| {
        let (answers, log, (head, body)) = (answers.clone(), log.clone(), request.into_parts());
        async move {
            let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
            log.lock().push((head, body));
            let Some((status, text)) = answers.get(log.lock().len() - 1) else { return std::future::pending().await };
            Ok::<_, BoxError>(Response::builder().status(*status).body(Body::from(text.clone().into_bytes()))?)
        }
    };
    (Client::new(ServiceBuilder::new().retry(RetryPolicy::server_retry()).service_fn(answer), "default"), requests)
}

fn ok(body: Value) -> (u16, String) {
    (200, format!("{body}\n"))
}

fn object(version: &str) -> Value {
    json!({"metadata": {"name": "a", "namespace": "default", "resourceVersion": version}})
}

fn list(version: &str) -> (u16, String) {
    ok(json!({"metadata": {"resourceVersion": version}, "items": [object(version)]}))
}

fn typed(object: Value) -> ConfigMap {
    serde_json::from_value(object).unwrap()
}

/// `cluster/watch/feed.rs`. After etcd is restored, version 900 lies in the future, and a watch from it sees nothing.
/// Nor could a loop around the watcher start it again, since no item tells of the break.
#[tokio::test(start_paused = true)]
async fn the_watcher_resumes_a_broken_watch_and_does_not_say_so() {
    let (client, requests) = scripted([list("900"), (200, String::new())]);
    let events = watcher(Api::<ConfigMap>::all(client), watcher::Config::default());
    let events = events.take_until(tokio::time::sleep(Duration::from_secs(60))).map_ok(|event| event.to_string());
    assert_eq!(events.try_collect::<Vec<_>>().await.unwrap(), ["Init", "InitApply(a)", "InitDone"]);
    let resumed = requests.lock()[2].0.uri.to_string();
    assert!(resumed.contains("watch=true") && resumed.ends_with("resourceVersion=900"), "{resumed}");
}

/// `cluster/watch/entries.rs`. A pass that followed its own write would decide on what was there before.
#[test]
fn the_store_lets_a_late_event_undo_the_answer_to_a_write() {
    let (store, mut writer) = reflector::store();
    for version in ["12", "11"] {
        writer.apply_watcher_event(&watcher::Event::Apply(typed(object(version))));
    }
    assert_eq!(store.state()[0].resource_version().unwrap(), "11");
}

/// `runtime/workers.rs`. The jobs, watches and gauges of a resource that has gone would live on.
#[tokio::test(start_paused = true)]
async fn the_controller_does_not_tell_its_reconciler_that_a_resource_is_gone() {
    let (client, _) = scripted([list("1"), ok(json!({"type": "DELETED", "object": object("2")}))]);
    let controller = Controller::new(Api::<ConfigMap>::all(client), watcher::Config::default());
    let (store, seen) = (controller.store(), Arc::new(Mutex::new(Vec::new())));
    let reconcile = |object: Arc<ConfigMap>, seen: Arc<Mutex<Vec<Option<String>>>>| async move {
        seen.lock().push(object.resource_version());
        Ok::<_, io::Error>(Action::await_change())
    };
    let passes = controller.run(reconcile, |_, _, _| Action::await_change(), seen.clone());
    passes.take_until(tokio::time::sleep(Duration::from_secs(60))).count().await;
    assert!(store.is_empty());
    assert!(seen.lock().iter().all(|version| version.as_deref() == Some("1")), "{seen:?}");
}

/// `resources::set_finalizer`. An uninstall takes many passes, and most of them end in a wait.
#[tokio::test]
async fn the_finalizer_helper_lets_go_of_a_resource_whose_cleanup_asks_to_come_back() {
    let (client, requests) = scripted([ok(object("2"))]);
    let metadata = json!({"name": "a", "finalizers": ["a.test/held"], "deletionTimestamp": "2026-01-01T00:00:00Z"});
    let (api, leaving) = (Api::default_namespaced(client), Arc::new(typed(json!({"metadata": metadata}))));
    let waits = async |_| Ok::<_, io::Error>(Action::requeue(Duration::from_secs(5)));
    finalizer(&api, "a.test/held", leaving, waits).await.unwrap();
    assert_eq!(requests.lock()[0].1[1], json!({"op": "remove", "path": "/metadata/finalizers/0"}));
}

/// `cluster/client/retry.rs`. The API server may have carried out a write that it answers with 504.
#[tokio::test(start_paused = true)]
async fn the_retry_policy_repeats_a_write_that_timed_out() {
    let (client, requests) = scripted([(504, String::new()), ok(object("1"))]);
    Api::default_namespaced(client).create(&Default::default(), &typed(object(""))).await.unwrap();
    assert_eq!(Vec::from_iter(requests.lock().iter().map(|(head, _)| head.method.to_string())), ["POST", "POST"]);
}

/// `controller/installation/events.rs`, which takes a new Recorder for each pass.
#[tokio::test]
async fn a_recorder_drops_the_note_of_a_reason_that_it_has_seen() {
    let (client, requests) = scripted([ok(json!({})), ok(json!({}))]);
    let recorder = Recorder::new(client, "windlass".into());
    for note in ["Service a", "Secret b"] {
        let (reason, action) = ("Repaired".into(), "Reconcile".into());
        let event = Event { type_: EventType::Normal, reason, note: Some(note.into()), action, secondary: None };
        recorder.publish(&event, &typed(object("1")).object_ref(&())).await.unwrap();
    }
    assert_eq!(Vec::from_iter(requests.lock().iter().map(|(_, event)| event["note"].clone())), ["Service a"; 2]);
}

/// The JSON methods of `cluster::Client`. One such object, which the API server stores, would stop a CRD's upgrade.
#[tokio::test]
async fn an_api_cannot_list_a_deeply_nested_object() {
    let page = |depth| (200, format!(r#"{{"items": [{{"spec": {}{}}}]}}"#, "[".repeat(depth), "]".repeat(depth)));
    let (client, _) = scripted([page(100), page(200)]);
    let api = Api::<DynamicObject>::all_with(client, &ApiResource::erase::<ConfigMap>(&()));
    assert!(api.list(&Default::default()).await.is_ok());
    assert!(api.list(&Default::default()).await.unwrap_err().to_string().contains("recursion limit"));
}

/// `resources::set_status`.
#[tokio::test]
async fn a_status_patch_asks_for_the_whole_object_even_on_an_api_for_metadata() {
    let (client, requests) = scripted([ok(object("2"))]);
    let api = Api::<PartialObjectMeta<ConfigMap>>::default_namespaced(client);
    api.patch_status("a", &Default::default(), &Patch::Merge(json!({}))).await.unwrap();
    assert_eq!(requests.lock()[0].0.headers["accept"], "application/json");
}

/// `cluster/discovery`. A census that took such a group to be empty would not say that it may have missed dependents.
#[tokio::test]
async fn discovery_fails_on_a_broken_group_or_shows_it_as_empty() {
    let group = json!({"name": "a.test", "versions": [{"groupVersion": "a.test/v1", "version": "v1"}]});
    let (client, _) = scripted([ok(json!({"groups": [group]})), (500, "its server is down".into())]);
    assert!(Discovery::new(client).run().await.err().unwrap().to_string().contains("its server is down"));

    let stale = json!({"metadata": {"name": "a.test"}, "versions": [{"version": "v1", "freshness": "Stale"}]});
    let (client, _) = scripted([ok(json!({"items": [stale]})), ok(json!({"items": []}))]);
    let discovery = Discovery::new(client).run_aggregated().await.unwrap();
    assert!(discovery.get("a.test").unwrap().recommended_resources().is_empty());
}

/// `cluster/client/kubeconfig.rs`. kubectl takes base64 as `base64` prints it.
#[test]
fn the_kubeconfig_loader_refuses_line_breaks_in_base64() {
    let load = |authority: &str| {
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://a.test", "certificate-authority-data": authority}}],
        });
        Config::try_from(serde_json::from_value::<Kubeconfig>(kubeconfig).unwrap()).is_ok()
    };
    assert_eq!([load("YWJjZGVm"), load("YWJj\nZGVm")], [true, false]);
}

/// `cluster/client/transport.rs`. Each watch of each member would take a connection.
#[tokio::test]
async fn the_client_does_not_offer_http2() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = Config::new(format!("https://{}", listener.local_addr().unwrap()).parse().unwrap());
    config.root_cert = Some(Vec::new());
    let client = Client::try_from(config).unwrap();
    let offers_http2 = async {
        let (socket, _) = listener.accept().await.unwrap();
        let start = tokio_rustls::LazyConfigAcceptor::new(Default::default(), socket).await.unwrap();
        start.client_hello().alpn().into_iter().flatten().any(|protocol| protocol == b"h2")
    };
    assert!(!tokio::join!(client.apiserver_version(), offers_http2).1);
}
