//! Reading an Application as Argo CD does. Windlass has no Git client, so what lies in Git comes from the checkout.

mod folders;
mod values;

use super::{
    Inputs, Installer, Release, ToolSettings, WantedChart,
    fields::{cannot_follow, given, only_known, text_of},
    inputs::namespace_of,
    release::SyncSettings,
};
use crate::{
    cluster::{Detail, Path},
    manifest::{Json, ObjectId, Resource},
    problem::{Problem, Result},
    source::secret_value,
};
use serde_json::Value;

pub const GROUP: &str = "argoproj.io";

const FIELDS: &str = "project source sources destination syncPolicy ignoreDifferences info revisionHistoryLimit";
const SOURCE_FIELDS: &str = "repoURL targetRevision chart path ref name helm directory kustomize";
const HELM_FIELDS: &str = "valueFiles ignoreMissingValueFiles values valuesObject parameters fileParameters releaseName \
    namespace kubeVersion apiVersions skipCrds skipTests skipSchemaValidation passCredentials version";
const LOGIN_KEYS: [(&str, &str); 4] = [
    ("username", "username"),
    ("password", "password"),
    ("tlsClientCertData", "tls.crt"),
    ("tlsClientCertKey", "tls.key"),
];

/// Each source, with the path of its field.
fn sources(application: &Value) -> Vec<(String, &Value)> {
    match application["spec"]["sources"].items() {
        [] => vec![("spec.source".into(), &application["spec"]["source"])],
        several => several.iter().enumerate().map(|(index, one)| (format!("spec.sources[{index}]"), one)).collect(),
    }
}

/// An address in a registry may hold plain manifests too, but the manual's own form for a chart has the path `.`.
fn is_in_repository(source: &Value) -> bool {
    given(&source["chart"]).is_some() || source["repoURL"].text().starts_with("oci://") && source["path"] == "."
}

pub fn is_application(object: &Value) -> bool {
    let id = ObjectId::of(object);
    id.group == GROUP && id.kind == "Application"
}

pub fn has_chart(object: &Value) -> bool {
    let is_chart = |(_, source): &(String, &Value)| is_in_repository(source) || source["helm"].is_object();
    is_application(object) && sources(object).iter().any(is_chart)
}

/// Whether it deploys to the cluster that it is in.
pub fn is_local(application: &Value) -> bool {
    let destination = &application["spec"]["destination"];
    destination["name"] == "in-cluster" || destination["server"].text().starts_with("https://kubernetes.default.svc")
}

/// The first chart of an Application in the cluster, without its values.
pub async fn chart_of(inputs: &Inputs<'_>, application: &Value) -> Result<WantedChart> {
    let found = sources(application).into_iter().find(|(_, source)| is_in_repository(source));
    let (at, source) = found.ok_or_else(|| Problem::invalid("it takes no chart from a chart repository"))?;
    chart(inputs, application, source, &at).await
}

pub fn release_name(application: &Value) -> Option<&str> {
    let (_, source) = sources(application).into_iter().find(|(_, source)| is_in_repository(source))?;
    given(&source["helm"]["releaseName"]).or(application["metadata"]["name"].as_str())
}

/// The version of that chart which the last sync has deployed.
pub fn synced_version(live: &Value) -> Option<&str> {
    let index = sources(live).iter().position(|(_, source)| is_in_repository(source))?;
    let last = live["status"]["history"].items().last()?;
    given(&last["revisions"][index]).or(given(&last["revision"])).filter(|version| !version.contains(':'))
}

