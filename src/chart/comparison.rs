//! Comparing two renders of a chart, one object at a time.

use super::{output::HelmOutput, values::mask};
use crate::{
    made_up::trace::Varying,
    manifest::{
        Class, Digest, Json, ObjectId, SecretFields, leaves,
        rendered::made_up::Place,
        text::{
            files,
            limits::{Allowance, Meter},
            yaml,
        },
    },
    problem::Result,
    secrets::SHORTEST,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// A longer text is a whole document, which no message quotes as one.
const LONGEST_QUOTED: usize = 512;

/// A leaf of a rendered object.
struct Field {
    object: ObjectId,
    /// Which object of its kind in the file it is in. Unlike the name, this cannot depend on a secret.
    ordinal: usize,
    pointer: String,
    path: String,
    value: Value,
}

impl Field {
    fn digest(&self) -> Digest {
        Digest::of(&(&self.object.kind, self.ordinal, &self.path, &self.value))
    }
}

/// A file that is broken is named when the revision is made of it.
fn each_field(bytes: &[u8], mut visit: impl FnMut(Field)) {
    let (meter, mut counts) = (Meter::new(Allowance::INSTALLATION), BTreeMap::<String, usize>::new());
    let mut of_object = |mut body: Value| {
        let object = ObjectId::of(&body);
        if object.class() == Class::Secret {
            for (key, value) in body.remove_at("", "stringData").unwrap_or_default().fields() {
                body.put(&["data", key], STANDARD.encode(value.text()));
            }
        }
        let count = counts.entry(object.kind.to_string()).or_default();
        *count += 1;
        leaves::each(&body, &mut |leaf| {
            let (pointer, path, value) = (leaf.pointer.into(), leaf.path.into(), leaf.value.clone());
            visit(Field { object: object.clone(), ordinal: *count, pointer, path, value });
        });
        Ok(())
    };
    drop(yaml::each_within(&meter, "", bytes, |document| files::flatten(document.value, &mut of_object)));
}

/// The fields that one text of a file has and the other lacks.
fn only_in(one: &[u8], other: &[u8]) -> Vec<Field> {
    let (mut known, mut found) = (HashSet::new(), Vec::new());
    each_field(other, |field| known.extend([field.digest()]));
    each_field(one, |field| found.extend((!known.contains(&field.digest())).then_some(field)));
    found
}

/// For each file that differs, the fields of `one` that `other` lacks, each with its twin there.
fn differences(one: &HelmOutput, other: &HelmOutput) -> Result<Vec<(String, Field, Option<Field>)>> {
    let mut found = Vec::new();
    for name in one.templates() {
        let (here, there) = (one.bytes_of(name)?, other.bytes_of(name)?);
        if here == there {
            continue;
        }
        let place = |field: &Field| (field.object.kind.clone(), field.ordinal, field.pointer.clone());
        let mut twins = BTreeMap::from_iter(only_in(&there, &here).into_iter().map(|twin| (place(&twin), twin)));
        for field in only_in(&here, &there) {
            let twin = twins.remove(&place(&field));
            found.push((name.to_owned(), field, twin));
        }
    }
    Ok(found)
}

/// What a render has that depends on the secrets which were masked for its twin: its fields, and the parts of their texts.
pub fn secrets(output: &HelmOutput, twin: &HelmOutput) -> Result<(SecretFields, BTreeSet<String>)> {
    let (mut fields, mut texts) = (SecretFields::default(), BTreeSet::new());
    let mut learn = |text: &str, twin: &str| {
        let parts = mask::differing(text, twin).into_iter().map(str::trim);
        texts.extend(parts.filter(|part| (SHORTEST..=LONGEST_QUOTED).contains(&part.len())).map(String::from));
    };
    for (file, field, same) in differences(output, twin)? {
        // Those are never shown.
        if field.object.class() == Class::Secret && field.pointer.starts_with("/data/") {
            continue;
        }
        match same {
            Some(same) => learn(field.value.text(), same.value.text()),
            // A key may be made of a secret too.
            None => {
                let (key, text) = (field.pointer.rsplit('/').next().unwrap_or_default(), twin.bytes_of(&file)?);
                if !text.is_empty() && !String::from_utf8_lossy(&text).contains(key) {
                    learn(key, "");
                }
            }
        }
        fields.paths.entry(SecretFields::key(&field.object)).or_default().insert(field.path);
    }
    learn(&output.notes()?, &twin.notes()?);
    Ok((fields, texts))
}

/// The texts in which two renders differ whose `lookup` found nothing, and the files that have them.
pub fn varying(one: &HelmOutput, other: &HelmOutput) -> Result<(Vec<Varying>, BTreeSet<String>)> {
    let (mut found, mut files) = (Vec::new(), BTreeSet::new());
    for (file, Field { object, pointer, value, .. }, twin) in differences(one, other)? {
        if let Some((text, twin)) = value.as_str().zip(twin.filter(|twin| twin.object == object)) {
            let place = Place { object, pointer, pattern: Vec::new(), rendered: String::new() };
            found.push(Varying { place, texts: [text.into(), twin.value.text().into()] });
            files.insert(file);
        }
    }
    Ok((found, files))
}

/// Gives each place its text in the render that is kept.
pub fn fill_in(varying: &mut [Varying], files: &BTreeSet<String>, kept: &HelmOutput) -> Result<()> {
    for name in kept.templates().filter(|name| files.contains(*name) || kept.is_record(name)) {
        each_field(&kept.bytes_of(name)?, |field| {
            let is_here =
                |found: &&mut Varying| (&found.place.pointer, &found.place.object) == (&field.pointer, &field.object);
            if let Some(found) = varying.iter_mut().filter(is_here).find(|found| found.place.rendered.is_empty()) {
                found.place.rendered = field.value.text().into();
            }
        });
    }
    Ok(())
}

/// The Secrets and ConfigMaps of a render, with `namespace` for those that name none.
pub fn own_objects(output: &HelmOutput, namespace: &str) -> Result<BTreeSet<ObjectId>> {
    let mut found = BTreeSet::new();
    for name in output.templates() {
        let bytes = output.bytes_of(name)?;
        // Parsing a file of CRDs would take longer than its render.
        let names_one = |line: &str| line.contains("kind") && (line.contains("Secret") || line.contains("ConfigMap"));
        if String::from_utf8_lossy(&bytes).lines().filter(|line| !line.starts_with("      ")).any(names_one) {
            each_field(&bytes, |field| {
                found.extend((field.pointer == "/kind" && field.object.has_keys()).then_some(field.object))
            });
        }
    }
    let placed =
        |id: ObjectId| if id.namespace.is_empty() { ObjectId { namespace: namespace.into(), ..id } } else { id };
    Ok(found.into_iter().map(placed).collect())
}
