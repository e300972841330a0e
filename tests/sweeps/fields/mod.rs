//! Every row of `table.yaml` in one installation, which goes from A to B and back.

use crate::support::*;

const CLASSES: &str = "volumeattributesclasses.storage.k8s.io/v1";

struct Row {
    reference: String,
    /// The steps to B and back to A.
    steps: [String; 2],
    objects: [Value; 2],
}

impl Row {
    fn is_refused(&self) -> bool {
        self.steps[0] == "Refused"
    }
}

/// The rows of the kinds that this version of Kubernetes serves.
fn rows(lab: &Lab) -> Vec<Row> {
    let mut rows = Vec::new();
    for group in documents(&lab.fill(include_str!("table.yaml"))) {
        let (base, kind) = (&group["base"], text(&group["base"]["kind"]));
        let api_version = text(&base["apiVersion"]);
        let root = if api_version == "v1" { "/api" } else { "/apis" };
        let served = lab.plane.request("GET", &format!("{root}/{api_version}"), "", &Value::Null).unwrap_or_default();
        let Some(resource) = items(&served["resources"]).iter().find(|resource| resource["kind"] == kind) else {
            assert!(kind.starts_with("ResourceClaim") || kind == "VolumeAttributesClass", "{kind} is not served");
            continue;
        };
        let namespace =
            (resource["namespaced"] == true).then(|| base["metadata"]["namespace"].as_str().unwrap_or(&lab.id));
        let collection =
            format!("{}{}{api_version}", text(&resource["name"]), if api_version == "v1" { "/" } else { "." });
        for (name, row) in group["rows"].as_object().unwrap() {
            let name = format!("{}-{name}", lab.id);
            let place = namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}"));
            let objects = [&row[2], &row[3]].map(|change| {
                let mut object = with(base.clone(), json!({"metadata": {"name": name, "namespace": namespace}}));
                json_patch::merge(object.pointer_mut(text(&group["at"])).unwrap(), change);
                object
            });
            rows.push(Row {
                reference: format!("{collection} {place}"),
                steps: [0, 1].map(|at| text(&row[at]).into()),
                objects,
            });
        }
    }
    rows
}

/// Waits for Ready, and meanwhile stands in for the kubelet and the controllers that the simulator lacks.
fn settle(lab: &Lab) {
    eventually(|| {
        for (kind, live) in ["pod", "rs"]
            .iter()
            .flat_map(|kind| lab.list(&format!("{kind} $/"), "").into_iter().map(move |live| (kind, live)))
        {
            let status = match *kind {
                "pod" => json!({"conditions": [{"type": "Ready", "status": "True"}]}),
                _ => json!({"observedGeneration": live["metadata"]["generation"]}),
            };
            let reference = format!("{kind} $/{}", text(&live["metadata"]["name"]));
            let _ = lab.send("PATCH", &reference, "/status", "merge-patch+json", &json!({"status": status}));
        }
        let classes = lab.send("GET", CLASSES, "", "json", &Value::Null).unwrap_or_default();
        for class in items(&classes["items"]).iter().filter(|class| !class["metadata"]["deletionTimestamp"].is_null()) {
            let reference = format!("{CLASSES} {}", text(&class["metadata"]["name"]));
            let _ = lab.send("PATCH", &reference, "", "merge-patch+json", &json!({"metadata": {"finalizers": null}}));
        }
        let live = lab.get("cinst $");
        let (status, is_current) =
            (&live["status"], live["status"]["observedGeneration"] == live["metadata"]["generation"]);
        assert!(!is_current || status["phase"] != "Failed", "{}", status["conditions"][0]);
        if is_current && status["phase"] == "Ready" { Ok(()) } else { Err(status["conditions"][0].to_string()) }
    });
}

