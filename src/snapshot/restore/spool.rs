//! A snapshot that has been read to its end and found sound. Its objects wait in a temporary file, since they may not fit
//! into memory, and the archive may change meanwhile.

use crate::{
    manifest::{Digest, Json, ObjectId, text::json_text},
    problem::{Problem, Result},
    snapshot::{
        Header,
        archive::{self, Content},
    },
};
use derive_more::Display;
use jiff::Timestamp;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::FileExt,
};

pub struct Spool {
    pub header: Header,
    pub(super) kinds: Vec<Kind>,
    /// In the order in which they are written.
    pub(super) items: Vec<Item>,
    pub(super) namespaces: BTreeSet<String>,
    by_key: HashMap<Digest, usize>,
    schemas: BTreeMap<String, Value>,
    file: File,
}

#[derive(Clone, PartialEq, Display)]
#[display("kind {kind} of {}", if group.is_empty() { "Kubernetes" } else { group })]
pub(super) struct Kind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

pub(super) struct Item {
    pub kind: usize,
    /// Secrets and ConfigMaps have 0, and any other object one more than its deepest owner.
    pub level: u32,
    pub is_owner: bool,
    pub key: Digest,
    created: i64,
    offset: u64,
    length: usize,
}

/// What an object is known by. All of a large snapshot's names would take too much memory.
pub(super) fn key(id: &ObjectId) -> Digest {
    Digest::of(id)
}

/// The keys that an ownerReference may stand for: that of an owner in the same namespace, or of a cluster-scoped one.
pub(super) fn owner_keys(reference: &Value, namespace: &str) -> [Digest; 2] {
    [namespace, ""].map(|namespace| key(&ObjectId::of_owner(reference, namespace)))
}

impl Spool {
    pub fn read(source: impl Read) -> Result<Self> {
        let mut out = BufWriter::new(tempfile::tempfile().map_err(failed)?);
        let (mut kinds, mut items, mut by_key) = (Vec::new(), Vec::<Item>::new(), HashMap::new());
        let (mut schemas, mut namespaces, mut references) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        let header = archive::read(source, |content| {
            let object = match content {
                Content::Object(object) => object,
                Content::Schema(crd, schema) => {
                    schemas.insert(crd.to_owned(), schema);
                    return Ok(());
                }
            };
            let (id, metadata) = (ObjectId::of(&object), &object["metadata"]);
            let version = object["apiVersion"].text().rsplit('/').next().unwrap_or_default().to_owned();
            if [&*version, &id.kind, &id.name].iter().any(|part| part.is_empty()) {
                return Err(Problem::invalid("an object needs apiVersion, kind and metadata.name"));
            }
            if by_key.insert(key(&id), items.len()).is_some() {
                return Err(Problem::invalid(format!("{id} is in it twice")));
            }
            let owners = metadata["ownerReferences"].items().iter();
            references.extend(owners.map(|reference| (items.len(), owner_keys(reference, &id.namespace))));
            let (text, kind) =
                (object.to_string(), Kind { group: id.group.to_string(), version, kind: id.kind.to_string() });
            let known = kinds.iter().position(|known| *known == kind);
            items.push(Item {
                kind: known.unwrap_or(kinds.len()),
                level: (!id.has_keys()).into(),
                is_owner: false,
                key: key(&id),
                created: metadata["creationTimestamp"].text().parse().map_or(0, Timestamp::as_second),
                offset: items.last().map_or(0, |last| last.offset + last.length as u64),
                length: text.len(),
            });
            kinds.extend(known.is_none().then_some(kind));
            namespaces.extend(Some(id.namespace.to_string()).filter(|namespace| !namespace.is_empty()));
            out.write_all(text.as_bytes()).map_err(failed)
        })?;
        let found =
            |(dependent, keys): (usize, [Digest; 2])| Some((dependent, *keys.iter().find_map(|key| by_key.get(key))?));
        put_in_order(&mut items, &Vec::from_iter(references.into_iter().filter_map(found)));
        by_key.extend(items.iter().enumerate().map(|(index, item)| (item.key, index)));
        let file = out.into_inner().map_err(|error| failed(error.into_error()))?;
        Ok(Self { header, kinds, items, namespaces, by_key, schemas, file })
    }

    pub fn objects(&self) -> usize {
        self.items.len()
    }

    /// The CRDs that it has objects of.
    pub fn crds(&self) -> impl Iterator<Item = &String> {
        self.schemas.keys()
    }

    pub(super) fn schema(&self, crd: &str) -> &Value {
        self.schemas.get(crd).unwrap_or(&Value::Null)
    }

    pub(super) fn find(&self, key: &Digest) -> Option<usize> {
        self.by_key.get(key).copied()
    }

    pub(super) fn load(&self, index: usize) -> Result<Value> {
        let mut text = vec![0; self.items[index].length];
        self.file.read_exact_at(&mut text, self.items[index].offset).map_err(failed)?;
        json_text::parse_answer(&text).map_err(|error| failed(error.into()))
    }
}

fn failed(error: io::Error) -> Problem {
    Problem::invalid(format!("cannot use a temporary file: {error}"))
}

/// Objects of one level keep the order of their creation, which admission webhooks have accepted once. `owned` has each
/// dependent with an owner.
fn put_in_order(items: &mut [Item], owned: &[(usize, usize)]) {
    // Owners may form a circle. Whatever is written before its owner gets the reference afterwards.
    const DEEPEST: usize = 16;
    for _ in 0..DEEPEST {
        for &(dependent, owner) in owned {
            items[owner].is_owner = true;
            if items[dependent].level > 0 {
                items[dependent].level = items[dependent].level.max(items[owner].level + 1);
            }
        }
    }
    items.sort_by_key(|item| (item.level, item.created));
}
