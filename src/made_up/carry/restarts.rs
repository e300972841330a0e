//! Which pods restart for a made-up value.

use super::{Carrier, edit, text_in};
use crate::{
    api::names,
    manifest::{Class, Digest, Json, Revision, kinds::pod, leaves},
};
use std::collections::BTreeSet;

const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations/";

impl Carrier<'_> {
    /// Pods restart when a Secret of theirs is renewed, and not for a checksum of values that were never applied.
    pub(super) fn restart_only_for_changes(&self, revision: &mut Revision) {
        let content = |revision: &Revision| {
            let maps = revision.objects_and_hooks().filter(|object| object.id.has_keys() && object.injection.is_none());
            BTreeSet::from_iter(maps.map(|object| (object.id.clone(), Digest::of(&object.body()["data"]))))
        };
        let mut checksums = self
            .made_up
            .places
            .iter()
            .filter(|place| place.pattern.is_empty() && place.pointer.starts_with(POD_ANNOTATIONS))
            .peekable();
        if let Some(previous) = self
            .present
            .previous
            .filter(|previous| checksums.peek().is_some() && content(previous) == content(revision))
        {
            for place in checksums {
                let is_checksum = |text: &String| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
                if let Some(checksum) = text_in(previous, place).filter(is_checksum) {
                    edit(revision, &place.object, |body| leaves::set(body, &place.pointer, checksum.as_str()));
                }
            }
        }
        let renewed = Vec::from_iter(self.renewed.iter().map(|number| &self.values[*number]));
        let pointer = format!("/spec/template{}", leaves::annotation(names::RENEWED));
        let lasting =
            revision.objects.iter().filter(|object| object.id.class() == Class::Workload && object.id.group == "apps");
        let marks = lasting.filter_map(|workload| {
            let reads_renewed =
                pod::uses(&workload.id, &workload.body()).iter().any(|id| self.carried.renewed.contains_key(id));
            let former = || Some(self.present.previous?.get(&workload.id)?.body().pointer(&pointer)?.text().to_owned());
            Some((workload.id.clone(), reads_renewed.then(|| Digest::of(&renewed).short()).or_else(former)?))
        });
        for (id, mark) in Vec::from_iter(marks) {
            edit(revision, &id, |body| leaves::set(body, &pointer, mark.as_str()));
        }
    }
}
