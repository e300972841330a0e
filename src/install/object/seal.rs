//! Remembering that an object is right, so that its metadata alone can confirm it later.

use crate::{
    apply::{Applied, Entry, Trust, Variant},
    cluster::Seen,
    install::{inject::content, installation::Installation},
    manifest::{Class, Digest, Seal},
    store::Inventory,
};
use std::collections::BTreeSet;

pub struct Seals<'s> {
    pub installation: &'s Installation,
    pub inventory: &'s Inventory,
    /// The installation's own webhooks that fail open.
    pub opened: &'s BTreeSet<String>,
}

impl Seals<'_> {
    /// Seals are stored. If this tuple changed, every object would be read again after an upgrade of Windlass.
    fn seal(&self, entry: &Entry, seen: &Seen, variant: Variant) -> Seal {
        let opened = (variant == Variant::Interim && entry.id.class() == Class::Webhook).then_some(self.opened);
        let ignores = self.installation.spec().ignore.iter().filter(|ignore| entry.id.matches(&ignore.target));
        let ignored: Vec<_> = ignores.map(|ignore| &ignore.paths).collect();
        let injected = content::digest(self.installation, self.inventory, entry, seen);
        let seal = Seal::of(&(seen.fields, entry.digest(), injected, variant, opened, ignored));
        self.installation.engine.owner.instance.as_ref().map_or(seal, |instance| Seal::of(&(seal, instance)))
    }

    /// Whether metadata alone shows that the object is as it should be. A final variant also does for an interim one.
    pub fn is_settled(&self, entry: &Entry, seen: Option<&Seen>, variant: Variant) -> bool {
        let Some(seen) =
            seen.filter(|seen| seen.managed && self.installation.engine.owner.owns(seen) && !seen.deleting)
        else {
            return entry.is_finished_job() && seen.is_none_or(|seen| seen.deleting);
        };
        let acceptable: &[Variant] = match variant {
            Variant::Interim if entry.id.class() == Class::Webhook && !self.opened.is_empty() => &[Variant::Interim],
            Variant::Interim => &[Variant::Final, Variant::Interim],
            Variant::Final => &[Variant::Final],
        };
        let verified = self.installation.memory.verified.lock().get(&entry.id).copied();
        let holds = |seal: Seal| entry.seal == Some(seal) || verified.is_some_and(|known| known == stamp(seal, seen));
        acceptable.iter().any(|variant| holds(self.seal(entry, seen, *variant)))
    }

    /// The entry of an object that has just been written, or found right.
    pub fn affix(&self, applied: Applied) -> Entry {
        let Applied { mut entry, seen, variant, trust, .. } = applied;
        let (Some(seen), Trust::Sealed | Trust::UntilChanged) = (seen, trust) else { return entry };
        let seal = self.seal(&entry, &seen, variant);
        let mut verified = self.installation.memory.verified.lock();
        // Its autoscaler may go while no process watches, so its seal says that it was written, and never matches.
        let is_autoscaled = self.installation.memory.engine.autoscalers.is_watched(&entry.id);
        if trust == Trust::Sealed {
            entry.seal = Some(if is_autoscaled { Seal::of(&seal) } else { seal });
        }
        if trust == Trust::Sealed && !is_autoscaled {
            verified.remove(&entry.id);
        } else {
            verified.insert(entry.id.clone(), stamp(seal, &seen));
        }
        entry
    }
}

fn stamp(seal: Seal, seen: &Seen) -> Digest {
    Digest::of(&(seal, seen.stamp()))
}
