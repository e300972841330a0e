//! Over random pairs of live state and input, the steps that `plan` prints are the writes that the audit log then shows.

use crate::seeds::{self, pick};
use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;

const ROUNDS: usize = 8;

/// What is done to each object, by its name.
type Actions = BTreeMap<String, String>;

/// Each object in one of its three editions. No two have the same name, and some changes take a replacement.
pub fn objects(edition: usize) -> [Value; 8] {
    let (image, note) = (format!("a:{edition}"), json!({"metadata": {"labels": {"edition": edition.to_string()}}}));
    let selected =
        json!({"selector": {"matchLabels": {"tier": "b"}}, "template": {"metadata": {"labels": {"tier": "b"}}}});
    let wide = json!({"properties": {format!("field{edition}"): {"type": "string"}}});
    [
        config_map("$/settings", json!({"a": image})),
        with(object("v1", "Secret", "$/login"), json!({"stringData": {"a": image}})),
        with(service("$/web", 80 + edition as u16), json!({"spec": {"clusterIP": (edition == 2).then_some("None")}})),
        with(deployment("$/app", &image), json!({"spec": if edition == 2 { selected } else { json!({}) }})),
        binding("$/reader", "ClusterRole", ["view", "view", "edit"][edition], "$/default"),
        with(claim("$/data"), note),
        job("setup", &image),
        crd_of("Widget", [version("v1", true, wide)]),
    ]
}

fn release(dice: &mut Rng, editions: &mut [Option<usize>; 8]) -> Value {
    for edition in editions.iter_mut() {
        *edition = if dice.bool() { *edition } else { pick(dice, &[None, Some(0), Some(1), Some(2)]) };
    }
    let chosen = editions.iter().enumerate().filter_map(|(index, edition)| Some(objects((*edition)?)[index].clone()));
    with(inline(chosen.chain([object("v1", "ServiceAccount", "$/always")])), json!({"adopt": true}))
}

/// With the controller stopped, as drift only lasts then.
fn disturb(lab: &Lab, dice: &mut Rng) {
    let edits = [
        ("cm $/settings", json!({"data": {"a": "drifted"}})),
        ("secret $/login", json!({"stringData": {"a": "drifted"}})),
        ("deploy $/app", json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}})),
        ("rb $/reader", json!({"subjects": []})),
        ("svc $/web", json!({"metadata": {"annotations": {"harmless": "yes"}}})),
    ];
    for (reference, patch) in edits.into_iter().filter(|(reference, _)| lab.exists(reference)) {
        match dice.usize(0..6) {
            0 => {
                lab.delete(reference);
                lab.await_gone(reference);
            }
            1 => drop(lab.merge(reference, patch)),
            _ => {}
        }
    }
    let past = Vec::from_iter(
        items(&lab.get("cinst $")["status"]["history"]).iter().take(3).map(|past| past["revision"].clone()),
    );
    let pin = dice.choice(past).filter(|_| dice.usize(0..4) == 0);
    lab.edit("$", json!({"pinRevision": pin, "suspend": (dice.usize(0..6) == 0).then_some(true)}));
}

fn planned(lab: &Lab, spec: &Value) -> Actions {
    let plan: Value =
        serde_json::from_str(&lab.cli("plan -f - -o json", &lab.manifest("$", spec.clone()).to_string()).ok()).unwrap();
    // To keep or adopt an object is to update its labels.
    let as_write = |step: &Value| text(&step["action"]).replace("Keep", "Update").replace("Adopt", "Update");
    items(&plan["installations"][0]["steps"]).iter().map(|step| (text(&step["name"]).into(), as_write(step))).collect()
}

/// The net effect of the writes to each object. Repair goes on during the checks, so an object may be restored first.
fn written(lab: &Lab, mark: u64) -> Actions {
    let mut writes = BTreeMap::<String, String>::new();
    for entry in lab.plane.audit(&lab.fill("system:serviceaccount:$-sys:windlass"), mark) {
        let (target, code) = (&entry["objectRef"], entry["responseStatus"]["code"].as_i64().unwrap_or(0));
        let is_own = ["controllerinstallations", "events"].contains(&text(&target["resource"]))
            || target["namespace"] == lab.fill("$-sys")
            || target["name"] == "windlass-guard"
            || text(&target["name"]).ends_with(".scratch.windlass.dev");
        let is_tried = text(&entry["requestURI"]).contains("dryRun");
        let letter = match (text(&entry["verb"]), code) {
            ("create" | "patch", 201) => 'c',
            ("patch" | "update", 200) => 'u',
            ("delete", 200 | 202) => 'd',
            _ => continue,
        };
        if !is_own && !is_tried {
            writes.entry(text(&target["name"]).into()).or_default().push(letter);
        }
    }
    let net = |letters: &str| match (letters.starts_with('c'), letters.rfind('d'), letters.rfind('c')) {
        (true, deleted, created) => (created > deleted).then_some("Create"),
        (false, None, _) => Some("Update"),
        (false, deleted, created) => Some(if created > deleted { "Replace" } else { "Delete" }),
    };
    writes.iter().filter_map(|(name, letters)| Some((name.clone(), net(letters)?.into()))).collect()
}

#[test]
fn the_steps_of_a_plan_are_the_writes_that_follow() {
    seeds::for_each(&[1, 2, 3], |seed| {
        let mut lab = Lab::stopped(Plane::main(), &format!("planned{seed}"));
        let (mut dice, mut editions) = (Rng::with_seed(seed), [None; 8]);
        for round in 0..ROUNDS {
            lab.process = None;
            if round > 0 {
                disturb(&lab, &mut dice);
            }
            let spec = release(&mut dice, &mut editions);
            let (expected, mark) = (planned(&lab, &spec), lab.plane.audit_end());
            lab.declare("$", spec.clone());
            lab.start();
            let is_suspended = lab.get("cinst $")["spec"]["suspend"] == true;
            lab.reaches("$", if is_suspended { "Suspended Suspended" } else { "Ready Installed" }, &[]);
            until("a pass has succeeded", || lab.metric("windlass_reconciles_total{result=\"success\"}") > 0.0);
            assert_eq!(planned(&lab, &spec), Actions::new(), "nothing is left to do after round {round}");
            eventually(|| match written(&lab, mark) {
                found if found == expected => Ok(()),
                found => Err(format!("round {round} planned {expected:?}, and wrote {found:?}")),
            });
        }
    });
}
