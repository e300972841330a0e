//! Slow work holds up nothing else, and a revision that waits costs nothing.

use crate::support::*;
use axum::{Router, body::Body};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

/// A server that never finishes an answer.
struct Tarpit {
    server: Server,
    /// Each open request holds a strong reference.
    requests: Arc<()>,
}

#[derive(Clone, Copy)]
enum Pace {
    Silent,
    Trickle,
}

impl Tarpit {
    fn start(pace: Pace) -> Self {
        let requests = Arc::new(());
        let weak = Arc::downgrade(&requests);
        let answer = move || async move {
            let request = weak.upgrade();
            if let Pace::Silent = pace {
                std::future::pending::<()>().await;
            }
            Body::from_stream(futures::stream::unfold(request, |request| async {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Some((Ok::<_, Infallible>("#"), request))
            }))
        };
        Self { server: Server::start(Router::new().fallback(answer), Some(&IDENTITY)), requests }
    }

    fn url(&self) -> Value {
        json!({"url": {"address": format!("https://{}/all.yaml", self.server.address)}})
    }

    fn registry(&self) -> Value {
        json!({"oci": {"reference": format!("{}/app:1", self.server.address)}})
    }

    fn is_asked(&self) -> bool {
        Arc::strong_count(&self.requests) > 1
    }

    /// Makes `source`, which leads here, the only one of installation `$`, and waits for the request.
    #[track_caller]
    fn catch(&self, lab: &Lab, source: Value) {
        lab.declare("$", json!({"sources": [source]}));
        until("the source is asked", || self.is_asked());
    }
}

/// A lab with Deployment `$/app` installed, whose Windlass outwaits the test for a silent source.
fn patient(id: &str) -> Lab {
    let mut lab = Lab::stopped(Plane::main(), id);
    lab.flags = vec!["--source-timeout=1h".into()];
    lab.start();
    lab.install("$", inline([deployment("app", "a:1")]));
    lab
}

#[test]
fn repair_goes_on_while_a_source_hangs_or_trickles() {
    let lab = patient("slowrepair");
    for pace in [Pace::Silent, Pace::Trickle] {
        let tarpit = Tarpit::start(pace);
        tarpit.catch(&lab, tarpit.url());
        lab.delete("deploy $/app");
        lab.await_image("$/app", "a:1");
        until("the download goes on", || tarpit.is_asked());
    }
}

#[test]
fn suspend_acts_while_a_source_hangs() {
    let (lab, tarpit) = (patient("slowsuspend"), Tarpit::start(Pace::Silent));
    tarpit.catch(&lab, tarpit.url());
    lab.edit("$", json!({"suspend": true}));
    lab.reaches("$", "Suspended Suspended", &[]);
}

#[test]
fn a_newer_spec_drops_the_request_to_a_source_that_hangs_or_trickles() {
    let lab = patient("slownewer");
    let [silent, trickling] = [Pace::Silent, Pace::Trickle].map(Tarpit::start);
    for (tarpit, source, image) in
        [(&silent, silent.url(), "a:2"), (&trickling, trickling.url(), "a:3"), (&silent, silent.registry(), "a:4")]
    {
        tarpit.catch(&lab, source);
        lab.install("$", inline([deployment("app", image)]));
        assert_eq!(lab.image("$/app"), image);
        until("the request is dropped", || !tarpit.is_asked());
    }
}

#[test]
fn a_delete_acts_while_a_source_trickles() {
    let (lab, tarpit) = (patient("slowdelete"), Tarpit::start(Pace::Trickle));
    tarpit.catch(&lab, tarpit.url());
    lab.uninstall("$");
    lab.assert_clean("$");
    until("the request is dropped", || !tarpit.is_asked());
}

/// An upgrade of installation `$` that is stuck in the migration of its custom resources.
struct Migration {
    lab: Lab,
    trap: Trap,
    _proxy: Proxy,
}

impl Migration {
    fn release(kinds: &[&str], versions: &[&str], image: &str) -> Value {
        inline(kinds.iter().map(|kind| crd_serving(kind, versions)).chain([deployment("app", image)]))
    }

    /// The Deployment is at `a:2` by then.
    fn begin(id: &str, kinds: &[&str]) -> Self {
        let (lab, proxy) = proxied(id);
        lab.install("$", Self::release(kinds, &["v1"], "a:1"));
        // So many that held writes, which go through in the end, outlast a test's patience.
        for (index, kind) in kinds.iter().cycle().take(48).enumerate() {
            lab.apply(with(widget(&format!("w{index}"), json!({"size": index})), json!({"kind": kind})));
        }
        let trap = proxy.traps.hold(&lab.fill("/apis/$.test/"));
        lab.declare("$", Self::release(kinds, &["v2", "v1"], "a:2"));
        trap.await_catch();
        Self { lab, trap, _proxy: proxy }
    }

