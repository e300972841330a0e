//! From a HelmRelease's `chart` or `chartRef` to a chart in a repository.

use super::builder::Builder;
use crate::{
    chart::values::{self, secret_values},
    installer::{
        WantedChart,
        fields::{cannot_follow, given, only_known, text_of},
    },
    manifest::{
        Json, ObjectId,
        text::limits::{Allowance, Meter},
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};

const GROUP: &str = "source.toolkit.fluxcd.io";
const CHART_FIELDS: &str =
    "chart version sourceRef interval reconcileStrategy valuesFiles valuesFile ignoreMissingValuesFiles verify suspend";
/// Each key of Flux's Secrets, with Windlass's name for it.
const LOGIN_KEYS: [(&str, &str); 9] = [
    ("username", "username"),
    ("password", "password"),
    (".dockerconfigjson", ".dockerconfigjson"),
    ("caFile", "ca.crt"),
    ("certFile", "tls.crt"),
    ("keyFile", "tls.key"),
    ("ca.crt", "ca.crt"),
    ("tls.crt", "tls.crt"),
    ("tls.key", "tls.key"),
];

pub async fn chart(builder: &mut Builder<'_>, release: &Value) -> Result<WantedChart> {
    let (reference, namespace) = (&release["spec"]["chartRef"], release["metadata"]["namespace"].text());
    match given(&reference["kind"]) {
        None => of_template(builder, &release["spec"]["chart"]["spec"], namespace, "spec.chart.spec").await,
        Some("HelmChart") => {
            let (id, chart) = referred(builder, reference, namespace).await?;
            of_template(builder, &chart["spec"], &id.namespace, &format!("{id}, spec")).await
        }
        Some("OCIRepository") => of_artifact(builder, reference, namespace).await,
        Some(kind) => Err(cannot_follow("spec.chartRef.kind", &format!("Windlass reads no chart from a {kind}"))),
    }
}

async fn referred(builder: &mut Builder<'_>, reference: &Value, namespace: &str) -> Result<(ObjectId, Value)> {
    let namespace = given(&reference["namespace"]).unwrap_or(namespace);
    let id = ObjectId::new(GROUP, reference["kind"].text(), namespace, reference["name"].text());
    let object = builder.get(&id).await?.ok_or_else(|| builder.inputs.missing(&id))?;
    Ok((id, object))
}

async fn of_template(builder: &mut Builder<'_>, spec: &Value, namespace: &str, at: &str) -> Result<WantedChart> {
    only_known(spec, at, CHART_FIELDS)?;
    let name = given(&spec["chart"]).ok_or_else(|| Problem::invalid(format!("{at}.chart is missing")))?;
    let kind = spec["sourceRef"]["kind"].text();
    if kind != "HelmRepository" {
        return Err(cannot_follow(&format!("{at}.sourceRef.kind"), &format!("Windlass reads no chart from a {kind}")));
    }
    let version = text_of(&spec["version"], &format!("{at}.version"))?.unwrap_or("*");
    let (id, repository) = referred(builder, &spec["sourceRef"], namespace).await?;
    let mut chart = WantedChart::at(repository["spec"]["url"].text(), name, version, &format!("{id}, spec.url"))?;
    connect(builder, &id, &repository, &mut chart).await?;
    warn_of_signature(builder, spec, at);
    let files = Vec::from_iter(given(&spec["valuesFile"]).into_iter().chain(spec["valuesFiles"].strings()));
    if let Some((first, others)) = files.split_first() {
        let at = format!("{at}.valuesFiles");
        if first.trim_start_matches("./") != "values.yaml" {
            return Err(cannot_follow(&at, "they replace the chart's values.yaml, unless that is the first of them"));
        }
        let archive = chart.archive(builder.inputs.fetcher).await?;
        for name in others {
            match archive.file(name) {
                Some(bytes) => chart.merge(values::parse(&Meter::new(Allowance::VALUES), name, bytes)?),
                None if spec["ignoreMissingValuesFiles"] == true => {}
                None => return Err(Problem::invalid(format!("{at}: the chart has no file {name}"))),
            }
        }
    }
    Ok(chart)
}

async fn of_artifact(builder: &mut Builder<'_>, reference: &Value, namespace: &str) -> Result<WantedChart> {
    let (id, repository) = referred(builder, reference, namespace).await?;
    let (wanted, at) = (&repository["spec"]["ref"], format!("{id}, spec"));
    if given(&wanted["semverFilter"]).is_some() {
        return Err(cannot_follow(&format!("{at}.ref.semverFilter"), "give the tag that it leads to"));
    }
    let digest = given(&wanted["digest"]).map(String::from);
    let range = text_of(&wanted["semver"], &format!("{at}.ref.semver"))?.filter(|_| digest.is_none());
    let version = range.or(text_of(&wanted["tag"], &format!("{at}.ref.tag"))?).unwrap_or("latest");
    let chart = WantedChart::at_artifact(repository["spec"]["url"].text(), version, &format!("{at}.url"))?;
    let mut chart = WantedChart { is_tag: range.is_none(), digest, is_stamped: true, ..chart };
    connect(builder, &id, &repository, &mut chart).await?;
    Ok(chart)
}

/// A pull request can change an address, so a Secret of the cluster goes only to the host that the cluster sends it to.
async fn connect(builder: &mut Builder<'_>, id: &ObjectId, source: &Value, chart: &mut WantedChart) -> Result<()> {
    let (spec, inputs) = (&source["spec"], builder.inputs);
    chart.source.plain_http |= spec["insecure"] == true && chart.source.is_in_registry();
    if let Some(provider) = given(&spec["provider"]).filter(|provider| *provider != "generic") {
        builder.warnings.push(format!("{id}, spec.provider: the chart is fetched without a login by {provider}"));
    }
    warn_of_signature(builder, spec, &format!("{id}, spec"));
    let known = if builder.local(id).is_some() { inputs.live(id).await? } else { Some(source.clone()) };
    let server = |spec: &Value| {
        (Vec::from_iter(spec["url"].text().split('/').take(3).map(String::from)), spec["insecure"] == true)
    };
    let known = known.filter(|known| server(&known["spec"]) == server(spec)).unwrap_or_default();
    let mut sent = json!([chart.source.repository, chart.source.chart, chart.source.version, chart.digest]).to_string();
    for field in ["secretRef", "certSecretRef"] {
        let Some(name) = given(&spec[field]["name"]) else { continue };
        let secret = ObjectId::new("", "Secret", &id.namespace, name);
        let found = match builder.local(&secret).is_some() || known["spec"][field]["name"] == name {
            true => builder.get(&secret).await.and_then(|found| found.ok_or_else(|| inputs.missing(&secret))),
            false => Err(Problem::invalid(format!("the cluster does not send {secret} to this server yet"))),
        };
        match found {
            Ok(found) => {
                sent.extend(secret_values::held_by(&found));
                chart.log_in(&found, &LOGIN_KEYS);
            }
            Err(why) => builder.warnings.push(format!("{id}, spec.{field}: the chart is fetched without it: {why}")),
        }
    }
    chart.secret_variables.clone_from(&builder.secret_variables);
    if known.is_null() && inputs.client.is_some() && chart.has_secret_variable(&sent) {
        let why = "a variable from a Secret would be sent to a server that the cluster does not fetch from yet";
        return Err(cannot_follow(&format!("{id}, spec.url"), why));
    }
    Ok(())
}

fn warn_of_signature(builder: &mut Builder<'_>, spec: &Value, at: &str) {
    let warning =
        || format!("{at}.verify: the chart's signature is not checked here, nor by an installation without `verify`");
    builder.warnings.extend(spec["verify"].is_object().then(warning));
}
