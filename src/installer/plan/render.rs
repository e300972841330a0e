//! A release's objects, exactly as its tool would send them.

use super::tool::Start;
use crate::{
    api::{HelmSource, InstallationSpec, Source, ValuesKey, ValuesSource},
    apply::diff::FieldChange,
    chart::{
        self, History, RenderTarget, Sight,
        values::{self, secret_values, value_changes},
    },
    cluster::Client,
    installer::{Installer, Release, WantedChart},
    manifest::{Json, ObjectId, rendered::made_up::Place, text::files::File},
    notes::Notes,
    problem::Result,
    render::read,
    secrets::{SHORTEST, Secrets},
    source::Fetcher,
    unchecked::Question,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// No real Secret can have this name.
const SECRET_VALUES: &str = "(of the secret values)";

#[derive(Default)]
pub struct Rendered {
    /// Each chart's name and version.
    pub charts: Vec<(String, String)>,
    pub of_crds_folders: Vec<Value>,
    /// With the hooks.
    pub objects: Vec<Value>,
    /// Where the charts put values that differ from one render to the next.
    pub made_up: Vec<Place>,
    pub warnings: Vec<String>,
}

impl Rendered {
    /// Helm's record does not tell which of its values came from Secrets. So one that is gone is shown only if an object
    /// that is no Secret has it too.
    pub fn value_changes(&self, release: &Release, start: &Start, secrets: &Secrets) -> Vec<FieldChange> {
        let (Some(old), [chart]) = (&start.values, &release.charts[..]) else { return Vec::new() };
        let new = chart.source.values.clone().unwrap_or(json!({}));
        let [mut gone, mut open] = [BTreeSet::new(), BTreeSet::new()];
        values::collect_leaves(old, &mut gone);
        let plain = start.objects.iter().filter(|object| object["kind"] != "Secret");
        plain.chain([&new]).for_each(|object| values::collect_leaves(object, &mut open));
        gone.retain(|text| text.len() >= SHORTEST && !open.iter().any(|whole| whole.contains(text)));
        let held = self.objects.iter().chain(&start.objects).flat_map(secret_values::held_by);
        let known = chart.secret_values().into_iter().chain(chart.former_secrets.clone());
        value_changes::between(old, &new, &Vec::from_iter(held.chain(gone).chain(known)), secrets)
    }
}

pub async fn render(
    release: &Release,
    start: &Start,
    client: &Client,
    fetcher: &Fetcher,
    notes: &Notes,
) -> Result<Rendered> {
    let mut all = Rendered::default();
    for chart in &release.charts {
        let job = Job { release, start, chart, client, fetcher, notes };
        let sight = match start.sight.clone() {
            Sight::Apis { kubernetes, apis } => Sight::Apis {
                kubernetes: chart.kubernetes.clone().unwrap_or(kubernetes),
                apis: if chart.apis.is_empty() { apis } else { chart.apis.clone() },
            },
            sight => sight,
        };
        match job.add_to(&mut all, sight).await {
            Err(problem) if notes.unchecked.excuses_problem(&problem, Question::Lookup, &chart.source.chart) => {
                job.add_to(&mut all, Sight::apis_of(client).await?).await?
            }
            added => added?,
        }
    }
    notes.secrets.forget_words_in(&all.objects);
    all.objects.extend(release.manifests.iter().cloned());
    all.objects = release.post_render.apply(all.objects).await?;
    all.of_crds_folders.iter_mut().for_each(|crd| release.post_render.add_origin(crd));
    learn_held(&notes.secrets, all.objects.iter().chain(&start.objects), &names_in(&all.objects));
    Ok(all)
}

/// Has what the Secrets among `objects` hold hidden, unless it is part of one of the `names`.
pub fn learn_held<'o>(secrets: &Secrets, objects: impl IntoIterator<Item = &'o Value>, names: &str) {
    let held = Vec::from_iter(objects.into_iter().flat_map(secret_values::held_by));
    secrets.learn(held.iter().filter(|text| text.len() <= 512 && is_worth_hiding(text, names)));
}

