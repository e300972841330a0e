//! The declared fields that are left to the operator or the platform, once one of them has filled them in.
//!
//! The body of an apply carries their live values, and the entry records the digest of each declared value, to tell
//! when a revision changes it. Nothing tells why a controller made a change, so every change of these shapes is
//! yielded, also a rule in a NetworkPolicy's empty `ingress`. Kubernetes records one manager for a list that is applied
//! whole, so kubectl's item is yielded too if a controller writes that list before the repair.

use super::{
    field::{Field, Holder, below, is_empty},
    takeover,
};
use crate::{
    apply::{Claim, Desired, Live, Yielded},
    crd::transition::first_uncovered,
    manifest::{
        Class, Digest, Injection, Json,
        kinds::crd::{Crd, service_of},
        marks::managed_fields::{self, has_key, is_installer, is_kubectl, is_windlass, list_key},
    },
};
use serde_json::Value;

/// A declared field whose value another manager has set.
pub struct Rewritten<'o> {
    pub record: Yielded,
    pub place: Place,
    pub live: &'o Value,
}

/// One field of an object, in each of the notations that are needed.
#[derive(Clone, Default)]
pub struct Place {
    /// A JSON pointer into the declared object.
    pub pointer: String,
    /// The way to it through a field set of `managedFields`.
    pub members: Field,
    /// For people.
    name: String,
}

impl Place {
    fn then(&self, token: &str, member: &str, name: String) -> Self {
        Self {
            pointer: format!("{}/{}", self.pointer, token.replace('~', "~0").replace('/', "~1")),
            members: self.members.then(member),
            name,
        }
    }

    fn field(&self, key: &str) -> Self {
        let name = if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) };
        self.then(key, &format!("f:{key}"), name)
    }

    fn item(&self, index: usize, member: &str, item: &Value) -> Self {
        let index = index.to_string();
        self.then(&index, member, format!("{}[{}]", self.name, item["name"].as_str().unwrap_or(&index)))
    }
}

/// The fields of `object` that keep their live values.
pub fn find<'o>(desired: &Desired, live: &Live, object: &'o Value, claim: Claim) -> Vec<Rewritten<'o>> {
    let entries = managed_fields::entries(&object["metadata"]).filter(|entry| !is_windlass(entry));
    let others: Vec<Holder> = entries.map(|entry| (entry, &entry["fieldsV1"])).collect();
    if others.is_empty() {
        return Vec::new();
    }
    let body = desired.body();
    let installers = if claim == Claim::Adopt { takeover::former_installers(object, &body) } else { [].into() };
    let is_platform =
        |entry: &Value| !is_kubectl(entry) && !is_installer(entry) && !installers.contains(entry["manager"].text());
    let mut found = Vec::new();
    walk(&body, object, &others, &Place::default(), &mut |place, declared, now, holders| {
        let manager = holders[0].0["manager"].text().into();
        let record = Yielded { field: place.name.clone(), manager, declared: Digest::of(declared) };
        let is_allowed = match (desired.entry.id.class(), place.pointer.as_str()) {
            (Class::Crd, "/spec/versions") => {
                first_uncovered(Crd(object), Crd(&body)).is_none() && Crd(object).storage() == Crd(&body).storage()
            }
            // That is kept anyway.
            (Class::Crd, pointer) if pointer.ends_with("/caBundle") => false,
            (Class::Crd, pointer) if pointer.starts_with("/spec/conversion") => Crd(object).converts_by_webhook(),
            _ => covers(now, declared) || is_in_own_webhook(desired, &body, object, place),
        };
        // Hooks fill such a key in with kubectl, and a person's value is data just as well.
        let is_blank_key = desired.entry.id.has_keys() && !place.pointer.starts_with("/metadata/") && *declared == "";
        if (is_blank_key || holders.iter().all(|(entry, _)| is_platform(entry)))
            && is_allowed
            && !is_reserved(desired, &body, place)
            && is_declared_as_before(desired, live, declared, &record)
        {
            found.push(Rewritten { record, place: place.clone(), live: now });
        }
    });
    found
}

/// Makes a CRD's yielded fields part of what is desired, since its stored objects are checked against that.
pub fn adopt_into(desired: &mut Desired, live: &Live) {
    let Some(object) =
        live.object.as_ref().filter(|_| desired.entry.id.class() == Class::Crd && !live.seen.owners.is_empty())
    else {
        return;
    };
    let found = find(desired, live, object, Claim::Own).into_iter();
    desired.yielded = found.map(|field| (field.record, field.place.pointer, field.live.clone())).collect();
}

