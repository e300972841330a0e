//! The installation on whose behalf the engine works, as the objects in a cluster know it.

use crate::{
    api::{InstallationSpec, names},
    cluster::Seen,
};

#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    /// Stands in for the name on an object that a namesake has applied: an installation of another Windlass, or of this
    /// one under another name for the cluster. Each of them then has an owner label of its own.
    pub alias: String,
    pub(super) member: Option<String>,
    /// It may take over objects that have no owner.
    pub adopts: bool,
    /// It acts as a ServiceAccount.
    pub scoped: bool,
    /// Its label `app.kubernetes.io/instance`, by which Argo CD may track it.
    pub instance: Option<String>,
}

impl Owner {
    pub fn new(name: &str, spec: &InstallationSpec) -> Self {
        Self {
            name: name.into(),
            alias: names::fit(&format!("{name}@{}", spec.cluster.as_deref().unwrap_or_default())),
            member: spec.cluster.clone(),
            adopts: spec.adopt,
            scoped: spec.service_account.is_some(),
            instance: None,
        }
    }

    /// The name in this owner's label on an object.
    pub fn name_on(&self, seen: Option<&Seen>) -> &str {
        let signed_by_namesake = |seen: &Seen| {
            let mut parts = seen.signature.as_deref().unwrap_or_default().splitn(2, '@');
            parts.next() == Some(&self.name) && parts.next() != self.member.as_deref()
        };
        if seen.is_some_and(|seen| seen.owned_by(&self.alias) || signed_by_namesake(seen)) {
            &self.alias
        } else {
            &self.name
        }
    }

    pub fn label_on(&self, seen: Option<&Seen>) -> String {
        names::owner_label(self.name_on(seen))
    }

    /// What this owner signs an object with when it applies it.
    pub fn signature_on(&self, seen: Option<&Seen>) -> String {
        match &self.member {
            Some(member) => format!("{}@{member}", self.name_on(seen)),
            None => self.name_on(seen).into(),
        }
    }

    pub fn has_signed(&self, seen: &Seen) -> bool {
        seen.signature.as_deref() == Some(&self.signature_on(Some(seen)))
    }

    pub fn has_released(&self, seen: &Seen) -> bool {
        seen.owners.is_empty() && self.has_signed(seen)
    }

    pub fn owns(&self, seen: &Seen) -> bool {
        seen.owned_by(self.name_on(Some(seen)))
    }

    pub fn others<'a>(&'a self, seen: &'a Seen) -> impl Iterator<Item = &'a str> {
        seen.other_owners(self.name_on(Some(seen)))
    }

    pub fn shares(&self, seen: &Seen) -> bool {
        self.others(seen).next().is_some()
    }
}
