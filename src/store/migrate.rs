//! The door through which an inventory of an older format comes in. No other code knows such a format.
//!
//! A record is converted when it is read, and stored in today's format with its next change. That is one write, so a
//! crash leaves the old record or the new one.

use super::{Inventory, record};
use crate::{
    apply::{Engine, Entry},
    manifest::{Class, Json},
    problem::Result,
};
use serde_json::{Value, json};

pub(super) const INVENTORY_FORMAT: u32 = 2;

pub(super) fn open(bytes: &[u8]) -> Result<Inventory> {
    record::decode_up_to(INVENTORY_FORMAT, bytes, |format, text| match format {
        1 => serde_json::from_value(from_format_1(serde_json::from_str(text)?)),
        _ => serde_json::from_str(text),
    })
}

/// Whether the inventory is for the engine's cluster. What release 0.1.0 stored names none, so its objects must tell.
pub async fn is_for_cluster(inventory: &Inventory, engine: &Engine, cluster_uid: &str) -> Result<bool> {
    if let Some(stored) = &inventory.cluster_uid {
        return Ok(stored == cluster_uid);
    }
    // A namespace proves nothing, since any namesake labels it alike.
    let written: Vec<&Entry> =
        inventory.entries.iter().filter(|entry| entry.applied && entry.id.class() != Class::Namespace).collect();
    for entry in &written {
        if engine.seen(entry).await?.is_some_and(|seen| engine.owner.owns(&seen)) {
            return Ok(true);
        }
    }
    Ok(written.is_empty())
}

/// Format 1 has flags where format 2 has enums. The flags stay in the result, where nothing reads them.
fn from_format_1(mut record: Value) -> Value {
    record.put(&["continuity"], continuity(&record));
    let applied = record["history"].items().iter().find(|past| past["outcome"] == "Applied");
    record.put(&["lastApplied"], json!(applied.map(|past| &past["revision"])));
    for past in record.items_mut("/history") {
        past.put(&["wasApplied"], past["outcome"] == "Applied");
    }
    if let Some(current) = record.get_mut("current").filter(|current| current.is_object()) {
        current["direction"] = if current["returning"] == true { "Back" } else { "Forward" }.into();
        if current["complete"] != true {
            current["rollout"] = current.clone();
            current["rollout"]["attended"] = current.get("attended").unwrap_or(&current["started"]).clone();
        }
    }
    if let Some(mut failed) = record.remove_at("", "rolledBack").filter(Value::is_object) {
        failed["kind"] = match failed.get("retryKey") {
            Some(key) if failed["stopped"] == true => json!({"Stopped": key}),
            Some(key) => json!({"Hook": key}),
            None => json!("Timeout"),
        };
        record["abandoned"] = failed;
    }
    let has_chart = record["current"]["chart"].is_object();
    for list in ["/entries", "/hookObjects"] {
        for entry in record.items_mut(list) {
            let is_untraced = match entry["id"]["kind"].text() {
                "Secret" => has_chart && entry["late"].is_null(),
                // Only this proved that the installation made it.
                "CustomResourceDefinition" => entry["privileged"] != true,
                _ => false,
            };
            entry.put(&["untraced"], is_untraced);
        }
    }
    let is_first_release = record["clusterUid"].is_null();
    for list in ["/entries", "/announced", "/hookObjects"] {
        record.items_mut(list).iter_mut().for_each(|entry| convert_entry(entry, is_first_release));
    }
    for hook in record.items_mut("/hookRuns").iter_mut().flat_map(|run| run.items_mut("/hooks")) {
        hook.get_mut("entry").into_iter().for_each(|entry| convert_entry(entry, is_first_release));
    }
    // An uninstall has let go of these already, and must not take them for its own.
    for list in ["entries", "hookObjects"] {
        if let Some(Value::Array(entries)) = record.get_mut(list) {
            entries.retain(|entry| entry["borrowed"] != true || !entry["digest"].is_null());
        }
    }
    record
}

