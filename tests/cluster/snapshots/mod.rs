//! Snapshots, and getting data back.

mod files;
mod losses;
mod restoring;
mod taking;

use crate::support::*;

const WIDGET_LIST: &str = "widgets.$.test/v1";

/// Each as "ID CAUSE OBJECTS", newest first.
fn snapshots(lab: &Lab) -> Vec<String> {
    let listed: Value = serde_json::from_str(&lab.cli("snapshots -o json", "").ok()).unwrap();
    let describe = |one: &Value| format!("{} {} {}", text(&one["id"]), text(&one["cause"]), one["objects"]);
    items(&listed["snapshots"]).iter().map(describe).collect()
}

/// The Widget operator, with these changes to the fields of `spec`.
fn release(fields: Value, image: &str) -> Value {
    operator(crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": fields})))]), "app", image)
}

fn cascade(lab: &Lab) -> Ran {
    lab.cli("uninstall $ --policy Cascade --yes", "")
}

#[track_caller]
fn store(api: &Api, object: Value) -> Value {
    eventually(|| api.try_apply(&object))
}

fn set_status(api: &Api, reference: &str, note: &str) {
    api.send(
        "PATCH",
        reference,
        "/status?fieldManager=operator",
        "merge-patch+json",
        &json!({"status": {"note": note}}),
    )
    .unwrap();
}

/// Widgets that take this many MiB, also compressed.
fn store_noise(api: &Api, mebibytes: usize) {
    for index in 0..mebibytes {
        let noise = base64(Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(1_050_000)));
        store(api, widget(&format!("noise-{index}"), json!({"colour": noise})));
    }
}

/// The text of all files in a snapshot.
fn unpacked(file: &str) -> String {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()));
    archive.entries().unwrap().map(|entry| std::io::read_to_string(entry.unwrap()).unwrap()).collect()
}

fn file_in(lab: &Lab, name: &str) -> String {
    lab.folder.path().join(name).display().to_string()
}
