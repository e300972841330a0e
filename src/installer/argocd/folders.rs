//! The sources that an Application has beside its charts: folders of manifests, and kustomizations.

use crate::{
    installer::{
        Inputs,
        fields::{cannot_follow, only_known},
        inputs::read_file,
    },
    manifest::{
        Json,
        text::{files::is_manifest, yaml},
    },
    problem::{Problem, Result},
    render::read,
    source,
};
use serde_json::Value;
use walkdir::WalkDir;

pub async fn read(inputs: &Inputs<'_>, source: &Value, at: &str) -> Result<Vec<Value>> {
    only_known(&source["directory"], &format!("{at}.directory"), "recurse")?;
    only_known(&source["kustomize"], &format!("{at}.kustomize"), "version")?;
    let (path, setting) = (source["path"].text(), format!("{at}.path"));
    let elsewhere = format!("there is no folder {path} here; run this in a checkout of that repository");
    let folder = inputs.in_checkout(path).ok_or_else(|| cannot_follow(&setting, &elsewhere))?;
    if folder.join("Chart.yaml").exists() {
        return Err(cannot_follow(&setting, "Windlass reads no chart from Git"));
    }
    if source::KUSTOMIZATIONS.iter().any(|name| folder.join(name).exists()) {
        let built = source::build_folder(&folder).await.map_err(|problem| problem.about(&setting))?;
        return Ok(read::objects(&[vec![built]])?.0);
    }
    let depth = if source["directory"]["recurse"] == true { usize::MAX } else { 1 };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).max_depth(depth).sort_by_file_name() {
        let entry = entry.map_err(|error| Problem::invalid(format!("{setting}: {error}")))?;
        if entry.file_type().is_file() && is_manifest(&entry.path().to_string_lossy()) {
            files.push(read_file(entry.path())?);
        }
    }
    // Argo CD passes over a values file that lies among the manifests.
    files.retain(|file| {
        let mut has_objects = false;
        let read = yaml::each("", &file.bytes, |document| {
            has_objects |= ["apiVersion", "kind"].iter().all(|key| document.value.get(key).is_some());
            Ok(())
        });
        has_objects || read.is_err()
    });
    Ok(read::objects(&[files]).map_err(|problem| problem.about(&setting))?.0)
}
