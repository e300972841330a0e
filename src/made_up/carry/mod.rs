//! Giving a revision the made-up values that the cluster has.

mod dropped;
mod restarts;

use super::{
    certificates::Renewal,
    pattern::{Found, fill, is_whole, numbers},
    recover::{Form, recover},
    trace,
};
use crate::{
    api::{Finding, names},
    manifest::{
        Class, Declared, Digest, Json, ObjectId, Revision, leaves,
        rendered::made_up::{self, MadeUp, Piece, Place},
    },
    problem::{Problem, Result},
};
use jiff::Timestamp;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

/// What a revision meets.
pub struct Present<'p> {
    /// The objects that `objects_to_read` names, and the Secrets that the revision drops.
    pub live: &'p BTreeMap<ObjectId, Value>,
    /// Those of the live Secrets of which no record tells what is made up.
    pub untraced: &'p BTreeSet<ObjectId>,
    /// The revision that they were made from.
    pub previous: Option<&'p Revision>,
    /// As in the spec.
    pub regenerate: &'p BTreeMap<String, String>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Carried {
    /// For each Secret, the made-up keys that are meant to change, with the digests of their live values.
    pub replaces: BTreeMap<ObjectId, BTreeMap<String, Digest>>,
    /// The Secrets that take new values, each with the reason.
    pub renewed: BTreeMap<ObjectId, &'static str>,
    pub risks: Vec<Finding>,
    /// When the next certificate is due.
    pub renew_at: Option<Timestamp>,
    pub values: Vec<String>,
}

/// Its Secrets, and the objects that have an authority's certificate, which may be in no Secret.
pub fn objects_to_read(revision: &Revision) -> BTreeSet<&ObjectId> {
    let is_read = |object: &&Declared| match object.id.class() {
        Class::Secret => object.injection.is_none(),
        Class::Webhook | Class::ApiService => true,
        _ => revision.made_up().is_some_and(|made_up| {
            let is_certificate = |number: &usize| made_up.fresh[*number].starts_with("-----BEGIN CERTIFICATE");
            made_up
                .places
                .iter()
                .any(|place| place.object == object.id && numbers(&place.pattern).iter().any(is_certificate))
        }),
    };
    let has_secrets = revision.objects_and_hooks().any(|object| object.id.class() == Class::Secret);
    let has_values = revision.made_up().is_none_or(|made_up| !made_up.places.is_empty());
    let wanted = |object: &&Declared| has_secrets && (has_values || object.id.class() == Class::Secret);
    revision.objects_and_hooks().filter(wanted).filter(is_read).map(|object| &object.id).collect()
}

pub fn carry(revision: &mut Revision, present: &Present) -> Result<Carried> {
    let made_up = match (&revision.chart, revision.made_up()) {
        (None, _) => MadeUp::default(),
        (_, Some(made_up)) => made_up.clone(),
        (_, None) => trace::assume(revision, |id, body| match present.live.get(id) {
            Some(live) if !present.untraced.contains(id) && present.previous.is_some_and(Revision::is_traced) => {
                made_up::keys(live).map(String::from).collect()
            }
            _ => made_up::likely_keys(body).map(String::from).collect(),
        }),
    };
    let mut carrier = Carrier::new(&made_up, present, revision);
    carrier.read_live_values();
    carrier.regenerate();
    carrier.renew().map_err(|error| Problem::invalid(format!("cannot renew the chart's certificates: {error}")))?;
    carrier.rehash();
    carrier.find_moved_password(revision);
    for place in made_up.places.iter().filter(|place| !place.pattern.is_empty()) {
        let text = carrier.text_for(place);
        edit(revision, &place.object, |body| leaves::set(body, &place.pointer, text.as_str()));
    }
    for id in
        objects_to_read(revision).into_iter().filter(|id| id.class() == Class::Secret).cloned().collect::<Vec<_>>()
    {
        edit(revision, &id, |body| carrier.finish_secret(&id, body));
    }
    carrier.restart_only_for_changes(revision);
    carrier.carried.risks.sort();
    carrier.carried.risks.dedup();
    Ok(Carried { values: carrier.values, ..carrier.carried })
}

fn edit(revision: &mut Revision, id: &ObjectId, mut change: impl FnMut(&mut Value)) {
    let all = revision.objects.iter_mut().chain(revision.hooks.iter_mut().map(|hook| &mut hook.object));
    for object in all.filter(|object| object.id == *id) {
        let mut body = object.body();
        change(&mut body);
        object.set_body(&body);
    }
}

