//! Choosing among the files of an archive or an artifact, by the source's `path`.

use super::archive::{Keep, Tree, is_read};
use crate::{
    manifest::text::files::File,
    olm::format::{catalog::IGNORE_FILE, folder},
    problem::{Problem, Result, some_of},
    source::kustomize::{self, Project},
};
use std::collections::{BTreeMap, BTreeSet};

pub enum Picked {
    Files(Vec<File>),
    Kustomization(Project),
}

type Files = BTreeMap<String, Vec<u8>>;

pub fn pick(Tree { mut files, mut loose, keep, .. }: Tree, path: Option<&str>) -> Result<Picked> {
    let top = top_folder(&files).unwrap_or_default();
    let place = path.map_or(Ok(top.clone()), |path| locate(&files, &top, path))?;
    if let Some(bytes) = files.remove(&place) {
        return Ok(Picked::Files(vec![File { name: place, bytes }]));
    }
    // Without a path, a file named `Kustomization` has always been skipped.
    let names = kustomize::NAMES.iter().filter(|name| path.is_some() || is_read(name));
    let mut candidates = names.filter_map(|name| files.get(&kustomize::join(&place, name)?));
    if keep == Keep::All && candidates.any(|bytes| kustomize::is_kustomization(bytes)) {
        return kustomize::gather(&place, "the archive", |path| Ok(files.remove(path))).map(Picked::Kustomization);
    }
    // A README among a bundle's manifests has never counted towards its revision.
    let is_in_bundle = |(name, bytes): &(&String, &Vec<u8>)| {
        folder::annotations_beside(name).is_some_and(|marker| files.contains_key(&marker))
            && folder::seems_to_hold_object(bytes)
    };
    loose.extend(files.iter().filter(is_in_bundle).map(|(name, _)| name.clone()));
    files.retain(|name, _| {
        let is_listed = |rest: &str| path.is_none() || !rest.split('/').any(|part| part.starts_with('.'));
        let is_list = keep == Keep::Catalog && name.ends_with(IGNORE_FILE);
        is_list || (is_read(name) || loose.contains(name)) && below(name, &place).is_some_and(is_listed)
    });
    if files.is_empty() {
        let subject = path.map_or("it".into(), |path| format!("path {path:?}"));
        return Err(Problem::invalid(format!("{subject} holds no .yaml, .yml or .json file")));
    }
    Ok(Picked::Files(files.into_iter().map(|(name, bytes)| File { name, bytes }).collect()))
}

/// Git hosts put a repository's files into one, named after the version.
fn top_folder(files: &Files) -> Option<String> {
    let (top, _) = files.keys().next()?.split_once('/')?;
    files.keys().all(|name| below(name, top).is_some()).then(|| top.into())
}

fn below<'n>(name: &'n str, folder: &str) -> Option<&'n str> {
    if folder.is_empty() { Some(name) } else { name.strip_prefix(folder)?.strip_prefix('/') }
}

/// An artifact's one top folder may be part of the path, as `config` is of `config/default`.
fn locate(files: &Files, top: &str, path: &str) -> Result<String> {
    let outside = || Problem::invalid(format!("path {path:?} leads outside the archive"));
    let inside = kustomize::join("", path.trim_start_matches('/')).ok_or_else(outside)?;
    let exists = |place: &String| files.keys().any(|name| name == place || below(name, place).is_some());
    kustomize::join(top, &inside).into_iter().chain([inside]).find(exists).ok_or_else(|| {
        let first = files.keys().filter_map(|name| below(name, top)?.split('/').next());
        let first = some_of(BTreeSet::from_iter(first.filter(|name| !name.starts_with('.'))), 10, ", ");
        Problem::invalid(format!("the archive has nothing at path {path:?}; its paths start with: {first}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(names: &[&str], path: Option<&str>) -> String {
        let content =
            |name: &str| if name.starts_with("flux") { "apiVersion: kustomize.toolkit.fluxcd.io/v1" } else { "{}" };
        let files = names.iter().map(|name| ((*name).to_owned(), content(name).into())).collect();
        match pick(Tree { files, ..Tree::new(Keep::All) }, path) {
            Ok(Picked::Files(files)) => Vec::from_iter(files.into_iter().map(|file| file.name)).join(" "),
            Ok(Picked::Kustomization(_)) => "built".into(),
            Err(problem) => problem.message,
        }
    }

    #[test]
    fn a_path_is_looked_for_under_the_one_top_folder_and_then_at_the_root() {
        let repository = ["v1/a/x.yaml", "v1/a/.ci/y.yaml", "v1/ab/x.yaml", "v1/k/kustomization.yml", "v1/z.txt"];
        for (names, path, expected) in [
            (&repository[..], Some("a"), "v1/a/x.yaml"),
            (&repository, Some("./a/"), "v1/a/x.yaml"),
            (&repository, Some("v1/ab"), "v1/ab/x.yaml"),
            (&repository, Some("/z.txt"), "v1/z.txt"),
            (&repository, Some("k"), "built"),
            (&repository, Some("b"), "the archive has nothing at path \"b\"; its paths start with: a, ab, k, z.txt"),
            (&repository, Some("a/../../v1"), "path \"a/../../v1\" leads outside the archive"),
            (&["v1/a.yaml", "v1/.ci/b.yaml", "v1/c.txt"], None, "v1/.ci/b.yaml v1/a.yaml"),
            (&["a.yaml", "kustomization.yaml"], None, "built"),
            (&["a.yaml", "Kustomization"], None, "a.yaml"),
            (
                &["flux/manifests/CM.YAML", "flux/metadata/annotations.yaml"],
                None,
                "flux/manifests/CM.YAML flux/metadata/annotations.yaml",
            ),
            (&["manifests/README", "metadata/annotations.yaml"], None, "metadata/annotations.yaml"),
            (&["flux/kustomization.yaml"], None, "flux/kustomization.yaml"),
        ] {
            assert_eq!(picked(names, path), expected, "{path:?} in {names:?}");
        }
    }
}
