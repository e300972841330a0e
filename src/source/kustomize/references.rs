//! Following what a kustomization names, so that a remote base, a plugin or a path outside is refused by its name.

use crate::{
    manifest::{
        Json,
        text::{
            limits::{Allowance, Meter},
            yaml,
        },
    },
    problem::{Problem, Result, clip},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_FILES: usize = 5000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// A file, or a folder with a kustomization.
    Resources,
    /// The same, but what it holds configures generators and transformers.
    Plugins,
    Data,
}

/// A kustomization with all that it reads.
pub struct Project {
    pub(super) folder: String,
    pub(super) files: BTreeMap<String, Vec<u8>>,
}

/// `take` gives the content of a file in `whole`, and is asked for each only once.
pub fn gather(folder: &str, whole: &str, take: impl FnMut(&str) -> Result<Option<Vec<u8>>>) -> Result<Project> {
    let meter = Meter::new(Allowance::INSTALLATION);
    let mut walk = Walk { whole, take, meter, files: BTreeMap::new(), seen: BTreeSet::new(), due: Vec::new() };
    if !walk.enter(folder, Use::Resources)? {
        return Err(Problem::invalid(format!("there is no {} in it", NAMES[0])));
    }
    while let Some((name, folder, purpose)) = walk.due.pop() {
        for kustomization in walk.parse(&name, &walk.files[&name])? {
            walk.follow_all(&kustomization, &folder, purpose).map_err(|problem| problem.about(&name))?;
        }
    }
    Ok(Project { folder: folder.into(), files: walk.files })
}

struct Walk<'w, F> {
    whole: &'w str,
    take: F,
    meter: Meter,
    files: BTreeMap<String, Vec<u8>>,
    seen: BTreeSet<(String, Use)>,
    /// The kustomizations that have yet to be read, each with its folder.
    due: Vec<(String, String, Use)>,
}

impl<F: FnMut(&str) -> Result<Option<Vec<u8>>>> Walk<'_, F> {
    fn follow_all(&mut self, kustomization: &Value, folder: &str, purpose: Use) -> Result<()> {
        if ["helmCharts", "helmChartInflationGenerator"].iter().any(|key| field(kustomization, key).next().is_some()) {
            return Err(no_helm());
        }
        for (keys, purpose) in [
            (["resources", "bases", "components"], purpose),
            (["generators", "transformers", "validators"], Use::Plugins),
        ] {
            for reference in keys.iter().flat_map(|key| field(kustomization, key)).filter_map(Value::as_str) {
                match is_inline(reference) && purpose == Use::Plugins {
                    true => self.check_plugins(self.parse("an inline plugin", reference.as_bytes())?, folder)?,
                    false => self.follow(reference, folder, purpose)?,
                }
            }
        }
        data_files(kustomization).try_for_each(|reference| self.follow(reference, folder, Use::Data))
    }

    fn follow(&mut self, reference: &str, folder: &str, purpose: Use) -> Result<()> {
        let (whole, shown) = (self.whole, clip(reference, 300));
        let remote =
            || Problem::invalid(format!("{shown} is remote, and is not fetched; copy it in, or make it a source"));
        if reference.contains("://") {
            return Err(remote());
        }
        let path = join(folder, reference).ok_or_else(|| Problem::invalid(format!("{shown} leads outside {whole}")))?;
        if self.load(&path)? {
            if purpose == Use::Plugins && self.seen.insert((format!("{path} for {folder}"), purpose)) {
                self.check_plugins(self.parse(&path, &self.files[&path])?, folder)?;
            }
            return Ok(());
        }
        if purpose != Use::Data && self.enter(&path, purpose)? {
            return Ok(());
        }
        // Git's addresses need no scheme: `github.com/owner/repository?ref=v1`, `git@host:repository`.
        let host = reference.split_once(['/', ':']).map_or("", |(host, _)| host);
        if host.trim_matches('.').contains(['.', '@']) && purpose != Use::Data {
            return Err(remote());
        }
        let expected = if purpose == Use::Data { "a file" } else { "a file, or a folder with a kustomization," };
        Err(Problem::invalid(format!("{shown} is not {expected} in {whole}")))
    }

    fn check_plugins(&mut self, plugins: Vec<Value>, folder: &str) -> Result<()> {
        for plugin in &plugins {
            let (api, kind) = (clip(plugin["apiVersion"].text(), 200), clip(plugin["kind"].text(), 200));
            if kind == "HelmChartInflationGenerator" {
                return Err(no_helm());
            }
            if api != "builtin" {
                return Err(Problem::invalid(format!("{kind} of {api} is a plugin, and only built-in ones are run")));
            }
            let own = ["path", "paths", "targetFilePath"].into_iter().flat_map(|key| field(plugin, key));
            let own = own.filter_map(Value::as_str).filter(|path| !is_inline(path));
            for reference in own.chain(generator_files(plugin)).chain(data_files(plugin)) {
                self.follow(reference, folder, Use::Data)?;
            }
        }
        Ok(())
    }

    /// Whether the folder has a kustomization.
    fn enter(&mut self, folder: &str, purpose: Use) -> Result<bool> {
        let mut found = false;
        for name in NAMES.iter().filter_map(|name| join(folder, name)) {
            if self.load(&name)? {
                found = true;
                let is_new = self.seen.insert((name.clone(), purpose));
                self.due.extend(is_new.then(|| (name, folder.into(), purpose)));
            }
        }
        Ok(found)
    }

    /// Whether there is such a file.
    fn load(&mut self, path: &str) -> Result<bool> {
        if !self.files.contains_key(path)
            && let Some(bytes) = (self.take)(path)?
        {
            self.files.insert(path.into(), bytes);
        }
        if self.files.len() > MAX_FILES {
            return Err(Problem::invalid(format!("more than {MAX_FILES} files, the limit for a kustomization")));
        }
        Ok(self.files.contains_key(path))
    }

    /// All documents of a file count as one.
    fn parse(&self, name: &str, bytes: &[u8]) -> Result<Vec<Value>> {
        let (meter, mut documents) = (Meter::new(Allowance::KUSTOMIZATION), Vec::new());
        yaml::each_within(&meter, name, bytes, |document| {
            documents.push(document.value);
            Ok(())
        })?;
        self.meter.count_values(Allowance::KUSTOMIZATION.values - meter.values_left())?;
        Ok(documents)
    }
}

