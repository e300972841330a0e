//! A CRD that is deleted in spite of the guard.

use super::*;

fn message(lab: &Lab) -> String {
    text(&lab.ready("$")["conditions"][0]["message"]).into()
}

#[test]
fn status_tells_of_the_loss_through_restarts_and_upgrades_until_a_restore() {
    let mut lab = Lab::new("datalost");
    lab.install("$", widgets("w:1"));
    store(&lab, widget("one", json!({"size": 1})));
    lab.cli("snapshot $", "").ok();
    lab.delete(WIDGETS);
    lab.await_event("$", "DataLost", "windlass restore $ --snapshot $-1");
    lab.reaches("$", "Ready Installed", &["DataLost", "widgets.$.test", "$-1"]);
    assert_has(&lab.cli("status", "").ok(), &["DataLost: someone deleted the CRD widgets.datalost.test"]);
    lab.start();
    store(&lab, widget("new", json!({})));
    let lost: jiff::Timestamp =
        text(&lab.get(WIDGETS)["metadata"]["annotations"]["windlass.dev/data-lost"]).parse().unwrap();
    until("a later snapshot can be told by its time", || jiff::Timestamp::now().as_second() > lost.as_second());
    for most in 1..=4 {
        lab.install("$", release(json!({"size": {"maximum": most}}), "w:2"));
    }
    lab.await_gone("secret $-sys/windlass.snapshot.$-2.0");
    assert_has(&message(&lab), &["DataLost", "datalost-1"]);
    assert!(!lab.running().log().contains("\"reason\":\"DataLost\""));
    lab.cli("restore $ --yes", "").ok();
    assert_eq!(lab.get(WIDGET)["spec"]["size"], 1);
    until("status has moved on", || !message(&lab).contains("DataLost"));
}

#[test]
fn an_empty_crd_is_no_loss_but_one_that_went_while_windlass_was_down_may_be() {
    let mut lab = Lab::new("nothinglost");
    lab.install("$", widgets("w:1"));
    lab.delete(WIDGETS);
    lab.await_event("$", "DriftRepaired", "widgets.$.test was deleted");
    lab.await_field(WIDGETS, "/metadata/annotations/windlass.dev~1data-lost", Value::Null);
    assert!(!message(&lab).contains("DataLost") && !lab.running().log().contains("DataLost"));

    lab.process = None;
    lab.delete(WIDGETS);
    lab.await_gone(WIDGETS);
    lab.start();
    lab.reaches("$", "Ready Installed", &["DataLost", "has no snapshot"]);
    lab.kubectl("annotate crd -l owner.windlass.dev/$ windlass.dev/data-lost-", "").ok();
    until("it is dismissed", || !message(&lab).contains("DataLost"));
}