pub fn names_in<'o>(objects: impl IntoIterator<Item = &'o Value>) -> String {
    objects.into_iter().map(|object| format!("{}\n", ObjectId::of(object))).collect()
}

/// A Secret also holds names and settings, which would be missed in every message.
fn is_worth_hiding(text: &str, names: &str) -> bool {
    text.len() >= 8 && !text.trim().contains('\n') && !names.contains(text)
}

struct Job<'j> {
    release: &'j Release,
    start: &'j Start,
    chart: &'j WantedChart,
    client: &'j Client,
    fetcher: &'j Fetcher,
    notes: &'j Notes,
}

impl Job<'_> {
    async fn add_to(&self, all: &mut Rendered, sight: Sight) -> Result<()> {
        let Self { release, start, chart, client, notes, .. } = *self;
        let (version, mut fetched) = chart.fetch(self.fetcher).await?;
        let (source, holder) = self.with_secrets_apart(HelmSource { version: version.clone(), ..chart.source.clone() });
        let namespace = chart.namespace.clone().unwrap_or(release.namespace.clone());
        let sources = vec![Source { helm: Some(source), ..Source::default() }];
        let (spec, fetcher) =
            (InstallationSpec { namespace, sources, ..Default::default() }, self.fetcher.with_local(&[holder]));
        let Some(mut inputs) = chart::Inputs::gather(&release.name, &spec, &fetcher, &mut fetched).await? else {
            return Ok(());
        };
        let digest = fetched.digests[0].trim_start_matches("sha256:");
        inputs.build = digest.get(..12).filter(|_| chart.is_stamped).map(String::from);
        let history = if start.number > 1 { History::Applied } else { History::None };
        let target =
            RenderTarget { client: client.clone(), owner_label: String::new(), history, number: start.number, sight };
        let unknown = inputs.unknown_values(&mut fetched);
        let learned = inputs.render(&mut fetched, Some(target)).await?;
        all.warnings.extend(unknown);
        notes.secrets.learn_from(&learned);
        all.made_up.extend(learned.made_up.into_iter().flat_map(|made_up| made_up.places));
        let content = fetched.chart()?;
        let (crds, others): (Vec<File>, Vec<File>) =
            std::mem::take(&mut content.files).into_iter().partition(|file| content.crd_files.contains(&file.name));
        match (release.installer, read::objects(&[crds])?.0) {
            // To Argo CD they are objects like any other.
            (Installer::ArgoCd, crds) => all.objects.extend(crds.into_iter().filter(|_| !chart.skips_crds)),
            (_, crds) => all.of_crds_folders.extend(crds),
        }
        all.objects.extend(read::objects(&[others])?.0);
        all.charts.push((chart.source.chart.clone(), version));
        Ok(())
    }

    /// Given as a Secret's, the secret values are traced through the templates, and what depends on them is hidden.
    fn with_secrets_apart(&self, mut source: HelmSource) -> (HelmSource, Value) {
        let (mut given, mut texts) = (source.values.take().unwrap_or(json!({})), BTreeSet::new());
        values::collect_leaves(&given, &mut texts);
        let (running, names) = (&self.start.objects, names_in(&self.start.objects));
        let in_secrets = Vec::from_iter(running.iter().flat_map(secret_values::held_by));
        texts.retain(|text| is_worth_hiding(text, &names) && in_secrets.iter().any(|whole| whole.contains(text)));
        let secret = secret_values::take(&mut given, &[Vec::from_iter(texts), self.chart.secret_values()].concat());
        let key = ValuesKey { name: SECRET_VALUES.into(), key: None };
        let mut holder = json!({"kind": "Secret", "metadata": {"name": SECRET_VALUES}});
        holder.put(&["stringData", key.key()], json!(secret).to_string());
        let values_from = vec![ValuesSource { secret: Some(key), ..ValuesSource::default() }];
        (HelmSource { values: Some(given), values_from, ..source }, holder)
    }
}