/// The object without what differs from one creation to the next.
fn comparable(object: &Value) -> Value {
    fn mask(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.retain(|key, _| !key.ends_with("controller-uid") && !key.ends_with("job-name"));
                for (key, value) in map {
                    let is_address =
                        ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"].contains(&key.as_str());
                    if is_address && value != "None" && value[0] != "None" {
                        *value = "any".into()
                    } else {
                        mask(value)
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(mask),
            Value::String(name) if name.starts_with("kube-api-access-") => *name = "any".into(),
            _ => {}
        }
    }
    let mut object = with(object.clone(), json!({"metadata": null, "status": null}));
    mask(&mut object);
    object
}

/// What the API server would make of `declared` if it had never seen it.
fn fresh(lab: &Lab, row: &Row, declared: &Value) -> Value {
    let mut twin = with(declared.clone(), json!({"metadata": {"name": "$-twin"}}));
    // The live Service holds the addresses that it asks for.
    if twin["kind"] == "Service" {
        let spec = twin["spec"].as_object_mut().unwrap();
        spec.retain(|key, value| key != "healthCheckNodePort" && (key != "clusterIP" || value == "None"));
        spec["ports"][0].as_object_mut().unwrap().remove("nodePort");
    }
    let collection = row.reference.strip_suffix(text(&declared["metadata"]["name"])).unwrap();
    lab.send("POST", collection, "?dryRun=All", "json", &twin).unwrap()
}

/// What stays the same unless the object is replaced.
fn identity(live: &Value) -> Value {
    let ip = if live["spec"]["type"] == "ExternalName" { &Value::Null } else { &live["spec"]["clusterIP"] };
    json!([live["metadata"]["uid"], ip, live["spec"]["ports"][0]["nodePort"]])
}

/// The step that `windlass plan` has for each row.
fn plan(lab: &Lab, rows: &[Row], objects: impl Iterator<Item = Value>) -> Vec<String> {
    let ran = lab.cli("plan -f - -o json", &lab.manifest("$", inline(objects)).to_string());
    let plan: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let plan = &plan["installations"][0];
    let step_of = |row: &Row| {
        let (kind, name) = (text(&row.objects[0]["kind"]), text(&row.objects[0]["metadata"]["name"]));
        let refusal = items(&plan["refusals"]).iter().map(|refusal| text(&refusal["message"])).find(|message| {
            message.starts_with(&format!("{kind} ")) && message.split(':').next().unwrap().ends_with(name)
        });
        let step = items(&plan["steps"]).iter().find(|step| step["kind"] == kind && step["name"] == name);
        match refusal {
            Some(message) if message.contains("never replaced") => "Refused",
            Some(message) => message,
            None => step.map_or("nothing", |step| text(&step["action"])),
        }
        .to_owned()
    };
    rows.iter().map(step_of).collect()
}

#[test]
fn every_field_can_be_changed_and_changed_back_as_the_plan_says() {
    let lab = Lab::new("table");
    let rows = rows(&lab);
    let release =
        |side: usize| rows.iter().map(move |row| row.objects[if row.is_refused() { 0 } else { side }].clone());
    lab.declare("$", inline(release(0)));
    settle(&lab);
    let mut faults = Vec::new();
    for (leg, side) in [(0, 1), (1, 0)] {
        let before = Vec::from_iter(rows.iter().map(|row| identity(&lab.get(&row.reference))));
        for (row, planned) in rows.iter().zip(plan(&lab, &rows, rows.iter().map(|row| row.objects[side].clone()))) {
            let expected = if row.is_refused() && side == 0 { "nothing" } else { &row.steps[leg] };
            if planned != expected {
                faults.push(format!("{} to side {side}: the plan has {planned}, not {expected}", row.reference));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        if side == 1 {
            lab.declare("$", inline(release(1)))
        } else {
            drop(lab.cli("rollback $", "").ok())
        }
        settle(&lab);
        for ((row, declared), before) in rows.iter().zip(release(side)).zip(before) {
            let live = lab.get(&row.reference);
            let differences = json_patch::diff(&comparable(&live), &comparable(&fresh(&lab, row, &declared)));
            let now = identity(&live);
            let kept = (0..3).all(|at| before[at] == now[at] || before[at].is_null() || now[at].is_null());
            let managers =
                items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["manager"] == "windlass").count();
            if !differences.is_empty() || kept == (row.steps[leg] == "Replace") || managers != 1 {
                faults.push(format!(
                    "{} at side {side}: {before} is {now}, has {managers} entries, lacks {differences}",
                    row.reference
                ));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
