//! The made-up keys that a revision no longer has.

use super::{Carrier, Present};
use crate::{
    api::{Finding, names},
    made_up::pattern::numbers,
    manifest::{
        Class, Digest, Json, ObjectId, Revision,
        rendered::made_up::{self, Place},
    },
};
use serde_json::Value;
use std::collections::BTreeSet;

impl<'c> Carrier<'c> {
    /// Keeps the made-up keys that the revision drops, and says in annotations what is made up.
    pub(super) fn finish_secret(&mut self, id: &ObjectId, body: &mut Value) {
        let live = self.present.live.get(id).unwrap_or(&Value::Null);
        let places = self.made_up.places.iter().filter(|place| place.object == *id);
        let mut keys = BTreeSet::from_iter(places.filter_map(Place::key));
        for key in
            made_up::keys(live).filter(|key| !keys.contains(key) && live["data"][key].is_string()).collect::<Vec<_>>()
        {
            let (now, declared) = (&live["data"][key], body["data"][key].text());
            if self.is_regenerated(id) || self.made_up.given.contains(&Digest::of(&declared)) {
                continue;
            }
            if declared.is_empty() || now == declared {
                body.put(&["data", key], now.clone());
                keys.insert(key);
            } else {
                let message = "its made-up value would give way to one that the release has fixed";
                self.carried.risks.push(Finding::error(id, &format!("data.{key}"), message));
            }
        }
        let is_dropped = |key: &&str| body["data"][key].text().is_empty() && !self.is_regenerated(id);
        for key in Vec::from_iter(made_up::likely_keys(live).filter(is_dropped)) {
            if self.present.untraced.contains(id) {
                body.put(&["data", key], live["data"][key].clone());
                keys.insert(key);
            }
        }
        let changed = keys.iter().filter(|key| live["data"][key].is_string() && live["data"][key] != body["data"][key]);
        self.carried
            .replaces
            .insert(id.clone(), changed.map(|key| ((*key).into(), Digest::of(&live["data"][key]))).collect());
        if keys.is_empty() {
            return;
        }
        body.put(&["metadata", "annotations", names::MADE_UP], Vec::from_iter(keys).join(","));
        let (request, used) = (self.request(id), live["metadata"]["annotations"][names::REGENERATED].text());
        let used = BTreeSet::from_iter(used.split(',').filter(|digest| !digest.is_empty()).chain(request.as_deref()));
        if !used.is_empty() {
            body.put(&["metadata", "annotations", names::REGENERATED], Vec::from_iter(used).join(","));
        }
    }

    /// The made-up keys that the cluster has. Where no revision has traced them, they are the likely ones.
    fn former_keys(&self) -> Vec<(&'c ObjectId, &'c str)> {
        let Present { live, previous, .. } = *self.present;
        match previous.and_then(Revision::made_up) {
            Some(traced) => traced.places.iter().filter_map(|old| Some((&old.object, old.key()?))).collect(),
            None => {
                let secrets = live.iter().filter(|(id, _)| id.class() == Class::Secret);
                secrets.flat_map(|(id, live)| made_up::likely_keys(live).map(move |key| (id, key))).collect()
            }
        }
    }

    /// A password that comes under a new key or Secret would be a new one, while the data still needs the old.
    pub(super) fn find_moved_password(&mut self, revision: &Revision) {
        let is_new = |number: &usize| {
            !self.live.contains_key(number)
                && !self.renewed.contains(number)
                && !self.values[*number].contains("-----BEGIN ")
        };
        let is_new_password = |place: &&Place| {
            place.key().is_some() && self.live_text(place).is_none() && numbers(&place.pattern).iter().any(is_new)
        };
        let Some(new) = self.made_up.places.iter().find(is_new_password) else { return };
        let used = BTreeSet::from_iter(revision.used());
        for (id, key) in self.former_keys() {
            let live = self.present.live.get(id).and_then(|live| live["data"][key].as_str());
            let is_password =
                live.is_some_and(|live| made_up::decoded(live).is_none_or(|text| !text.contains("-----BEGIN ")));
            let stays = match revision.objects_and_hooks().find(|object| object.id == *id) {
                Some(secret) => {
                    let (body, mut places) = (secret.body(), self.made_up.places.iter());
                    // An earlier check of this revision may have put the key back.
                    let is_declared =
                        !body["data"][key].text().is_empty() && made_up::keys(&body).all(|kept| kept != key);
                    is_declared || places.any(|place| place.object == *id && place.key() == Some(key))
                }
                None => used.contains(id),
            };
            if is_password && !stays && !self.is_regenerated(id) && self.request(&new.object).is_none() {
                let message = format!(
                    "the release no longer has this made-up value, and makes up a new one for key {} of {}; to keep it, copy it there first, and set adopt: true if that Secret is new",
                    new.key().unwrap_or_default(),
                    new.object
                );
                self.carried.risks.push(Finding::error(id, &format!("data.{key}"), &message));
            }
        }
    }
}
