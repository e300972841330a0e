//! A maintenance window that opens on the real clock.

use crate::support::*;
use jiff::Timestamp;

#[test]
fn an_upgrade_waits_across_a_restart_and_starts_when_the_window_opens() {
    let mut lab = Lab::new("window");
    lab.install("$", widgets("w:0"));
    lab.install("$", widgets("w:1"));
    let opening = in_seconds(12 * 3600);
    let upgrade = with(widgets("w:2"), json!({"windows": [daily_window(&opening)]}));
    let when = opening.strftime("%Y-%m-%d %H:%M Asia/Kathmandu").to_string();
    assert_has(&lab.cli("plan -f -", &lab.manifest("$", upgrade.clone()).to_string()).stdout, &[&when]);
    lab.declare("$", upgrade);
    assert_eq!(lab.reaches("$", "Pending OutsideWindow", &[&when])["plan"]["steps"][0]["action"], "Update");
    lab.start();
    lab.delete("deploy $/app");
    lab.await_image("$/app", "w:1");
    lab.reaches("$", "Pending OutsideWindow", &[&when]);
    until("the new process reports the wait", || lab.metric("windlass_installation_outside_window") == 1.0);

    lab.cli("rollback $", "").ok();
    lab.await_image("$/app", "w:0");
    lab.cli("unpin $", "").ok();
    lab.reaches("$", "Pending OutsideWindow", &[]);
    let soon = in_seconds(63).with().second(0).subsec_nanosecond(0).build().unwrap();
    lab.edit("$", json!({"windows": [daily_window(&soon)]}));
    lab.await_image("$/app", "w:2");
    assert!(Timestamp::now() >= soon.timestamp());
}