    #[track_caller]
    fn assert_unfinished(&self) {
        assert_eq!(self.lab.get(WIDGETS)["status"]["storedVersions"], json!(["v1", "v2"]));
    }

    /// Lets the writes through, and asserts that the migration then ends with every Widget moved.
    #[track_caller]
    fn finish(self) {
        self.assert_unfinished();
        drop(self.trap);
        self.lab.ready("$");
        assert_eq!(self.lab.get(WIDGETS)["status"]["storedVersions"], json!(["v2"]));
        let stored = self.lab.plane.etcd(&self.lab.fill("$.test"));
        assert_eq!(stored.iter().filter(|object| object["apiVersion"] == self.lab.fill("$.test/v2")).count(), 48);
    }
}

#[test]
fn repair_goes_on_during_a_migration() {
    let migration = Migration::begin("moverepair", &["Widget"]);
    migration.lab.delete("deploy $/app");
    migration.lab.await_image("$/app", "a:2");
    migration.finish();
}

#[test]
fn suspend_acts_during_a_migration() {
    let migration = Migration::begin("movesuspend", &["Widget"]);
    migration.lab.edit("$", json!({"suspend": true}));
    migration.lab.reaches("$", "Suspended Suspended", &[]);
    migration.lab.edit("$", json!({"suspend": false}));
    migration.finish();
}

#[test]
fn a_newer_spec_acts_during_a_migration() {
    let migration = Migration::begin("movenewer", &["Widget"]);
    migration.lab.declare("$", Migration::release(&["Widget"], &["v2", "v1"], "a:3"));
    migration.lab.await_image("$/app", "a:3");
    migration.finish();
}

#[test]
fn a_delete_acts_during_a_migration() {
    let migration = Migration::begin("movedelete", &["Widget"]);
    let lab = &migration.lab;
    lab.edit("$", json!({"deletionPolicy": "KeepCRDs"}));
    lab.uninstall("$");
    migration.assert_unfinished();
    assert_eq!((lab.list("widgets.$.test/v2", "").len(), lab.exists("deploy $/app")), (48, false));
}

#[test]
fn an_installation_with_many_slow_writes_does_not_stop_another_from_installing() {
    let migration = Migration::begin("greedy", &["Widget", "Gadget", "Sprocket", "Gizmo"]);
    migration.lab.install("$-other", inline([deployment("other", "o:1"), blank("other")]));
    migration.finish();
}

#[test]
fn a_revision_in_conflict_is_not_fetched_or_tried_again_until_the_object_is_deleted() {
    let mut lab = Lab::stopped(Plane::main(), "idleconflict");
    lab.process = Some(lab.spawn("kubeconfig", &[]));
    lab.install("$", inline([deployment("app", "a:1")]));
    lab.apply(setting("$/taken", "theirs"));
    let fetches = Arc::new(AtomicUsize::new(0));
    let (counter, release) = (fetches.clone(), stream([deployment("app", "a:2"), setting("taken", "ours")]));
    let serve = move || async move {
        counter.fetch_add(1, Ordering::SeqCst);
        release
    };
    let server = Server::start(Router::new().fallback(serve), Some(&IDENTITY));
    lab.declare("$", json!({"sources": [{"url": {"address": format!("https://{}/all.yaml", server.address)}}]}));
    refused(&lab, "$", "Failed Conflict", &["ConfigMap $/taken"]);
    lab.await_passes("deploy $/app");

    let (mark, before) = (lab.plane.audit_end(), fetches.load(Ordering::SeqCst));
    await_renewals(&lab, 2);
    lab.await_passes("deploy $/app");
    let dry_runs = lab.requests(mark).into_iter().filter(|request| request.starts_with("try ")).count();
    assert_eq!((fetches.load(Ordering::SeqCst) - before, dry_runs), (0, 0), "fetches and dry runs");

    lab.delete("cm $/taken");
    lab.ready("$");
    assert_eq!((lab.image("$/app").as_str(), &lab.get("cm $/taken")["data"]["value"]), ("a:2", &json!("ours")));
}

#[test]
fn a_revision_in_conflict_goes_ahead_when_the_other_owner_lets_go() {
    let lab = Lab::new("freed");
    let theirs = |names: &[&str]| {
        with(inline(names.iter().map(|name| setting(name, "theirs"))), json!({"deletionPolicy": "Orphan"}))
    };
    lab.install("$-other", theirs(&["pruned", "orphaned"]));
    for name in ["pruned", "orphaned"] {
        let installation = format!("$-{name}");
        lab.declare(&installation, with(inline([setting(name, "ours")]), json!({"adopt": true})));
        refused(&lab, &installation, "Failed Conflict", &["$-other"]);
    }
    lab.install("$-other", theirs(&["orphaned"]));
    lab.ready("$-pruned");
    lab.uninstall("$-other");
    lab.ready("$-orphaned");
    assert_eq!(["cm $/pruned", "cm $/orphaned"].map(|name| lab.get(name)["data"]["value"].clone()), ["ours"; 2]);
}
