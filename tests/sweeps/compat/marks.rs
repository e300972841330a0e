//! The objects of a chart that 0.2.0 installed get Helm's marks with their next revision, and no sooner.

use super::{SECOND, upgrade_windlass};
use crate::support::*;

/// The chart drops `guarded` if it finds that unmarked.
const TEMPLATE: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {number: {{ quote .Release.Revision }} } }
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: same}}
---
{{ $$old := lookup "v1" "ServiceAccount" .Release.Namespace "guarded" }}
{{ if or (not $$old) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $$old) }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: guarded}}
{{ end }}"#;

#[test]
fn a_chart_of_0_2_0_keeps_its_digest_and_is_marked_by_its_next_revision() {
    let (mut lab, repository) = (SECOND.lab("oldmarks"), Repository::start());
    let spec = repository.publish(&lab, "1.0.0", &[("templates/all.yaml", TEMPLATE)]);
    let controller = lab.spawn("kubeconfig", &["--no-leader-election"]);
    let revision = lab.install("$", spec.clone())["revision"].clone();
    drop(controller);

    upgrade_windlass(&mut lab);
    lab.start();
    lab.await_passes("cm $/plain");
    let releases = || {
        ["cm $/plain", "sa $/same", "sa $/guarded"]
            .map(|reference| lab.get(reference)["metadata"]["annotations"]["meta.helm.sh/release-name"].take())
    };
    assert_eq!((&lab.ready("$")["revision"], releases()), (&revision, Default::default()));
    let repairs = lab.metric("windlass_drift_repairs_total");
    lab.install("$", helm_with(&spec, json!({"values": {"a": 1}})));
    assert_eq!((releases(), &lab.get("cm $/plain")["data"]["number"]), (["oldmarks"; 3].map(Value::from), &json!("2")));
    assert_eq!(lab.metric("windlass_drift_repairs_total"), repairs);
}