fn text_in(revision: &Revision, place: &Place) -> Option<String> {
    let mut objects = revision.objects_and_hooks().filter(|object| object.id == place.object);
    objects.find_map(|object| place.text_in(&object.body()).map(String::from))
}

struct Carrier<'c> {
    made_up: &'c MadeUp,
    present: &'c Present<'c>,
    /// What each value is to be.
    values: Vec<String>,
    /// Those that the cluster has.
    live: Found,
    /// Those that change on purpose.
    renewed: BTreeSet<usize>,
    /// The texts that stay as they are, or that have values of their own, by object and pointer.
    own: BTreeMap<(&'c ObjectId, &'c str), Own>,
    carried: Carried,
}

enum Own {
    Text(String),
    Values(Found),
}

impl<'c> Carrier<'c> {
    fn new(made_up: &'c MadeUp, present: &'c Present, revision: &Revision) -> Self {
        let mut values = made_up.fresh.clone();
        // The first places are the plainest, so they have the last word.
        for place in made_up.places.iter().rev() {
            let form = Form { pattern: &place.pattern, like: &made_up.fresh };
            for (number, value) in text_in(revision, place).and_then(|text| form.extract(&text)).unwrap_or_default() {
                values[number] = value;
            }
        }
        let (live, renewed, own, carried) = Default::default();
        Self { made_up, present, values, live, renewed, own, carried }
    }

