//! Finding out whose change a new revision or release comes from, for the history.

use super::{Review, installation::Installation, state::Route};
use crate::{
    api::{InstallationSpec, Source, ValuesSource, names::FIELD_MANAGER},
    context::View,
    crd::data_check::has_errors,
    manifest::Digest,
    resources::Meta,
    store::{
        Inventory,
        history::{Authorship, Baseline},
    },
    version,
};
use jiff::Timestamp;

const ROLLBACK: &str = "rollback";
const AFTER_FAILURE: &str = "after a failure";

pub async fn of_revision(
    installation: &Installation,
    inventory: &Inventory,
    route: Route,
    review: &Review,
) -> Authorship {
    let Installation { summary, view, .. } = installation;
    let last = inventory.history.first().map(|past| Authorship::of(past.author.as_deref(), past.started));
    let last = last.as_ref();
    let back = |manager: Option<&str>, via: &str| Authorship {
        manager: manager.map(String::from),
        via: Some(via.into()),
        baseline: last.map(|last| last.baseline).unwrap_or_default(),
        forced_by: None,
    };
    let author = match route {
        Route::Fallback => back(Some(FIELD_MANAGER), AFTER_FAILURE),
        Route::Pinned => back(summary.meta.pinner.as_deref(), ROLLBACK),
        Route::Forward => {
            let content = Digest::of(&(summary.shape, &summary.spec.sources, summary.release()));
            let has_other_version = inventory.history.first().is_some_and(|past| past.version != review.version);
            let author = of_change(view, &summary.meta, content, &summary.spec, last, has_other_version).await;
            let fleet = summary.fleet().filter(|_| author.manager.as_deref() == Some(FIELD_MANAGER));
            Authorship { via: author.via.clone().or(fleet.map(|fleet| format!("fleet {fleet}"))), ..author }
        }
    };
    let is_forced = has_errors(&review.findings);
    Authorship { forced_by: summary.meta.forcer.as_deref().filter(|_| is_forced).map(String::from), ..author }
}

/// `content` is a digest of all in the spec that shapes objects, and `last` the authorship of the change before.
pub async fn of_change(
    view: &View,
    meta: &Meta,
    content: Digest,
    spec: &InstallationSpec,
    last: Option<&Authorship>,
    has_other_version: bool,
) -> Authorship {
    let (before, newest) = (last.map(|last| last.baseline).unwrap_or_default(), newest_input(view, spec).await);
    let baseline = Baseline { content, newest: newest.map_or(0, |(version, ..)| version), time: Timestamp::now() };
    let editor = |since: Timestamp| {
        meta.editor.as_ref().filter(|(_, time)| time.as_second() >= since.as_second()).map(|(name, _)| name.to_string())
    };
    let is_chosen = spec.package().is_some() || spec.helm().is_some_and(|helm| !version::is_exact(&helm.version));
    let was_left = last.is_some_and(|last| matches!(last.via.as_deref(), Some(ROLLBACK | AFTER_FAILURE)));
    let written = newest.filter(|(version, ..)| *version > before.newest);
    let (manager, via) = match written {
        // Whoever only removes a field leaves no trace, and an older one is somebody else's.
        _ if content != before.content => (editor(before.time), None),
        _ if is_chosen && !was_left && (has_other_version || written.is_none()) => {
            (Some(FIELD_MANAGER.into()), Some("new version".into()))
        }
        Some((_, kind, name)) => (view.last_writer(kind, name).await, Some(format!("{kind} {name}"))),
        // It is a further stop of one upgrade, or a second try.
        None => (editor(Timestamp::MIN), None),
    };
    Authorship { manager, via, baseline, forced_by: None }
}

/// Of the ConfigMaps and Secrets that a spec names, the one that was written last, with its resourceVersion.
async fn newest_input<'s>(view: &View, spec: &'s InstallationSpec) -> Option<(u64, &'static str, &'s str)> {
    let values = spec.helm().into_iter().flat_map(|helm| &helm.values_from).filter_map(ValuesSource::place);
    let mut inputs = Vec::from_iter(values.map(|(kind, place)| (kind, &*place.name)));
    inputs.extend(spec.sources.iter().filter_map(Source::object));
    let mut newest = None;
    for (kind, name) in inputs {
        newest = newest.max(view.version(kind, name).await.unwrap_or_default().map(|version| (version, kind, name)));
    }
    newest
}
