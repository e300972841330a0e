//! Templates stand in for charts here: `<a>` is a made-up value, and `[...]` is encoded in base64.

use super::{trace::*, *};
use crate::manifest::{
    Chart, Declared, Json, ObjectId, Revision,
    rendered::made_up::{Place, decoded},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

type Keys<'k> = &'k [(&'k str, &'k str)];

fn word(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn text(template: &str, seed: u64) -> String {
    let mut text = template.replace("<a>", &word(seed, 16)).replace("<b>", &word(!seed, 16));
    while let Some((before, rest)) = text.rsplit_once('[') {
        let (inner, after) = rest.split_once(']').unwrap();
        text = format!("{before}{}{after}", STANDARD.encode(inner));
    }
    text
}

fn secret(keys: Keys, seed: u64) -> Value {
    let data: Value = keys.iter().map(|(key, template)| (*key, STANDARD.encode(text(template, seed)))).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "login"}, "data": data})
}

fn rendered(keys: Keys, seed: u64) -> Revision {
    let (kept, twin) = (secret(keys, seed), secret(keys, seed ^ 0x5555));
    let varying =
        kept["data"].fields().filter(|(key, value)| twin["data"][key] != **value).map(|(key, value)| Varying {
            place: Place {
                object: ObjectId::of(&kept),
                pointer: format!("/data/{key}"),
                pattern: Vec::new(),
                rendered: value.text().into(),
            },
            texts: [twin["data"][key].text().into(), value.text().into()],
        });
    let mut made_up = trace(varying.collect(), &[]).unwrap();
    let mut revision = Revision { objects: vec![Declared::new(&kept, None)], ..Revision::default() };
    locate(&mut made_up, &revision, &BTreeSet::from(["given".to_owned()]));
    revision.chart = Some(Chart { made_up: Some(made_up), ..Chart::default() });
    revision
}

/// The Secret's texts after an upgrade from `old` to `new`, or the fields that are at risk.
fn upgraded(old: Keys, new: Keys, seed: u64, has_record: bool) -> Result<BTreeMap<String, String>, Vec<String>> {
    let (untraced, regenerate, now) = (&BTreeSet::new(), &BTreeMap::new(), Timestamp::now());
    let mut before = rendered(old, seed);
    carry(&mut before, &Present { live: &BTreeMap::new(), untraced, previous: None, regenerate, now }).unwrap();
    let live = &[(before.objects[0].id.clone(), before.objects[0].body())].into();
    let (mut after, previous) = (rendered(new, seed.wrapping_add(1)), Some(&before).filter(|_| has_record));
    let risks = carry(&mut after, &Present { live, untraced, previous, regenerate, now }).unwrap().risks;
    let body = after.objects[0].body();
    let texts = body["data"].fields().map(|(key, value)| (key.clone(), decoded(value.text()).unwrap()));
    if risks.is_empty() { Ok(texts.collect()) } else { Err(risks.into_iter().map(|risk| risk.field).collect()) }
}

const URL: &str = "postgres://app:<a>@db:5432";

proptest! {
    #[test]
    fn live_values_are_carried_into_any_new_text(seed: u64, has_record: bool) {
        let upgrades: [(Keys, Keys); 8] = [
            (&[("word", "<a>")], &[("word", "<a>"), ("user", "admin")]),
            (&[("url", URL)], &[("url", "postgresql://app:<a>@other/db?ssl=on")]),
            (&[("word", "<a>")], &[("word", "<a>"), ("url", URL), ("auth", "{\"auth\": \"[app:<a>]\"}")]),
            (&[("word", "<a>"), ("url", URL)], &[("word", "<a>"), ("url", "host=db password=<a>")]),
            (&[("file", "one: <a>\ntwo: <b>\n")], &[("file", "# settings\ntwo: <b>\nport: 1\none: <a>\n")]),
            (&[("file", "one: <a>\n")], &[("file", "one: <a>\nport: 1\n")]),
            (&[("twice", "[<a>]")], &[("twice", "[<a>]")]),
            (&[("one", "<a>"), ("two", "<b>")], &[("one", "<a>"), ("two", "<b>"), ("both", "<b>:<a>")]),
        ];
        for (old, new) in upgrades {
            let expected = new.iter().map(|(key, template)| (key.to_string(), text(template, seed))).collect();
            prop_assert_eq!(upgraded(old, new, seed, has_record), Ok(expected), "{:?}", new);
        }
    }
}

#[test]
fn a_value_that_would_be_lost_is_at_risk_unless_the_user_replaces_it() {
    let password: Keys = &[("word", "<a>")];
    let upgrades: [(Keys, Keys, Option<&str>); 5] = [
        (password, &[("word", "given")], None),
        (password, &[("word", "changeme")], Some("data.word")),
        (password, &[("renamed", "<a>")], Some("data.word")),
        (&[("file", "one: <a>\ntwo: <b>\n")], &[("file", "one: <a>\n")], Some("data.file")),
        (password, &[("word", "first = <a> and\nsecond = <b> and")], Some("data.word")),
    ];
    for (old, new, expected) in upgrades {
        assert_eq!(upgraded(old, new, 1, true).err(), expected.map(|field| vec![field.to_owned()]), "{new:?}");
    }
}

#[test]
fn a_made_up_key_that_the_release_drops_stays() {
    assert_eq!(upgraded(&[("word", "<a>")], &[("user", "admin")], 1, true).unwrap()["word"], word(1, 16));
}

#[test]
fn the_time_of_a_render_and_the_order_of_a_map_are_not_made_up() {
    let year = Timestamp::now().strftime("%Y");
    for (one, other) in [
        (format!("{year}-01-02T03:04:05Z"), format!("{year}-01-02T03:04:06Z")),
        ("first,second".into(), "second,first".into()),
    ] {
        let place = Place {
            object: ObjectId::new("", "Secret", "a", "b"),
            pointer: "/data/a".into(),
            pattern: Vec::new(),
            rendered: String::new(),
        };
        let varying = Varying { place, texts: [one, other].map(|text| STANDARD.encode(text)) };
        assert!(trace(vec![varying], &[]).unwrap().places.is_empty());
    }
}
