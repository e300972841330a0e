//! The chart's objects, and what has become of them between two moments.

use super::rounds::{Flaw, PHASES, Release};
use crate::{model::plans, support::*};
use std::collections::BTreeMap;

/// Where the Deployment is among the objects.
const APP: usize = 3;

impl Release {
    /// Every release has the Deployment.
    pub fn objects(&self) -> Vec<Value> {
        let mut editions = self.editions;
        editions[APP].get_or_insert(0);
        let chosen = editions.iter().enumerate().filter_map(|(index, edition)| {
            let mut object = plans::objects((*edition)?)[index].take();
            if index == APP && self.flaw == Some(Flaw::Image) {
                object["spec"]["template"]["spec"]["containers"][0]["image"] = "broken".into();
            }
            Some(object)
        });
        let hooks = self.hooks.iter().map(|phase| {
            hook(job(phase, if self.flaw == Some(Flaw::Hook(phase)) { "broken" } else { "j:1" }), phase, None)
        });
        let invalid = (self.flaw == Some(Flaw::Invalid)).then(|| config_map("Not_A_Name", json!({})));
        chosen.chain(hooks).chain(invalid).collect()
    }
}

/// The reference of each object that a history can have, by its name. No two have the same name.
pub fn references(api: &Api) -> BTreeMap<String, String> {
    let jobs = PHASES.map(|phase| job(phase, ""));
    let all = plans::objects(0).into_iter().chain(jobs).chain([widget("one", json!({}))]).map(|mut object| {
        if object["kind"] == "Job" {
            object["metadata"]["namespace"] = "$".into();
        }
        (api.fill(text(&object["metadata"]["name"])), reference(&object))
    });
    all.collect()
}

/// The objects that exist, without what changes when nobody edits them, and how far the audit log has come.
pub struct Snapshot {
    objects: BTreeMap<String, Value>,
    mark: u64,
}

impl Snapshot {
    /// Waits for the deletions that Kubernetes has yet to finish by itself.
    pub fn settled(member: &Api) -> Self {
        eventually(|| {
            let snapshot = Self::of(member);
            let is_going = |object: &Value| {
                let metadata = &object["metadata"];
                metadata["deletionTimestamp"].is_string() && !metadata["finalizers"].to_string().contains("windlass")
            };
            if snapshot.objects.values().any(is_going) {
                Err("an object is being deleted".into())
            } else {
                Ok(snapshot)
            }
        })
    }

    fn of(member: &Api) -> Self {
        let mark = member.plane.audit_end();
        let noise = json!({"status": null, "metadata": {"managedFields": null, "resourceVersion": null}});
        let live = references(member).into_iter().map(|(name, reference)| (name, member.get(&reference)));
        let found =
            live.filter(|(_, object)| !object.is_null()).map(|(name, object)| (name, with(object, noise.clone())));
        Self { objects: found.collect(), mark }
    }

    pub fn has(&self, name: &str) -> bool {
        self.objects.contains_key(name)
    }

    pub fn is_broken(&self, job: &str) -> bool {
        self.objects.get(job).is_some_and(|job| job["spec"]["template"]["spec"]["containers"][0]["image"] == "broken")
    }

    /// What has become of each object since, in the words of a plan.
    pub fn changes(&self, member: &Api) -> BTreeMap<String, &'static str> {
        let now = Self::of(member);
        let change = |name: &String| match (self.objects.get(name), now.objects.get(name)) {
            (old, new) if old == new => None,
            (Some(old), Some(new)) if old["metadata"]["uid"] == new["metadata"]["uid"] => Some("Update"),
            (Some(_), Some(_)) => Some("Replace"),
            (Some(_), None) => Some("Delete"),
            (None, _) => Some("Create"),
        };
        references(member).into_keys().filter_map(|name| change(&name).map(|action| (name, action))).collect()
    }

    /// The hooks that have been started since, in order.
    pub fn hooks_run(&self, member: &Api) -> Vec<String> {
        let started = member.plane.audit("admin", self.mark).into_iter().filter(|entry| {
            let target = &entry["objectRef"];
            entry["responseStatus"]["code"] == 201
                && target["namespace"] == member.id
                && PHASES.contains(&text(&target["name"]))
                && !text(&entry["requestURI"]).contains("dryRun")
        });
        started.map(|entry| text(&entry["objectRef"]["name"]).into()).collect()
    }
}