fn continuity(record: &Value) -> &'static str {
    // Release 0.1.0 had no flag for it. But only an uninstall leaves a current revision with nothing declared, or a
    // complete one with entries that are on their way out.
    let (entries, current) = (record["entries"].items(), &record["current"]);
    let has_leavers = entries.iter().any(|entry| entry["digest"].is_null() && entry["kept"] != true);
    let is_emptied = current.is_object() && entries.iter().all(|entry| entry["digest"].is_null());
    match record["dismantled"] == true || is_emptied || current["complete"] == true && has_leavers {
        true => "Dismantled",
        false if record["startsOver"] == true => "StartsOver",
        false => "Intact",
    }
}

fn convert_entry(entry: &mut Value, is_first_release: bool) {
    let (has, digest, action) = (|flag: &str| entry[flag] == true, &entry["digest"], entry["action"].text());
    // Release 0.1.0 did not record why its plan keeps an object, and deleted a shared one with its last owner.
    let may_go = has("goesWithLastOwner") || is_first_release && entry["id"]["kind"] != "CustomResourceDefinition";
    let standing = match (digest.is_null(), action) {
        (true, "Delete") if has("kept") && entry["id"]["kind"] != "CustomResourceDefinition" => {
            json!({"dropped": "Postponed"})
        }
        (true, _) if has("kept") => json!({"dropped": "Kept"}),
        (true, "Delete") => json!({"dropped": if has("goesFirst") { "DeleteFirst" } else { "Delete" }}),
        (true, "Keep") => json!({"dropped": if may_go { "DeleteIfLastOwner" } else { "Keep" }}),
        (true, _) => json!({"dropped": "Unplanned"}),
        _ if has("borrowed") => json!({"borrowed": digest}),
        _ if has("kept") => json!({"leftBehind": digest}),
        _ if has("deferred") => {
            json!({"planned": [digest, entry["action"].as_str().unwrap_or("Update"), "AfterWorkloads"]})
        }
        (_, "") => json!({"settled": digest}),
        _ => json!({"planned": [digest, action, if has("beforeHooks") { "BeforeHooks" } else { "InStage" }]}),
    };
    entry.put(&["standing"], standing);
    entry.put(&["injection"], entry["late"].clone());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Continuity::*;

    fn opened(format: u32, record: &Value) -> Inventory {
        open(&record::encode_as(format, record)).unwrap()
    }

    fn fixture(name: &str) -> Value {
        let text =
            std::fs::read_to_string(format!("{}/tests/formats/inventory-{name}.json", env!("CARGO_MANIFEST_DIR")));
        serde_json::from_str::<Value>(&text.unwrap()).unwrap()["record"].take()
    }

    /// The fixtures stand for records in users' clusters. Add new ones, and never edit these.
    #[test]
    fn each_stored_format_opens_whole() {
        for (old, new) in [("1", "2"), ("1-hooks", "2-hooks")] {
            let today = opened(2, &fixture(new));
            let lost = json_patch::diff(&fixture(new), &json!(today));
            assert!(lost.iter().all(|operation| matches!(operation, json_patch::PatchOperation::Add(_))), "{lost}");
            assert_eq!(opened(1, &fixture(old)), today);
        }
        assert!(open(&record::encode_as(3, &json!({}))).unwrap_err().message.contains("later Windlass"));
    }

    #[test]
    fn an_uninstall_is_recognised_without_its_flag() {
        let mut record = fixture("1");
        assert_eq!(opened(1, &record).continuity, Intact);
        record["current"]["complete"] = true.into();
        assert_eq!(opened(1, &record).continuity, Intact);
        record["entries"][1]["kept"] = false.into();
        assert_eq!(opened(1, &record).continuity, Dismantled);
        record["current"]["complete"] = false.into();
        record["entries"][0]["digest"] = Value::Null;
        let emptied = opened(1, &record);
        assert_eq!((emptied.continuity, emptied.entries.len()), (Dismantled, 1));
    }
}
