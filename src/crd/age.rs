//! Which of two copies of a CRD is the newer.

use super::transition::first_uncovered;
use crate::{
    manifest::{Json, kinds::crd::Crd},
    version,
};
use std::cmp::Ordering;

/// By the labels and annotations that name their releases, if both have one. `Greater` means that `one` is newer.
pub fn by_release(one: Crd, other: Crd) -> Option<Ordering> {
    // A generator's version says nothing of the API's.
    let names_release =
        |key: &str| (key.ends_with("/version") || key.ends_with("/bundle-version")) && !key.contains("kubebuilder");
    let compare = |map: &str| {
        let marks = one.0["metadata"][map].fields().filter(|(key, _)| names_release(key));
        marks
            .filter_map(|(key, own)| {
                Some(version::parse(own.text())?.cmp(&version::parse(other.0["metadata"][map][key].text())?))
            })
            .next()
    };
    compare("annotations").or_else(|| compare("labels")).filter(|order| order.is_ne())
}

/// By their releases, or else by whether `one` has all that `other` has, and more.
pub fn is_newer(one: Crd, other: Crd) -> bool {
    let is_wider = || first_uncovered(one, other).is_none() && first_uncovered(other, one).is_some();
    by_release(one, other).map_or_else(is_wider, Ordering::is_gt)
}