/// Calls `visit` for each field that others hold as a whole, and that has another value than the declared one.
fn walk<'o>(
    declared: &Value,
    live: &'o Value,
    holders: &[Holder<'o>],
    place: &Place,
    visit: &mut impl FnMut(&Place, &Value, &'o Value, &[Holder<'o>]),
) {
    if holders.is_empty() || declared == live {
        return;
    }
    if holders.iter().all(|(_, fields)| fields.fields().next().is_none()) {
        return visit(place, declared, live, holders);
    }
    for (key, value) in declared.fields() {
        walk(value, &live[key], &below(holders, &format!("f:{key}")), &place.field(key), visit);
    }
    let members = holders.iter().flat_map(|(_, fields)| fields.fields());
    let keys: Vec<(&String, Value)> = members.filter_map(|(member, _)| Some((member, list_key(member)?))).collect();
    for (index, item) in declared.items().iter().enumerate() {
        if let Some((member, key)) = keys.iter().find(|(_, key)| has_key(item, key))
            && let Some(twin) = live.items().iter().find(|twin| has_key(twin, key))
        {
            walk(item, twin, &below(holders, member), &place.item(index, member, item), visit);
        }
    }
}

/// Whether all that is declared remains, with nothing but additions and filled placeholders beside it.
fn covers(live: &Value, declared: &Value) -> bool {
    // An empty text in a list is a value, such as the core API group.
    let remains =
        |item: &Value| live.items().iter().any(|twin| if item.is_string() { twin == item } else { covers(twin, item) });
    match declared {
        _ if is_empty(declared) => true,
        Value::Object(map) => map.iter().all(|(key, value)| covers(&live[key], value)),
        Value::Array(items) => items.iter().all(remains),
        _ => live == declared,
    }
}

/// The declared webhook that a place is in.
fn webhook_at<'b>(body: &'b Value, place: &Place) -> Option<&'b Value> {
    let (index, _) = place.pointer.strip_prefix("/webhooks/")?.split_once('/')?;
    body["webhooks"].get(index.parse::<usize>().ok()?)
}

/// Whether a place is in a webhook that calls one of the installation's Services, as declared and as it is now.
fn is_in_own_webhook(desired: &Desired, body: &Value, object: &Value, place: &Place) -> bool {
    let is_own = |hook: &Value| service_of(&hook["clientConfig"]).is_some_and(|id| desired.services.contains(&id));
    webhook_at(body, place).is_some_and(|declared| {
        is_own(declared) && object["webhooks"].items().iter().any(|now| now["name"] == declared["name"] && is_own(now))
    })
}

/// Rights, the trust in a certificate that Windlass looks after, and a webhook that must fail open are never yielded.
fn is_reserved(desired: &Desired, body: &Value, place: &Place) -> bool {
    let has_bundles = matches!(desired.declared.injection, Some(Injection::CaBundle | Injection::FilledCaBundles));
    let is_opened = webhook_at(body, place).is_some_and(|hook| desired.opened.contains(hook["name"].text()));
    matches!(desired.entry.id.class(), Class::Role | Class::Binding) && !place.pointer.starts_with("/metadata/")
        || has_bundles && place.pointer.ends_with("/caBundle")
        || is_opened && place.pointer.ends_with("/failurePolicy")
}

/// Without a record, that is taken for granted of a placeholder, and of an object that the revision leaves as it is.
fn is_declared_as_before(desired: &Desired, live: &Live, declared: &Value, record: &Yielded) -> bool {
    match desired.entry.yielded.iter().find(|known| known.field == record.field) {
        Some(known) => known.declared == record.declared,
        None => is_empty(declared) || live.seen.digest == desired.entry.digest(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_additions_and_filled_placeholders_leave_the_declared_value_whole() {
        for (declared, live, expected) in [
            (json!(""), json!("filled"), true),
            (json!([]), json!([1]), true),
            (json!(["a"]), json!(["b", "a"]), true),
            (json!([{"name": "a", "token": ""}]), json!([{"name": "a", "token": "t", "scope": "*"}]), true),
            (json!({"app": "a"}), json!({"app": "a", "hash": "1"}), true),
            (json!("a"), json!("b"), false),
            (json!(0), json!(1), false),
            (json!(false), json!(true), false),
            (json!(["a", "b"]), json!(["a", "c"]), false),
            (json!([{"groups": [""]}]), json!([{"groups": ["apps"]}]), false),
            (json!({"app": "a"}), json!({"hash": "1"}), false),
        ] {
            assert_eq!(covers(&live, &declared), expected, "{declared} as {live}");
        }
    }
}
