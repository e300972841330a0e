//! Giving ownerReferences the UIDs that their owners have now. The garbage collector deletes an object with an old one.

use super::spool::{self, Spool};
use crate::{
    cluster::{Client, Error, discovery::Discovery},
    manifest::{Digest, Json, ObjectId},
};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;

pub(super) struct Owners<'o> {
    client: Client,
    spool: &'o Spool,
    discovery: Discovery,
    /// By the spool's keys. `None` is for an owner outside the snapshot that does not exist.
    uids: Mutex<HashMap<Digest, Option<Box<str>>>>,
}

/// What has become of an object's ownerReferences.
#[derive(Default)]
pub(super) struct Links {
    /// The owners that are in the snapshot, and do not exist yet.
    pub awaited: Vec<ObjectId>,
    /// The owners that neither exist nor are in the snapshot.
    pub gone: Vec<String>,
}

impl Links {
    /// An object that has outlived its owner still names it, and the garbage collector may come for it at any moment.
    pub fn drop_awaited(&self, live: &mut Value) {
        if let Some(references) = live.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut) {
            references.retain(|reference| !self.awaited.contains(&ObjectId::of_owner(reference, "")));
        }
    }
}

impl<'o> Owners<'o> {
    pub fn new(client: &Client, spool: &'o Spool) -> Self {
        Self { client: client.clone(), spool, discovery: Discovery::default(), uids: Mutex::default() }
    }

    /// Notes an object of the snapshot that exists.
    pub fn learn(&self, index: usize, live: &Value) {
        let item = &self.spool.items[index];
        if item.is_owner {
            self.uids.lock().insert(item.key, uid_of(live));
        }
    }

    /// Leaves the object with references to the owners that exist.
    pub async fn relink(&self, object: &mut Value) -> Result<Links, Error> {
        let (mut links, mut kept) = (Links::default(), Vec::new());
        let references = object.remove_at("/metadata", "ownerReferences").unwrap_or_default();
        let namespace = object["metadata"]["namespace"].text();
        for reference in references.items() {
            let keys = spool::owner_keys(reference, namespace);
            let inside = keys.iter().find(|key| self.spool.find(key).is_some());
            let known = self.uids.lock().get(inside.unwrap_or(&keys[0])).cloned();
            let uid = match known {
                Some(uid) => uid,
                None if inside.is_some() => None,
                None => {
                    let uid = self.discovery.owner(&self.client, reference, namespace).await?.as_ref().and_then(uid_of);
                    self.uids.lock().insert(keys[0], uid.clone());
                    uid
                }
            };
            match uid {
                Some(uid) => kept.push(with_uid(reference, &uid)),
                None if inside.is_some() => links.awaited.push(ObjectId::of_owner(reference, "")),
                None => links.gone.push(format!("{} {}", reference["kind"].text(), reference["name"].text())),
            }
        }
        if !kept.is_empty() {
            object.put(&["metadata", "ownerReferences"], kept);
        }
        Ok(links)
    }
}

fn with_uid(reference: &Value, uid: &str) -> Value {
    let mut reference = reference.clone();
    reference.put(&["uid"], uid);
    reference
}

/// An owner that is being deleted would take its dependents with it.
fn uid_of(owner: &Value) -> Option<Box<str>> {
    owner["metadata"]["deletionTimestamp"].is_null().then(|| owner["metadata"]["uid"].text().into())
}
