//! Objects that several installations declare.

use crate::support::*;

#[test]
fn owners_of_a_shared_object_must_agree_on_a_change() {
    let lab = Lab::new("agree");
    let wanting = |value: &str| inline([config_map("shared", json!({"value": value}))]);
    lab.install("$-a", wanting("one"));
    lab.install("$-b", wanting("one"));
    lab.declare("$-a", wanting("two"));
    lab.reaches("$-a", "Failed Conflict", &["ConfigMap $/shared", "$-b"]);
    assert_eq!(lab.get("cm $/shared")["data"]["value"], "one");
    lab.install("$-b", wanting("two"));
    lab.ready("$-a");
    assert_eq!(lab.get("cm $/shared")["data"]["value"], "two");
    lab.declare("$-a", wanting("three"));
    lab.reaches("$-a", "Failed Conflict", &[]);
    lab.uninstall("$-b");
    lab.await_field("cm $/shared", "/data/value", "three".into());
}

#[test]
fn an_owner_that_takes_back_its_consent_is_told_of_the_conflict() {
    let lab = Lab::new("consent");
    let wanting = |value: &str| inline([config_map("shared", json!({"value": value}))]);
    lab.install("$-a", wanting("one"));
    lab.install("$-b", wanting("one"));
    lab.declare("$-a", with(wanting("two"), json!({"approval": "Manual"})));
    lab.reaches("$-a", "Failed Conflict", &["$-b"]);
    lab.install("$-b", wanting("two"));
    lab.reaches("$-a", "AwaitingApproval ApprovalRequired", &[]);
    lab.declare("$-a", wanting("one"));
    lab.reaches("$-a", "Degraded RepairFailed", &["ConfigMap $/shared", "$-b"]);
    assert_eq!(lab.get("cm $/shared")["data"]["value"], "two");
}

#[test]
fn owners_that_arrive_together_each_get_their_label_and_their_rights() {
    let lab = Lab::new("together");
    let kinds = ["Alpha", "Beta", "Gamma", "Delta", "Kappa", "Sigma"];
    let name = |kind: &str| format!("$-{}", kind.to_lowercase());
    lab.install("$", widgets("w:1"));
    kinds.iter().for_each(|kind| lab.declare(&name(kind), operator(crd(kind), &name(kind), "a:1")));
    for kind in kinds {
        lab.ready(&name(kind));
        assert_eq!(
            lab.get("cr $")["metadata"]["labels"][lab.fill(&format!("owner.windlass.dev/{}", name(kind)))],
            "true"
        );
        until("its rights are held", || lab.allows("$:$", "create", &format!("{}s.$.test", kind.to_lowercase())));
    }
}
