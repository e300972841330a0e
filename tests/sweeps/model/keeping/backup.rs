//! Backups as docs/operations.md has them, with the operator's own data beside.

use super::oracle::Kept;
use crate::support::*;

#[derive(Clone)]
pub struct Backup {
    windlass: Vec<Value>,
    data: Vec<Value>,
    /// What the data held, and how often its password had been regenerated.
    pub kept: Kept,
    pub regenerate: usize,
}

fn copies(lab: &Lab, arguments: &str) -> Vec<Value> {
    let listed: Value = serde_json::from_str(&lab.kubectl(&format!("get {arguments} -o json"), "").ok()).unwrap();
    let server_side =
        json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "ownerReferences": null}});
    let own = items(&listed["items"]).iter().filter(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    own.map(|object| with(object.clone(), server_side.clone())).collect()
}

impl Backup {
    pub fn take(lab: &Lab, kept: &Kept, regenerate: usize) -> Self {
        let windlass = [copies(lab, "configmaps,secrets -n $-sys"), copies(lab, "windlass")].concat();
        Self { windlass, data: copies(lab, "configmaps,secrets -n $"), kept: kept.clone(), regenerate }
    }

    /// Writes Windlass's own objects over those that the cluster has. The data stays as it is.
    pub fn restore_over(&self, lab: &Lab) {
        for object in &self.windlass {
            let name = format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
            let is_there = lab.kubectl(&format!("get -n $-sys {name}"), "").code == 0;
            match is_there {
                true if object["immutable"] == true => continue,
                true => lab.kubectl("replace -f -", &object.to_string()).ok(),
                false => lab.kubectl("create -f -", &object.to_string()).ok(),
            };
        }
    }

    pub fn restore_into_empty(&self, lab: &Lab) {
        lab.apply(object("v1", "Namespace", "$"));
        lab.kubectl("create -f -", &stream(self.data.iter().chain(&self.windlass).cloned())).ok();
    }
}
