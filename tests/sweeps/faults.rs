//! A whole life with a kill at every write, on a hostile network, and across restarts of the API server.

use crate::support::{
    hook_order::{assert_like_helm, under_helm, under_windlass},
    *,
};

fn first() -> Value {
    with(
        operator(crd_of("Widget", [version("v1alpha1", true, sized())]), "app", "w:1"),
        inline([config_map("dropped", json!({})), job("setup", "j:1")]),
    )
}

fn second() -> Value {
    let tighter = version("v1", true, with(sized(), json!({"properties": {"size": {"maximum": 9}}})));
    with(
        with(operator(crd_of("Widget", [tighter]), "app", "w:2"), inline([service("added", 80), job("setup", "j:2")])),
        json!({"deletionPolicy": "Cascade"}),
    )
}

/// Installs, upgrades with a migration, and uninstalls. `endure` runs after each change until it has taken effect.
fn life(lab: &mut Lab, mut endure: impl FnMut(&mut Lab, &dyn Fn(&Lab), &dyn Fn(&Lab) -> bool)) {
    let is_ready = |lab: &Lab| {
        let object = lab.get("cinst $");
        object["status"]["phase"] == "Ready"
            && object["status"]["observedGeneration"] == object["metadata"]["generation"]
    };
    endure(lab, &|lab| lab.declare("$", first()), &is_ready);
    assert_eq!((lab.owned_by("$").len(), lab.image("$/app").as_str()), (11, "w:1"));
    let uid = lab.apply(with(widget("one", json!({"size": 7})), json!({"apiVersion": "$.test/v1alpha1"})))["metadata"]
        ["uid"]
        .clone();

    endure(lab, &|lab| lab.declare("$", second()), &is_ready);
    let stored = lab.plane.etcd(&lab.fill("$.test"));
    assert_eq!(
        (&stored[0]["metadata"]["uid"], &stored[0]["apiVersion"], &stored[0]["spec"]),
        (&uid, &json!(lab.fill("$.test/v1")), &json!({"size": 7}))
    );
    assert_eq!((lab.owned_by("$").len(), lab.image("$/app").as_str(), lab.exists("cm $/dropped")), (11, "w:2", false));

    endure(lab, &|lab| lab.delete("cinst $"), &|lab| !lab.exists("cinst $"));
    lab.assert_clean("$");
    for reference in [WIDGETS, "deploy $/app", "job $/setup", "svc $/added", "cr $", "cr windlass:$", "sa $/$"] {
        assert_eq!(lab.get(reference), Value::Null);
    }
}

/// Covers every n from `first` on, in steps of two, so that two tests share the work.
fn kill_after_each_write(id: &str, first: usize) {
    let mut lab = Lab::stopped(Plane::main(), id);
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    for n in (first..).step_by(2) {
        let mut kills = 0;
        life(&mut lab, |lab, change, is_done| {
            *proxy.mischief.lock() = Mischief { writes_left: Some(n), ..Mischief::default() };
            change(lab);
            until("the n-th write, or the end", || proxy.mischief.lock().faults > 0 || is_done(lab));
            let mut mischief = proxy.mischief.lock();
            if mischief.writes_left.take() == Some(0) {
                lab.process = None;
                drop(mischief);
                kills += 1;
                lab.process.insert(lab.spawn("proxied", &["--no-leader-election"])).await_log("started");
            } else {
                drop(mischief);
            }
            until(&format!("the end, after a kill at write {n}"), || is_done(lab));
        });
        if kills == 0 {
            assert!(n > 15, "only {n} writes were seen");
            return lab.await_no_scratch();
        }
    }
}

#[test]
fn a_kill_after_any_odd_write_loses_and_leaks_nothing() {
    kill_after_each_write("killodd", 1);
}

#[test]
fn a_kill_after_any_even_write_loses_and_leaks_nothing() {
    kill_after_each_write("killeven", 2);
}

#[test]
fn errors_lost_replies_and_cut_watches_are_ridden_out() {
    let mut lab = Lab::stopped(Plane::main(), "hostile");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    for seed in [1, 2] {
        proxy.mischief.lock().dice = Some(fastrand::Rng::with_seed(seed));
        life(&mut lab, |lab, change, is_done| {
            change(lab);
            eventually(|| {
                is_done(lab)
                    .then_some(())
                    .ok_or_else(|| format!("seed {seed}: {}", lab.get("cinst $")["status"]["conditions"][0]))
            });
        });
    }
    assert!(proxy.mischief.lock().faults > 10);
}

