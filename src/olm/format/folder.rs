//! A bundle's folder, read as leniently as OLM reads it. Published bundles rely on that.

use super::{is_csv, strays};
use crate::{
    manifest::{
        Class, Json, ObjectId,
        id::RBAC,
        text::{
            files::{self, File},
            limits::Meter,
            yaml::{self, Cause, Stop},
        },
    },
    problem::{Problem, Result, clip, some_of},
};
use serde_json::Value;
use std::collections::BTreeSet;

const ANNOTATIONS: &str = "metadata/annotations.yaml";

/// OLM knows these by their kind alone, whatever their `apiVersion` says.
const KNOWN_KINDS: [(&str, &str); 8] = [
    ("ConfigMap", ""),
    ("Secret", ""),
    ("Service", ""),
    ("ServiceAccount", ""),
    ("ClusterRole", RBAC),
    ("ClusterRoleBinding", RBAC),
    ("Role", RBAC),
    ("RoleBinding", RBAC),
];

/// The part that a file plays in a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// It is outside any bundle.
    Plain,
    Manifest,
    Metadata,
    /// It lies beside `manifests/` and `metadata/`, or in a folder below `manifests/`.
    Extra,
    Test,
}

/// Where a source's bundle is, if it has one.
pub struct Layout<'f> {
    root: Option<&'f str>,
    has_manifests: bool,
}

impl<'f> Layout<'f> {
    pub fn of(files: &'f [File]) -> Self {
        let roots = files.iter().filter_map(|file| file.name.strip_suffix(ANNOTATIONS));
        // Some bundles hold a copy of themselves.
        let root = roots.filter(|root| root.is_empty() || root.ends_with('/')).min_by_key(|root| root.len());
        let is_manifest = |file: &File| Self { root, has_manifests: true }.part(&file.name) == Part::Manifest;
        Self { root, has_manifests: files.iter().any(is_manifest) }
    }

    pub fn part(&self, name: &str) -> Part {
        let Some(path) = self.root.and_then(|root| name.strip_prefix(root)) else { return Part::Plain };
        match path.split_once('/') {
            Some(("metadata", _)) => Part::Metadata,
            Some(("manifests", rest)) if self.has_manifests && !rest.contains('/') => Part::Manifest,
            Some(("tests", _)) => Part::Test,
            _ if self.has_manifests => Part::Extra,
            _ => Part::Plain,
        }
    }
}

/// For a file directly in `manifests/`, the file that would make that a bundle's. OLM reads it whatever its name ends in.
pub fn annotations_beside(name: &str) -> Option<String> {
    let (root, base) = name.rsplit_once("manifests/")?;
    let is_direct = (root.is_empty() || root.ends_with('/')) && !base.contains('/') && !base.starts_with('.');
    is_direct.then(|| format!("{root}{ANNOTATIONS}"))
}

pub fn seems_to_hold_object(bytes: &[u8]) -> bool {
    encoding_rs::UTF_8.decode(bytes).0.contains("apiVersion")
}

/// A warning, if a file that is not read looks as if its author meant it to be.
pub fn left_unread(file: &File) -> Option<String> {
    seems_to_hold_object(&file.bytes)
        .then(|| format!("{} is not read: a bundle's objects are those directly in manifests/", file.name))
}

/// Passes the objects of a bundle's `manifests/` files to `visit`.
pub fn read_manifests(
    files: &[&File],
    meter: &Meter,
    warnings: &mut Vec<String>,
    visit: &mut impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let (mut own_groups, mut with_custom, mut flaws, mut has_csv) = (BTreeSet::new(), Vec::new(), Vec::new(), false);
    for file in files {
        let mut has_custom = false;
        let flaw = each_object(file, meter, warnings, &mut |object| {
            match ObjectId::of(&object).class() {
                _ if is_csv(&object) => has_csv = true,
                Class::Crd => drop(own_groups.insert(clip(object["spec"]["group"].text(), 253))),
                Class::Custom => {
                    has_custom = true;
                    return Ok(());
                }
                _ => {}
            }
            visit(object)
        })?;
        flaws.extend(flaw);
        with_custom.extend(has_custom.then_some(file));
    }
    // A sample is known by its CRD, which may be in a later file.
    for file in with_custom {
        each_object(file, meter, &mut Vec::new(), &mut |object| {
            let id = ObjectId::of(&object);
            if id.class() != Class::Custom || is_csv(&object) {
                return Ok(());
            }
            if own_groups.contains(id.group.as_str()) || KNOWN_KINDS.iter().any(|(kind, _)| *kind == id.kind) {
                warnings.push(format!("{id} in {} is left out: it is a sample", id.group));
                return Ok(());
            }
            visit(object)
        })?;
    }
    // Without its ClusterServiceVersion, an upgrade would prune the operator.
    if !has_csv {
        let lack = "the bundle has no ClusterServiceVersion directly in manifests/";
        return Err(Problem::invalid(some_of([lack.to_owned()].into_iter().chain(flaws), 6, "; ")));
    }
    warnings.extend(flaws.into_iter().map(skipped));
    Ok(())
}

pub fn skipped(flaw: String) -> String {
    format!("a file is skipped from its flaw on: {flaw}")
}

/// Returns why the rest of the file was skipped, if it cannot be parsed.
pub fn each_document(file: &File, meter: &Meter, mut visit: impl FnMut(Value) -> Result<()>) -> Result<Option<String>> {
    match yaml::each_within(meter, &file.name, &file.bytes, |document| visit(document.value)) {
        Ok(()) => Ok(None),
        Err(Stop { cause: Cause::Malformed, problem }) => Ok(Some(clip(&problem.message, 500))),
        // OLM would read a file that only exceeds a limit of Windlass's.
        Err(stop) => Err(stop.problem),
    }
}

/// Returns why some of the file was skipped, if it was.
fn each_object(
    file: &File,
    meter: &Meter,
    warnings: &mut Vec<String>,
    visit: &mut impl FnMut(Value) -> Result<()>,
) -> Result<Option<String>> {
    let mut lack = None;
    let flaw = each_document(file, meter, |mut document| {
        if document["kind"].text().is_empty() {
            lack = Some(format!("{}: not a Kubernetes object: it has no kind", file.name));
            return Ok(());
        }
        mend(&mut document, warnings);
        document.items_mut("/items").iter_mut().for_each(|item| mend(item, warnings));
        files::flatten(document, visit)
    })?;
    Ok(flaw.or(lack))
}

/// Changes an object as OLM does on its way to the cluster.
fn mend(object: &mut Value, warnings: &mut Vec<String>) {
    let id = ObjectId::of(object);
    if is_csv(object) || [&id.kind, &id.namespace, &id.name].iter().any(|name| name.len() > files::MAX_NAME_BYTES) {
        return;
    }
    if let Some((_, group)) = KNOWN_KINDS.iter().find(|(kind, _)| *kind == id.kind) {
        let right = if group.is_empty() { "v1".into() } else { format!("{group}/v1") };
        if (id.group.is_empty() || id.group == *group) && object["apiVersion"] != right {
            warnings.push(format!("{id} is read as {right}, as OLM reads it"));
            object["apiVersion"] = right.into();
        }
    }
    if object.remove_at("/metadata", "namespace").is_some() && !id.namespace.is_empty() {
        warnings.push(format!("{id} loses its namespace: a bundle's objects go into the installation's"));
    }
    warnings.extend(strays::remove(object));
}
