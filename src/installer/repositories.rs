//! Finding the repository of a Helm release, which Helm does not record.

use super::{WantedChart, inputs::read_file};
use crate::{
    manifest::{Json, text::yaml},
    problem::{Problem, Result, some_of},
    source::{self, Fetcher, Listing, Repository},
    version,
};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
};
use tokio::sync::OnceCell;

type Versions = Arc<[Box<str>]>;
type ByChart = BTreeMap<String, Versions>;

/// One `[CHART=]URL`.
#[derive(Clone)]
pub struct Hint {
    pub chart: Option<String>,
    pub address: String,
}

impl Hint {
    pub fn parse(text: &str) -> Result<Self, String> {
        let named = text.split_once('=').filter(|(chart, _)| !chart.contains(':'));
        let (chart, address) = named.map_or((None, text), |(chart, address)| (Some(chart.into()), address));
        let usage =
            "use an address that starts with https:// or oci://; `helm repo list` shows those of Helm's aliases";
        WantedChart::at(address, "", "", "").map_err(|_| usage)?;
        Ok(Self { chart, address: address.into() })
    }
}

/// The repositories that a command names, and those that the user has added to Helm.
pub struct Repositories {
    hints: Vec<Hint>,
    /// The entries of Helm's `repositories.yaml`.
    added: Result<Vec<Value>>,
    /// What `helm registry login` has stored.
    registries: Value,
    plain_http: bool,
    /// All charts that may be asked for, so that each index is read once.
    charts: BTreeSet<String>,
    listings: Mutex<HashMap<Repository, Arc<OnceCell<Result<ByChart>>>>>,
}

fn helm_file(variable: &str, name: &str) -> Option<Vec<u8>> {
    let set = |variable: &str| std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let configs = || set("XDG_CONFIG_HOME").or_else(|| Some(set("HOME")?.join(usual)));
    let home = || set("HELM_CONFIG_HOME").or_else(|| Some(configs()?.join("helm")));
    Some(read_file(&set(variable).or_else(|| Some(home()?.join(name)))?).ok()?.bytes)
}

impl Repositories {
    pub fn new(hints: &[Hint], plain_http: bool, charts: BTreeSet<String>) -> Self {
        let (file, mut added) = (helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml"), Vec::new());
        let read = yaml::each("", &file.unwrap_or_default(), |document| {
            added.extend(document.value["repositories"].items().iter().cloned());
            Ok(())
        });
        // The parser would quote the line, which may hold a password.
        let added = read.map(|()| added).map_err(|_| Problem::invalid("Helm's repositories.yaml is not valid YAML"));
        let registries = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json");
        let registries = registries.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Self { hints: hints.into(), added, registries, plain_http, charts, listings: Mutex::default() }
    }

    /// A chart at an address, with the credentials that Helm has for it.
    pub fn chart_at(&self, address: &str, chart: &str, version: &str) -> Result<WantedChart> {
        let mut wanted = WantedChart::at(address, chart, version, "--repository")?;
        wanted.source.plain_http |= self.plain_http && wanted.source.is_in_registry();
        let is_it = |entry: &&Value| entry["url"].text().trim_end_matches('/') == wanted.source.repository;
        let mut login = self.added.iter().flatten().find(is_it).cloned().unwrap_or(json!({}));
        for key in ["caFile", "certFile", "keyFile"] {
            let file = read_file(login[key].text().as_ref()).ok();
            login[key] = json!(file.and_then(|file| String::from_utf8(file.bytes).ok()));
        }
        if let Some((server, path)) =
            format!("{address}/{chart}").strip_prefix("oci://").and_then(|it| it.split_once('/'))
        {
            login["registries"] = json!(source::narrowed(&self.registries, server, path).map(|own| own.to_string()));
        }
        let files = [("caFile", "ca.crt"), ("certFile", "tls.crt"), ("keyFile", "tls.key")];
        let logins = [("username", "username"), ("password", "password"), ("registries", ".dockerconfigjson")];
        wanted.log_in(&json!({"stringData": login}), &[files, logins].concat());
        Ok(wanted)
    }

    /// The chart in the one repository that has this very version. A repository that the command names counts first.
    pub async fn find(&self, fetcher: &Fetcher, chart: &str, version: &str) -> Result<WantedChart> {
        let hinted = |named: Option<&str>| {
            BTreeSet::from_iter(self.hints.iter().filter(|it| it.chart.as_deref() == named).map(|it| &*it.address))
        };
        if let Some(address) = hinted(Some(chart)).first() {
            return self.chart_at(address, chart, version);
        }
        let added =
            BTreeSet::from_iter(self.added.iter().flatten().map(|entry| entry["url"].text().trim_end_matches('/')));
        let (mut silent, way_out) = (Vec::from_iter(self.added.clone().err()), "name it with --repository");
        for addresses in [hinted(None), added] {
            let candidates = Vec::from_iter(addresses.iter().filter_map(|at| self.chart_at(at, chart, version).ok()));
            let listed = join_all(candidates.iter().map(|one| self.versions(fetcher, one))).await;
            let mut found = Vec::new();
            for (candidate, listed) in candidates.into_iter().zip(listed) {
                match listed {
                    Ok(listed) if listed.iter().any(|one| version::names(version, one)) => found.push(candidate),
                    Ok(_) => {}
                    Err(problem) => silent.push(problem),
                }
            }
            if found.len() > 1 {
                let shown = found.iter().filter_map(|one| fetcher.repository(&one.source).ok());
                let all = some_of(shown, 3, ", ");
                return Err(Problem::unavailable(format!("several repositories have this chart ({all}); {way_out}")));
            }
            if let Some(chart) = found.pop() {
                return Ok(chart);
            }
        }
        Err(Problem::unavailable(match some_of(silent, 1, "; ") {
            silent if silent.is_empty() => format!("Helm does not record its repository; {way_out}"),
            silent => format!("no repository that answers has this version ({silent}); {way_out}"),
        }))
    }

    /// Each repository is asked once.
    pub async fn versions(&self, fetcher: &Fetcher, chart: &WantedChart) -> Result<Versions> {
        let (source, fetcher) = chart.access(fetcher);
        let (repository, mut charts) = (fetcher.repository(&source)?, self.charts.clone());
        charts.insert(source.chart.clone());
        let cell = self.listings.lock().entry(repository.clone()).or_default().clone();
        let list = async || Ok(fetcher.list(&repository, &charts, &Listing::default()).await?.charts);
        match cell.get_or_init(list).await.as_ref().map_err(Clone::clone)?.get(&source.chart) {
            Some(versions) => Ok(versions.clone()),
            None => fetcher.versions(&source).await,
        }
    }
}
