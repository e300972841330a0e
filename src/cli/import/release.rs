//! An installation that takes over what a HelmRelease, an Application or Helm has installed.

use super::{holders::Holders, running::Running};
use crate::{
    api::{HelmSource, InstallationSpec, Source, Target},
    chart::values::secret_values,
    cli::files::render,
    installer::{self, Release, WantedChart, cannot_follow},
    manifest::{Class, Json, ObjectId, Revision},
    problem::{Problem, Result},
    secrets::Secrets,
    source::Fetcher,
    version,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// With `running`, the values are those of Helm's record. Adds the Secrets and ConfigMaps to `holders`.
pub async fn spec(
    release: &mut Release,
    running: Option<Running>,
    holders: &mut Holders,
    fetcher: &Fetcher,
) -> Result<InstallationSpec> {
    let ([chart], []) = (&mut release.charts[..], &release.manifests[..]) else {
        return Err(cannot_follow("spec.sources", "an import takes one chart, and no other manifests"));
    };
    refuse_unsayable(chart, &release.namespace)?;
    let patches = release.post_render.as_patches()?;
    if chart.has_secret_variable(&json!([patches, chart.source.repository]).to_string()) {
        let why = "it is in a patch or in the repository's address, which an installation shows to all";
        return Err(cannot_follow("a variable from a Secret", why));
    }
    if release.account.is_some() && release.settings.place().is_some_and(|place| place.storage != place.namespace) {
        let why = "an installation with an account finds Helm's records only in the release's own namespace";
        return Err(cannot_follow("spec.serviceAccountName", why));
    }
    let skips_hooks = !release.settings.runs_hooks();
    let (mut held, needs_render) = (Vec::new(), running.is_none() || skips_hooks);
    if let Some(running) = running {
        (*chart.values(), held) = (running.values, running.held);
        chart.source.integers.extend(running.integers);
    }
    let mut helm = HelmSource { values: None, ..chart.source.clone() };
    helm.integers = BTreeSet::from_iter(helm.integers).into_iter().collect();
    helm.release_name.take_if(|name| *name == holders.installation);
    if needs_render {
        match rendered(chart, &release.namespace, fetcher).await {
            Ok(revision) => {
                held.extend(held_by(&revision));
                let names = revision.hooks.iter().filter(|_| skips_hooks).map(|hook| hook.object.id.name.clone());
                helm.skip_hooks = BTreeSet::from_iter(names).into_iter().map(String::from).collect();
            }
            Err(problem) if skips_hooks => {
                return Err(problem.about("cannot list the hooks that disableHooks leaves out"));
            }
            Err(problem) => release
                .warnings
                .push(format!("not all secret values may be found, since it does not render here: {problem}")),
        }
    }
    let mut exclude = Vec::new();
    if chart.skips_crds {
        chart.archive(fetcher).await?.each_crd(&mut |object| {
            let ObjectId { kind, name, .. } = ObjectId::of(&object);
            exclude.push(Target { kind: kind.into(), name: Some(name.into()), group: None, namespace: None });
        });
    }
    held.extend(chart.secret_values());
    holders.place_values(&mut helm, chart.values().take(), &held)?;
    helm.secret = chart.login.as_ref().map(|data| holders.add("Secret", json!({"data": data})));
    if release.post_render.common_metadata.fields().next().is_some() {
        release
            .warnings
            .push("spec.commonMetadata is left out; the next upgrade removes it, unless you add patches".into());
    }
    Ok(InstallationSpec {
        namespace: release.namespace.clone(),
        adopt: true,
        service_account: release.account.clone(),
        sources: vec![Source { helm: Some(helm), ..Source::default() }],
        patches,
        exclude,
        ..InstallationSpec::default()
    })
}

fn refuse_unsayable(chart: &WantedChart, namespace: &str) -> Result<()> {
    let unsayable = [
        (
            chart.is_tag && !version::is_exact(&chart.source.version),
            "the tag or digest",
            "names a chart by its version",
        ),
        (
            chart.namespace.as_ref().is_some_and(|own| own != namespace),
            "helm.namespace",
            "renders for its own namespace",
        ),
        (chart.kubernetes.is_some(), "helm.kubeVersion", "renders for the cluster"),
        (!chart.apis.is_empty(), "helm.apiVersions", "renders for the cluster"),
    ];
    let found = unsayable.into_iter().find(|(holds, ..)| *holds);
    found.map_or(Ok(()), |(_, setting, what)| Err(cannot_follow(setting, &format!("an installation {what}"))))
}

/// What the chart renders to without a cluster.
pub async fn rendered(chart: &WantedChart, namespace: &str, fetcher: &Fetcher) -> Result<Revision> {
    let (helm, fetcher) = chart.access(fetcher);
    let sources = vec![Source { helm: Some(helm), ..Source::default() }];
    let spec = InstallationSpec { namespace: namespace.into(), sources, ..InstallationSpec::default() };
    let secrets = Secrets::default();
    secrets.learn(&chart.secret_values());
    let revision = render::revision(chart.source.release_name.as_deref().unwrap_or_default(), spec, &fetcher).await;
    revision.map_err(|problem| Problem::new(problem.reason, secrets.hide(&problem.message)))
}

pub fn held_by(revision: &Revision) -> Vec<String> {
    let secrets = revision.objects_and_hooks().filter(|object| object.id.class() == Class::Secret);
    secrets.flat_map(|object| secret_values::held_by(&object.body())).collect()
}

/// The HelmRelease or the Application that an input stands for, unless it is a release that merely has one among its objects.
pub fn in_input<'o>(objects: &'o [Value], name: Option<&str>) -> Result<Option<&'o Value>> {
    let releases = Vec::from_iter(objects.iter().filter(|object| installer::is_release(object)));
    if objects.iter().any(|object| matches!(ObjectId::of(object).class(), Class::Workload | Class::Crd)) {
        return Ok(None);
    }
    let named = Vec::from_iter(releases.iter().copied().filter(|one| Some(one["metadata"]["name"].text()) == name));
    match (&releases[..], &named[..]) {
        ([], _) => Ok(None),
        ([only], _) | (_, [only]) => Ok(Some(only)),
        _ => Err(Problem::invalid(format!("the input has {} releases; give the name of one", releases.len()))),
    }
}
