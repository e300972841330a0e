//! The webhook configurations that an operator has made itself.

use super::heirs::Heirs;
use crate::{
    api::{DeletionPolicy, names},
    apply::{self, Doomed, Entry},
    cluster::{Detail, Path},
    install::installation::Installation,
    manifest::{Class, Json, ObjectId, Resource, kinds::crd::service_of, marks::data},
    problem::Result,
    progress::Progress,
    store::Inventory,
};
use serde_json::Value;

/// The webhook configurations that the operator made itself, and that would point at nothing after an uninstall.
pub async fn find(installation: &Installation, inventory: &Inventory) -> Result<Vec<(Entry, Value)>> {
    let (engine, mut going, mut found) = (&installation.engine, Vec::new(), Vec::new());
    let heirs = Heirs::of(installation);
    for entry in inventory
        .entries
        .iter()
        .filter(|entry| entry.id.class() == Class::Service && heirs.of_object(&entry.id).is_none())
    {
        if engine.seen(entry).await?.is_some_and(|seen| engine.owner.owns(&seen) && !engine.owner.shares(&seen)) {
            going.push(&entry.id);
        }
    }
    if going.is_empty() {
        return Ok(found);
    }
    let points_at_going =
        |hook: &Value| service_of(&hook["clientConfig"]).is_some_and(|service| going.contains(&&service));
    for (plural, kind) in [
        ("validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
        ("mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
    ] {
        let resource = Resource::new("admissionregistration.k8s.io", "v1", plural);
        for live in installation.observer().await?.list(Path::all(&resource), Detail::Full).await? {
            let (metadata, hooks) = (&live["metadata"], live["webhooks"].items());
            let declared_or_kept = metadata["labels"].get(names::MANAGED).is_some() || data::is_marked(&live);
            if !hooks.is_empty() && hooks.iter().all(points_at_going) && !declared_or_kept {
                let id = ObjectId::new(&resource.group, kind, "", metadata["name"].text());
                found.push((Entry::new(id, &resource), live));
            }
        }
    }
    Ok(found)
}

pub async fn remove(installation: &Installation, inventory: &Inventory, policy: DeletionPolicy) -> Result<Progress> {
    let mut waits = Vec::new();
    for (entry, live) in find(installation, inventory).await? {
        let sparing = installation.sparing(policy);
        let deletion = apply::delete(&installation.engine, Doomed::of(&entry, &live), sparing).await;
        // One that only someone else's finalizer holds is no reason to wait.
        if let Progress::Waiting(wait) = deletion.map_err(|failure| failure.about(&entry.id))?
            && live["metadata"]["finalizers"].strings().all(|finalizer| finalizer == names::HOLD_FINALIZER)
        {
            waits.push(wait);
        }
    }
    Ok(Progress::after(waits))
}