pub async fn read(inputs: &Inputs<'_>, application: &Value) -> Result<Release> {
    let (spec, id) = (&application["spec"], ObjectId::of(application));
    only_known(spec, "spec", FIELDS)?;
    let (mut charts, mut manifests) = (Vec::new(), Vec::new());
    for (at, source) in sources(application) {
        only_known(source, &at, SOURCE_FIELDS)?;
        if is_in_repository(source) {
            let mut chart = chart(inputs, application, source, &at).await?;
            values::add(inputs, application, source, &at, &mut chart).await?;
            charts.push(chart);
        } else if source["helm"].is_object() {
            return Err(cannot_follow(&format!("{at}.path"), "Windlass reads no chart from Git"));
        } else if given(&source["path"]).is_some() {
            manifests.extend(folders::read(inputs, source, &at).await?);
        }
    }
    let elsewhere = "whether this is the cluster of spec.destination, and what Argo CD would prune there";
    let options = Vec::from_iter(spec["syncPolicy"]["syncOptions"].strings().map(String::from));
    let respects = options.iter().any(|option| option == "RespectIgnoreDifferences=true");
    let ignored = if respects { spec["ignoreDifferences"].items() } else { &[] };
    for (index, entry) in ignored.iter().enumerate() {
        if let Some(field) = ["jqPathExpressions", "managedFieldsManagers"].iter().find(|key| entry[**key].is_array()) {
            let what = format!("spec.ignoreDifferences[{index}].{field}");
            return Err(cannot_follow(&what, "with RespectIgnoreDifferences, only jsonPointers are known"));
        }
    }
    let automated = &spec["syncPolicy"]["automated"];
    let prunes = automated["prune"] == true && automated["enabled"] != false;
    Ok(Release {
        installer: Installer::ArgoCd,
        name: id.name.into(),
        namespace: given(&spec["destination"]["namespace"]).unwrap_or("default").into(),
        charts,
        manifests,
        post_render: Default::default(),
        account: None,
        settings: ToolSettings::ArgoCd(SyncSettings {
            namespace: id.namespace.into(),
            options,
            prunes,
            ignored: ignored.into(),
        }),
        warnings: Vec::new(),
        doubts: Vec::from_iter((!is_local(application)).then(|| elsewhere.into())),
    })
}

async fn chart(inputs: &Inputs<'_>, application: &Value, source: &Value, at: &str) -> Result<WantedChart> {
    let (address, helm, setting) = (source["repoURL"].text(), &source["helm"], format!("{at}.repoURL"));
    only_known(helm, &format!("{at}.helm"), HELM_FIELDS)?;
    let version = text_of(&source["targetRevision"], &format!("{at}.targetRevision"))?.unwrap_or("*");
    let mut chart = match given(&source["chart"]) {
        _ if address.starts_with("oci://") => WantedChart::at_artifact(address, version, &setting)?,
        Some(name) if !address.contains("://") => {
            WantedChart::at(&format!("oci://{address}"), name, version, &setting)?
        }
        name => WantedChart::at(address, name.unwrap_or_default(), version, &setting)?,
    };
    if version.starts_with("sha256:") {
        (chart.digest, chart.source.version, chart.is_tag) = (Some(version.into()), "latest".into(), true);
    }
    chart.name_release(given(&helm["releaseName"]).unwrap_or(application["metadata"]["name"].text()))?;
    chart.source.skip_schema_validation = helm["skipSchemaValidation"] == true;
    chart.skips_crds = helm["skipCrds"] == true;
    chart.namespace = given(&helm["namespace"]).map(String::from);
    chart.kubernetes = text_of(&helm["kubeVersion"], &format!("{at}.helm.kubeVersion"))?.map(String::from);
    chart.apis = helm["apiVersions"].strings().map(String::from).collect();
    if let Some(secret) = login(inputs, application, address).await {
        chart.source.plain_http |= secret_value(&secret, "insecureOCIForceHttp").is_some_and(|word| word == b"true");
        chart.log_in(&secret, &LOGIN_KEYS);
    }
    Ok(chart)
}

/// Argo CD's Secret for this repository, or its template with the longest address. Whoever may not read those tries without.
async fn login(inputs: &Inputs<'_>, application: &Value, address: &str) -> Option<Value> {
    const TYPE: &str = "argocd.argoproj.io/secret-type";
    let secrets = Path::within(&Resource::core("secrets"), namespace_of(application).unwrap_or_default());
    let path = secrets.with("labelSelector", &format!("{TYPE} in (repository,repo-creds)"));
    let live = async { inputs.client?.list(path, Detail::Full).await.ok() }.await.unwrap_or_default();
    let fit = |secret: &Value| {
        let url = String::from_utf8(secret_value(secret, "url")?).ok()?;
        let rest = address.trim_end_matches('/').strip_prefix(url.trim().trim_end_matches('/'))?;
        let is_template = secret["metadata"]["labels"][TYPE].as_str()? == "repo-creds";
        (rest.is_empty() || is_template && rest.starts_with('/')).then_some((!is_template, url.len()))
    };
    let known = live.iter().chain(inputs.objects.iter().filter(|object| object["kind"] == "Secret"));
    known
        .filter_map(|secret| Some((fit(secret)?, secret)))
        .max_by_key(|(fit, _)| *fit)
        .map(|(_, secret)| secret.clone())
}