#[test]
fn an_api_server_restart_is_ridden_out() {
    let mut lab = Lab::on(Plane::start(), "restart");
    life(&mut lab, |lab, change, is_done| {
        change(lab);
        lab.plane.control("stop");
        lab.plane.control("start");
        until("the end", || is_done(lab));
    });
    lab.install("$", widgets("w:1"));
    lab.await_passes("deploy $/app");
}

#[test]
fn a_kill_after_each_write_skips_no_hook_and_repeats_none() {
    let mut lab = Lab::stopped(Plane::main(), "orderkills");
    let (proxy, mut kills) = (Proxy::start(&lab), 0);
    let ours = under_windlass(&mut lab, |lab, is_settled| {
        while !is_settled(lab) {
            // Status and Events decide nothing, and revisions and copies are stored and pruned again until the inventory follows.
            let is_free = |path: &str| {
                ["/status", "/events", "/secrets"].iter().any(|end| path.ends_with(end))
                    || ["/windlass.revision.", "/windlass.copy."].iter().any(|name| path.contains(name))
            };
            // The last writes of an uninstall are all repeated until the finalizer is gone.
            let is_ending = !lab.get("cinst $")["metadata"]["deletionTimestamp"].is_null()
                && !lab.exists("secret $-sys/windlass.inventory.$");
            assert!(kills < 250, "no progress past {}", proxy.mischief.lock().last_write);
            *proxy.mischief.lock() =
                Mischief { writes_left: (!is_ending).then_some(1), uncounted: Some(is_free), ..Mischief::default() };
            lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
            until("a write", || proxy.mischief.lock().faults > 0 || is_settled(lab));
            (lab.process, kills) = (None, kills + 1);
        }
    });
    assert!(kills > 80, "only {kills} kills");
    assert_like_helm(&lab, ours, under_helm("orderkills-helm"));
}

#[test]
fn a_kill_after_any_write_of_a_rename_loses_nothing() {
    const OBJECTS: [&str; 4] = [WIDGETS, "svc $/app", "deploy $/app", "secret $/db"];
    let (mut lab, repository) = (Lab::stopped(Plane::main(), "renamekills"), Repository::start());
    let proxy = Proxy::start(&lab);
    let password = secret("db", json!({"password": "{{ randAlpha 9 }}"}));
    let objects = [crd("Widget"), service("app", 80), deployment("app", "a:1"), password];
    let spec = helm_with(&repository.publish_objects(&lab, "1.0.0", objects), json!({"releaseName": "db"}));
    lab.flags.push("--uninstall-delay=1s".into());
    let start = |lab: &Lab| Some(lab.spawn("proxied", &["--no-leader-election"]));
    lab.process = start(&lab);
    lab.install("$-0", spec.clone());
    let state = |lab: &Lab| (OBJECTS.map(|reference| lab.uid(reference)), lab.get("secret $/db")["data"].take());
    let before = state(&lab);
    for n in 1.. {
        let (old, new) = (format!("$-{}", n - 1), format!("$-{n}"));
        lab.process = None;
        lab.delete(&format!("cinst {old}"));
        lab.declare(&new, spec.clone());
        *proxy.mischief.lock() = Mischief { writes_left: Some(n), ..Mischief::default() };
        lab.process = start(&lab);
        let is_done =
            || !lab.exists(&format!("cinst {old}")) && lab.get(&format!("cinst {new}"))["status"]["phase"] == "Ready";
        until("the n-th write, or the end", || proxy.mischief.lock().faults > 0 || is_done());
        lab.process = None;
        let was_killed = proxy.mischief.lock().writes_left.take() == Some(0);
        lab.process = start(&lab);
        lab.await_gone(&format!("cinst {old}"));
        lab.ready(&new);
        assert_eq!(state(&lab), before, "after a kill at write {n}");
        assert!(lab.owned_by(&old).is_empty(), "after a kill at write {n}: {:?}", lab.owned_by(&old));
        if !was_killed {
            return assert!(n > 15, "only {n} writes were seen");
        }
    }
}
