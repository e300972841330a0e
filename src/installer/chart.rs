//! One chart of a release, with its values and the way to fetch it.

use super::fields::cannot_follow;
use crate::{
    api::HelmSource,
    blocking::CHARTS,
    chart::{
        archive::Archive,
        values::{self, assignment::ValuePath},
    },
    install::ranges,
    manifest::Json,
    problem::{Problem, Result},
    secrets::SHORTEST,
    source::{Fetched, Fetcher, Origin, secret_value},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// No real Secret can have this name.
const LOGIN: &str = "(of the repository)";

#[derive(Clone, Default)]
pub struct WantedChart {
    /// It has all values, the secret ones too, and names no ConfigMap or Secret.
    pub source: HelmSource,
    /// The `data` of a Secret with the repository's credentials.
    pub login: Option<Value>,
    /// The values that have come from Secrets.
    pub secret_texts: BTreeSet<String>,
    /// What Flux's variables have brought from Secrets, into any field. A value that contains one of these is secret too.
    pub secret_variables: BTreeSet<String>,
    /// The values that the release that runs has from Secrets.
    pub former_secrets: Vec<String>,
    /// The version is a registry's tag, and no range whatever it looks like.
    pub is_tag: bool,
    /// The manifest in a registry, which counts before the tag.
    pub digest: Option<String>,
    /// Flux adds the start of the manifest's digest to the version that templates see.
    pub is_stamped: bool,
    pub skips_crds: bool,
    /// What Argo CD is told to render for, in place of the destination.
    pub namespace: Option<String>,
    pub kubernetes: Option<String>,
    pub apis: Vec<String>,
}

impl WantedChart {
    /// `setting` is where the repository's address was given.
    pub fn at(repository: &str, chart: &str, version: &str, setting: &str) -> Result<Self> {
        if !["https://", "http://", "oci://"].iter().any(|scheme| repository.starts_with(scheme)) {
            return Err(cannot_follow(setting, "the address does not start with https://, http:// or oci://"));
        }
        let source = HelmSource {
            repository: repository.trim_end_matches('/').into(),
            chart: chart.into(),
            version: version.into(),
            plain_http: repository.starts_with("http://"),
            ..HelmSource::default()
        };
        Ok(Self { source, ..Self::default() })
    }

    /// For an address that ends in the chart's name.
    pub fn at_artifact(address: &str, version: &str, setting: &str) -> Result<Self> {
        let parts = address.trim_end_matches('/').rsplit_once('/').filter(|(place, _)| place.starts_with("oci://"));
        let (place, chart) = parts.ok_or_else(|| cannot_follow(setting, "it is not oci://HOST/PATH/CHART"))?;
        Self::at(place, chart, version, setting)
    }

    pub fn values(&mut self) -> &mut Value {
        self.source.values.get_or_insert_with(|| json!({}))
    }

    /// As a values file does.
    pub fn merge(&mut self, over: Value) {
        let is_overridden = |path: &String| ValuePath::parse(path).is_ok_and(|path| path.get(&over).is_some());
        self.source.integers.retain(|path| !is_overridden(path));
        values::merge(self.values(), over);
    }

    /// As `--set` does.
    pub fn set(&mut self, path: &ValuePath, value: Value) {
        let mut assigned = json!({});
        path.set(&mut assigned, value.clone());
        self.source.integers.extend(ValuePath::of_integers(&assigned).iter().map(|(path, _)| path.to_string()));
        path.set(self.values(), value);
    }

    /// The texts among its values that have come from Secrets, in whole or in part.
    pub fn secret_values(&self) -> Vec<String> {
        let mut texts = BTreeSet::new();
        self.source.values.iter().for_each(|values| values::collect_leaves(values, &mut texts));
        let is_whole = |text: &String| self.secret_texts.contains(text) || self.secret_variables.contains(text);
        texts.into_iter().filter(|text| is_whole(text) || self.has_secret_variable(text)).collect()
    }

    pub fn has_secret_variable(&self, text: &str) -> bool {
        self.secret_variables.iter().any(|secret| secret.len() >= SHORTEST && text.contains(secret))
    }

    /// The source as it is fetched, and a fetcher that knows its credentials.
    pub fn access(&self, fetcher: &Fetcher) -> (HelmSource, Fetcher) {
        let Some(data) = &self.login else { return (self.source.clone(), fetcher.clone()) };
        let login = json!({"kind": "Secret", "metadata": {"name": LOGIN}, "data": data});
        (HelmSource { secret: Some(LOGIN.into()), ..self.source.clone() }, fetcher.with_local(&[login]))
    }

    /// Also returns the version that a range has led to.
    pub async fn fetch(&self, fetcher: &Fetcher) -> Result<(String, Fetched)> {
        let (mut source, fetcher) = self.access(fetcher);
        if !self.is_tag
            && let Some(range) = ranges::range_of(&source)?
        {
            source.version = ranges::pick(&source, &range, &fetcher.versions(&source).await?, None)?;
        }
        let version = source.version.clone();
        Ok((version, fetcher.fetch(&[Origin::Chart { source, pinned: self.digest.clone() }]).await?))
    }

    pub async fn archive(&self, fetcher: &Fetcher) -> Result<Archive> {
        let bytes = self.fetch(fetcher).await?.1.chart()?.files.pop().map(|file| file.bytes).unwrap_or_default();
        CHARTS.run(move |_| Archive::open(&bytes)).await?
    }

    /// Checks what will become part of a selector and of a command line.
    pub fn name_release(&mut self, name: &str) -> Result<()> {
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || ".-".contains(letter);
        if !(1..=53).contains(&name.len()) || !name.chars().all(is_plain) {
            let rule = "Helm takes at most 53 lower-case letters, digits, hyphens and dots";
            return Err(Problem::invalid(format!("the release would be named {name:?}, but {rule}")));
        }
        self.source.release_name = Some(name.into());
        Ok(())
    }

    /// Takes the keys of a Secret that Windlass knows, under the names that `keys` pairs them with.
    pub fn log_in(&mut self, secret: &Value, keys: &[(&str, &str)]) {
        for (theirs, ours) in keys {
            if let Some(bytes) = secret_value(secret, theirs).filter(|bytes| !bytes.is_empty()) {
                self.login.get_or_insert_default().put(&[ours], STANDARD.encode(bytes));
            }
        }
    }
}
