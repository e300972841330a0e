//! Maintenance windows. The unit tests have the changes of daylight saving time.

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