/// `path` as seen from `folder`, without `.` and `..`. `None` if it leads outside.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

fn no_helm() -> Problem {
    Problem::invalid("a kustomization cannot run Helm here; use a `helm` source for its helmCharts")
}

/// A field's value, or its items. Like all Go programs, kustomize reads names in any case, and takes `ſ` for an `s`.
fn field<'v>(object: &'v Value, name: &'v str) -> impl Iterator<Item = &'v Value> {
    let values = object
        .fields()
        .filter(move |(key, value)| key.to_lowercase().to_uppercase() == name.to_uppercase() && !value.is_null());
    values.flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

fn is_inline(reference: &str) -> bool {
    reference.contains('\n') || reference.trim_start().starts_with('{')
}

fn data_files(kustomization: &Value) -> impl Iterator<Item = &str> {
    let all = move |keys: &'static [&'static str]| keys.iter().flat_map(move |key| field(kustomization, key));
    let with_path =
        all(&["patches", "patchesJson6902", "replacements", "openapi"]).flat_map(|entry| field(entry, "path"));
    let named = all(&["crds", "configurations", "patchesStrategicMerge"]).chain(with_path).filter_map(Value::as_str);
    let generated = all(&["configMapGenerator", "secretGenerator"]).flat_map(generator_files);
    named.filter(|reference| !reference.is_empty() && !is_inline(reference)).chain(generated)
}

/// An entry of `files` may start with the key that it is stored under.
fn generator_files(generator: &Value) -> impl Iterator<Item = &str> {
    let files = field(generator, "files").map(|file| file.text().split_once('=').map_or(file.text(), |(_, path)| path));
    files.chain(["envs", "env"].into_iter().flat_map(|key| field(generator, key)).map(Json::text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follow_in(kustomization: &str) -> Result<String> {
        let files = BTreeMap::from([
            ("app/kustomization.yaml", kustomization),
            ("app/a.yaml", ""),
            ("app/b.env", ""),
            ("app/unused.yaml", ""),
            ("app/builtin.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: a.yaml}"),
            ("app/fetches.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: 'http://example.com/p'}"),
            ("base/Kustomization", "resources: [plugin.yaml, ../app]"),
            ("base/plugin.yaml", "{apiVersion: example.com/v1, kind: Sops}"),
        ]);
        let found = gather("app", "the archive", |path| Ok(files.get(path).map(|text| text.as_bytes().into())))?;
        Ok(Vec::from_iter(found.files.into_keys().filter(|name| name != "app/kustomization.yaml")).join(" "))
    }

    #[test]
    fn only_the_files_that_are_named_are_taken() {
        for (kustomization, expected) in [
            ("resources: [./a.yaml, ../base/]", "app/a.yaml base/Kustomization base/plugin.yaml"),
            ("configMapGenerator: [{files: [key=a.yaml], envs: [b.env]}]", "app/a.yaml app/b.env"),
            ("{patches: [{patch: x}, {path: a.yaml}], patchesStrategicMerge: [\"a: 1\\n\"]}", "app/a.yaml"),
            ("transformers: [builtin.yaml]", "app/a.yaml app/builtin.yaml"),
        ] {
            assert_eq!(follow_in(kustomization).unwrap(), expected);
        }
    }

    #[test]
    fn what_would_be_fetched_or_run_is_refused_by_name() {
        for (kustomization, cause) in [
            ("resources: ['https://example.com/a.yaml']", "https://example.com/a.yaml is remote"),
            ("Bases: ['github.com/a/b?ref=v1']", "github.com/a/b?ref=v1 is remote"),
            ("components: ['git@example.com:a']", "git@example.com:a is remote"),
            ("openapi: {path: 'http://example.com/a'}", "is remote"),
            ("transformers: [fetches.yaml]", "http://example.com/p is remote"),
            ("resources: [../../etc]", "../../etc leads outside the archive"),
            ("reſources: [../../etc]", "../../etc leads outside the archive"),
            ("secretGenerator: [{files: [/etc/passwd]}]", "/etc/passwd leads outside"),
            ("resources: [../missing]", "../missing is not a file"),
            ("generators: [../base]", "Sops of example.com/v1 is a plugin"),
            ("validators: ['{apiVersion: a/v1, kind: Check}']", "Check of a/v1 is a plugin"),
            ("helmCharts: [{name: a}]", "use a `helm` source"),
        ] {
            let message = follow_in(kustomization).unwrap_err().message;
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }
}
