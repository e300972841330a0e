//! Maintenance windows and freezes. The unit tests have the changes of daylight saving time.

use crate::support::*;

#[test]
fn a_first_install_does_not_wait_but_a_wrong_window_is_named_at_once() {
    let lab = Lab::new("firstwindow");
    lab.install("$", with(widgets("w:1"), json!({"windows": [closed_window()]})));
    for (mistake, cause) in
        [(json!({"timeZone": "Berlin"}), "not a time zone"), (json!({"schedule": "SAT"}), "not a schedule")]
    {
        lab.edit("$", json!({"windows": [with(closed_window(), mistake)]}));
        lab.reaches("$", "Failed InvalidManifest", &["windows[0]", cause]);
    }
}

#[test]
fn a_freeze_holds_an_upgrade_in_an_open_window_until_it_ends() {
    let lab = Lab::new("freeze");
    let frozen = |image, seconds| {
        let freeze = json!({"from": "2020-01-01T00:00:00+02:00", "until": in_seconds(seconds).timestamp()});
        with(widgets(image), json!({"windows": [{"schedule": "* * * * *", "duration": "1m"}], "freezes": [freeze]}))
    };
    lab.install("$", frozen("w:1", 3600));
    lab.declare("$", frozen("w:2", 3600));
    lab.reaches("$", "Pending OutsideWindow", &["a freeze to end", "spec.freezes"]);
    assert_eq!(lab.image("$/app"), "w:1");

    let thawing = frozen("w:2", 3);
    let end: jiff::Timestamp = text(&thawing["freezes"][0]["until"]).parse().unwrap();
    lab.install("$", thawing);
    assert!(jiff::Timestamp::now().as_second() >= end.as_second());
    assert_eq!(lab.image("$/app"), "w:2");
}