    fn live_text(&self, place: &Place) -> Option<&'c str> {
        place.text_in(self.present.live.get(&place.object)?)
    }

    fn former_text(&self, place: &Place) -> Option<String> {
        text_in(self.present.previous?, place)
    }

    /// Whether someone has changed a text that has this value since the revision before.
    fn is_edited(&self, number: usize) -> bool {
        let mut places = self
            .made_up
            .places
            .iter()
            .filter(|place| place.key().is_some() && numbers(&place.pattern).contains(&number));
        places.any(|place| self.former_text(place).zip(self.live_text(place)).is_some_and(|(was, now)| was != now))
    }

    /// The same place in the revision before.
    fn former(&self, place: &Place) -> Option<Form<'c>> {
        let made_up = self.present.previous?.made_up()?;
        let former =
            made_up.places.iter().find(|old| (&old.object, &old.pointer) == (&place.object, &place.pointer))?;
        Some(Form { pattern: &former.pattern, like: &made_up.fresh })
    }

    /// The number that a value had in the revision before, if it has stayed in its place.
    fn former_number(&self, number: usize) -> Option<usize> {
        let mut places = self.made_up.places.iter().filter(|place| numbers(&place.pattern) == [number].into());
        places.find_map(|place| numbers(self.former(place)?.pattern).pop_first())
    }

    fn read_live_values(&mut self) {
        let mut places = Vec::from_iter(self.made_up.places.iter().filter(|place| !place.pattern.is_empty()));
        places.sort_by_key(|place| {
            (place.key().is_none(), !is_whole(&place.pattern), place.object.class() != Class::Secret)
        });
        let in_secrets = BTreeSet::from_iter(
            places.iter().filter(|place| place.key().is_some()).flat_map(|place| numbers(&place.pattern)),
        );
        for place in places {
            let Some(live) = self.live_text(place) else { continue };
            let (new, old) = (Form { pattern: &place.pattern, like: &self.made_up.fresh }, self.former(place));
            if place.key().is_none() {
                let authorities =
                    new.extract(live).into_iter().flatten().filter(|(number, _)| !in_secrets.contains(number));
                self.live = authorities.chain(take(&mut self.live)).collect();
                continue;
            }
            let is_as_before = old.is_none_or(|old| old.is_like(new));
            let is_edited = self.former_text(place).is_none_or(|was| was != live);
            // A copy that Windlass wrote only has the values from before a person changed them.
            let is_stale_copy = || {
                let (now, before) = (numbers(new.pattern), old.map_or(usize::MAX, |old| numbers(old.pattern).len()));
                !is_edited && before <= now.len() && now.iter().all(|number| self.live.contains_key(number))
            };
            let found = recover(new, old, live, &self.live).or_else(|| is_stale_copy().then(Found::new));
            let own = match &found {
                _ if is_as_before && is_whole(new.pattern) => Some(Own::Text(live.into())),
                // A person has written the whole text.
                _ if is_as_before && old.is_some() && new.extract(live).is_none() => Some(Own::Text(live.into())),
                Some(found) => is_edited.then(|| Own::Values(found.clone())),
                None if self.is_regenerated(&place.object) => None,
                None => {
                    self.risk(place, "the text around its made-up value changes, and the live value has no clear place in the new text; to keep it, write the new text with that value into the Secret first");
                    None
                }
            };
            self.own.extend(own.map(|own| ((&place.object, place.pointer.as_str()), own)));
            self.live = found.into_iter().flatten().chain(take(&mut self.live)).collect();
        }
        self.live.iter().for_each(|(number, value)| self.values[*number].clone_from(value));
    }

    /// The digest of the text in `regenerate` for a Secret.
    fn request(&self, id: &ObjectId) -> Option<String> {
        self.present.regenerate.get(id.name.as_str()).map(|text| Digest::of(text).short())
    }

    fn is_regenerated(&self, id: &ObjectId) -> bool {
        let used = |live: &'c Value| live["metadata"]["annotations"][names::REGENERATED].text();
        self.request(id).zip(self.present.live.get(id)).is_some_and(|(request, live)| !used(live).contains(&request))
    }

    fn regenerate(&mut self) {
        let places = self.made_up.places.iter().filter(|place| place.object.class() == Class::Secret);
        for place in Vec::from_iter(places.filter(|place| self.is_regenerated(&place.object))) {
            self.carried.renewed.insert(place.object.clone(), "its made-up values are regenerated");
            for number in numbers(&place.pattern) {
                self.values[number].clone_from(&self.made_up.fresh[number]);
                self.live.remove(&number);
                self.renewed.insert(number);
            }
        }
    }

    fn renew(&mut self) -> Result<(), rcgen::Error> {
        let (mut values, previous) = (self.values.clone(), self.present.previous.and_then(Revision::made_up));
        let (is_live, former) =
            (|number| self.live.contains_key(&number), |number| previous?.fresh.get(self.former_number(number)?));
        let (fresh, now) = (&self.made_up.fresh, self.present.now);
        let renewed = Renewal { fresh, values: &mut values, is_live: &is_live, former: &former, now }.run()?;
        (self.values, self.carried.renew_at) = (values, renewed.next);
        self.renewed.extend(renewed.numbers);
        Ok(())
    }

    /// A hash has a new salt at each render, but must follow the password that it is of.
    fn rehash(&mut self) {
        let previous = self.present.previous.and_then(Revision::made_up);
        for (number, source) in &self.made_up.hashed {
            let is_as_before = match source[..] {
                [Piece::Value(password)] => {
                    self.live.contains_key(&password) && (!self.is_edited(password) || self.is_edited(*number))
                }
                _ => self.former_number(*number).and_then(|former| previous?.hashed.get(&former)) == Some(source),
            };
            let password = fill(source, &self.values);
            if is_as_before && self.live.contains_key(number)
                || bcrypt::verify(&password, &self.values[*number]).unwrap_or(false)
            {
                continue;
            }
            // The salt and the cost are Helm's, so each check of a revision comes to the same hash.
            let salt = self.made_up.fresh[*number].parse::<bcrypt::HashParts>();
            if let Ok(hash) =
                salt.and_then(|like| bcrypt::hash_with_salt(&password, like.get_cost(), like.get_salt_raw()))
            {
                self.values[*number] = hash.format_for_version(bcrypt::Version::TwoA);
                self.renewed.insert(*number);
            }
        }
    }

    fn text_for(&mut self, place: &Place) -> String {
        let is_renewed = !numbers(&place.pattern).is_disjoint(&self.renewed);
        if is_renewed && place.key().is_some() && self.present.live.contains_key(&place.object) {
            self.carried.renewed.entry(place.object.clone()).or_insert("what the chart made up for it is renewed");
        }
        let mut values = self.values.clone();
        match self.own.get(&(&place.object, place.pointer.as_str())) {
            Some(Own::Text(text)) if !is_renewed => return text.clone(),
            Some(Own::Values(own)) => {
                let kept = own.iter().filter(|(number, _)| !self.renewed.contains(number));
                kept.for_each(|(number, value)| values[*number].clone_from(value));
            }
            _ => {}
        }
        fill(&place.pattern, &values)
    }

    fn risk(&mut self, place: &Place, message: &str) {
        self.carried.risks.push(Finding::error(
            &place.object,
            &format!("data.{}", place.key().unwrap_or_default()),
            message,
        ));
    }
}
