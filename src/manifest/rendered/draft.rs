//! Objects on their way into a revision. They are packed whenever nothing works on them.

use crate::{
    manifest::{
        Class, Digest, Injection, ObjectId,
        kinds::crd::Crd,
        text::{
            files,
            limits::{self, Meter},
        },
    },
    problem::{Problem, Result},
};
use serde_json::Value;

/// A parsed object.
pub struct Draft {
    pub body: Value,
    pub injection: Option<Injection>,
}

impl From<Value> for Draft {
    fn from(body: Value) -> Self {
        Self { body, injection: None }
    }
}

/// An object that is within the limits, and what must be known of it without parsing it.
pub struct PackedDraft {
    pub id: ObjectId,
    /// The `kind_key` of what it defines, if it is the CRD of a cluster-scoped kind.
    pub cluster_kind: Option<Digest>,

    injection: Option<Injection>,
    /// MessagePack, because a trip through JSON can change the last digit of a float, and so an object's digest.
    body: Box<[u8]>,
}

pub fn kind_key(group: &str, kind: &str) -> Digest {
    Digest::of(&(group, kind))
}

impl PackedDraft {
    pub fn new(Draft { body, injection }: Draft) -> Result<Self> {
        files::check_identity(&body)?;
        let (id, crd) = (ObjectId::of(&body), Crd(&body));
        limits::check_object(&body).map_err(|excess| Problem::from(excess).about(&id))?;
        let packed = rmp_serde::to_vec(&body).map_err(|error| Problem::invalid(format!("{id}: {error}")))?;
        let cluster_kind =
            (id.class() == Class::Crd && !crd.is_namespaced()).then(|| kind_key(crd.group(), crd.kind()));
        Ok(Self { id, cluster_kind, injection, body: packed.into() })
    }

    pub fn open(&self) -> Result<Draft> {
        let body =
            rmp_serde::from_slice(&self.body).map_err(|error| Problem::invalid(format!("{}: {error}", self.id)))?;
        Ok(Draft { body, injection: self.injection.clone() })
    }

    pub fn len(&self) -> usize {
        self.body.len()
    }

    pub fn has_body_of(&self, other: &Self) -> bool {
        self.body == other.body
    }
}

/// A list of objects that cannot outgrow its meter's allowance.
pub struct Drafts<'m> {
    pub meter: &'m Meter,
    objects: Vec<PackedDraft>,
    bytes: usize,
}

impl<'m> Drafts<'m> {
    pub fn new(meter: &'m Meter) -> Self {
        Self { meter, objects: Vec::new(), bytes: 0 }
    }

    pub fn of(objects: impl IntoIterator<Item = PackedDraft>, meter: &'m Meter) -> Result<Self> {
        let mut drafts = Self::new(meter);
        objects.into_iter().try_for_each(|packed| drafts.push(packed)).map(|()| drafts)
    }

    pub fn iter(&self) -> impl Iterator<Item = &PackedDraft> {
        self.objects.iter()
    }

    pub fn push(&mut self, packed: PackedDraft) -> Result<()> {
        self.bytes += packed.len();
        self.objects.push(packed);
        self.meter.check_bytes(self.bytes)
    }

    pub fn extend(&mut self, drafts: Vec<Draft>) -> Result<()> {
        drafts.into_iter().try_for_each(|draft| self.push(PackedDraft::new(draft)?))
    }

    pub fn remove(&mut self, chosen: impl Fn(&PackedDraft) -> bool) -> Vec<PackedDraft> {
        let removed: Vec<PackedDraft> = self.objects.extract_if(.., |packed| chosen(packed)).collect();
        self.bytes -= removed.iter().map(PackedDraft::len).sum::<usize>();
        removed
    }

    pub fn edit(
        &mut self,
        chosen: impl Fn(&PackedDraft) -> bool,
        mut change: impl FnMut(&mut Draft) -> Result<()>,
    ) -> Result<()> {
        for packed in self.objects.iter_mut().filter(|packed| chosen(packed)) {
            let mut draft = packed.open()?;
            change(&mut draft)?;
            let old = std::mem::replace(packed, PackedDraft::new(draft)?);
            self.bytes = self.bytes - old.len() + packed.len();
            self.meter.check_bytes(self.bytes)?;
        }
        Ok(())
    }
}

impl IntoIterator for Drafts<'_> {
    type Item = PackedDraft;
    type IntoIter = std::vec::IntoIter<PackedDraft>;

    fn into_iter(self) -> Self::IntoIter {
        self.objects.into_iter()
    }
}
