//! Reading what `-f` names.

use crate::{
    api::{ControllerInstallation, FleetInstallation, FleetSpec, InstallationSpec, MemberCluster},
    cli::shell::{access, layout, output},
    fleet::FleetMember,
    installer::{self, argocd},
    manifest::{
        Json, ObjectId,
        text::files::{File, is_manifest},
    },
    olm::format::folder,
    problem::{Problem, Result, some_of},
    render::read,
    resources::{Meta, retry_of},
    source::{self, Budget, gunzip},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};
use walkdir::{DirEntry, WalkDir};

#[derive(clap::Args)]
pub struct Input {
    /// A file, a folder of .yaml, .yml and .json files, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

/// Installations and fleets, with the ConfigMaps, Secrets and MemberClusters that lie beside them.
#[derive(Default)]
pub struct Declarations {
    pub installations: Vec<Declaration>,
    pub fleets: Vec<Declaration<FleetSpec>>,
    pub members: Vec<FleetMember>,
    pub objects: Vec<Value>,
}

pub struct Declaration<S = InstallationSpec> {
    pub name: String,
    pub spec: S,
    /// The spec as it is in the file, where a field that is left out differs from one that has its default.
    pub written: Value,
    pub retry: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Input {
    pub fn is_given(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn objects(&self) -> Result<Vec<Value>> {
        Some(self.any_objects()?).filter(|objects| !objects.is_empty()).ok_or_else(no_object)
    }

    pub fn any_objects(&self) -> Result<Vec<Value>> {
        let mut budget = Budget::INSTALLATION;
        let sources = self.paths.iter().map(|path| read_all(path, &mut budget)).collect::<Result<Vec<_>>>()?;
        sources.iter().flatten().try_for_each(refuse_chart)?;
        let (objects, warnings) = read::objects(&sources)?;
        warnings.iter().for_each(|warning| output::warn(warning));
        Ok(objects)
    }

    /// The folders that may be the top of the input's Git checkout: the nearest that has a `.git`, or else the present one.
    pub fn checkouts(&self, kustomization: Option<&Path>) -> Vec<PathBuf> {
        let places = self.paths.iter().map(PathBuf::as_path).chain(kustomization).chain([Path::new(".")]);
        let places = Vec::from_iter(places.filter_map(|path| path.canonicalize().ok()));
        let tops = places.iter().filter_map(|place| place.ancestors().find(|folder| folder.join(".git").exists()));
        tops.chain(places.last().map(PathBuf::as_path)).map(PathBuf::from).collect()
    }

    pub fn declarations(&self) -> Result<Declarations> {
        Declarations::of(self.objects()?)
    }
}

impl Declarations {
    pub fn of(objects: Vec<Value>) -> Result<Self> {
        Self::among(objects)?.or_refusal()
    }

    /// Fails if there is no installation or fleet.
    pub fn or_refusal(self) -> Result<Self> {
        let why = "the input holds no ControllerInstallation; `windlass import` makes one from release files";
        if self.specs().next().is_none() { Err(Problem::invalid(why)) } else { Ok(self) }
    }

    pub fn among(objects: Vec<Value>) -> Result<Self> {
        let mut found = Declarations::default();
        for object in objects {
            let (id, retry, written) = (ObjectId::of(&object), retry_of(&object), object["spec"].clone());
            let labels = Meta::of(&object).labels;
            match (id.group.as_str(), id.kind.as_str()) {
                ("", "ConfigMap" | "Secret") => found.objects.push(object),
                ("windlass.dev", "ControllerInstallation") => {
                    let spec = strictly::<ControllerInstallation>(object)?.spec;
                    found.installations.push(Declaration { name: id.name.into(), spec, written, retry, labels });
                }
                ("windlass.dev", "FleetInstallation") => {
                    let spec = strictly::<FleetInstallation>(object)?.spec;
                    found.fleets.push(Declaration { name: id.name.into(), spec, written, retry, labels });
                }
                ("windlass.dev", "MemberCluster") => {
                    found.members.push(FleetMember::of(&object));
                    strictly::<MemberCluster>(object)?;
                }
                (argocd::GROUP, "Application") if !argocd::has_chart(&object) => {
                    output::warn(&format!("{id} is skipped: none of its sources has a `chart`"))
                }
                _ => output::warn(&format!("{id} is skipped: it is not a ControllerInstallation")),
            }
        }
        let mut names = BTreeSet::new();
        for (name, spec) in found.specs() {
            if !names.insert(name) {
                return Err(Problem::invalid(format!("the input declares {name} more than once")));
            }
            if let Some(index) = spec.sources.iter().position(|source| json!(source).fields().count() != 1) {
                let why = format!("ControllerInstallation {name}: sources[{index}] must have exactly one key");
                return Err(Problem::invalid(why));
            }
        }
        Ok(found)
    }

    /// Each installation's spec, and each fleet's template.
    pub fn specs(&self) -> impl Iterator<Item = (&String, &InstallationSpec)> {
        let templates = self.fleets.iter().map(|fleet| (&fleet.name, &fleet.spec.template));
        self.installations.iter().map(|one| (&one.name, &one.spec)).chain(templates)
    }

    /// A cluster with the labels that the input gives it.
    pub fn member(&self, name: &str) -> Option<FleetMember> {
        self.members.iter().find(|member| member.name == name).cloned()
    }
}

pub fn no_object() -> Problem {
    Problem::invalid("the input holds no Kubernetes object")
}

pub fn is_declaration(object: &Value) -> bool {
    object["kind"] == "ControllerInstallation" || object["kind"] == "FleetInstallation"
}

/// For an input that stands for HelmReleases or Applications.
pub fn warn_of_others(objects: &[Value], done: &str) {
    let others = some_of(objects.iter().filter(|object| !installer::is_read(object)).map(ObjectId::of), 5, ", ");
    if !others.is_empty() {
        output::warn(&layout::printable(&format!("only charts are {done}, and not {others}")));
    }
}

/// What `kustomize` builds from a folder.
pub async fn build(folder: &Path) -> Result<Vec<Value>> {
    let built = async { Ok(read::objects(&[vec![source::build_folder(folder).await?]])?.0) }.await;
    let objects =
        built.and_then(
            |objects| if objects.is_empty() { Err(Problem::invalid("it builds no object")) } else { Ok(objects) },
        );
    objects.map_err(|problem| problem.about(folder.display()))
}

/// Parsing a chart, packed or not, would only give a puzzling error about its bytes or its templates.
fn refuse_chart(File { name, bytes }: &File) -> Result<()> {
    let (what, chart) = match Path::new(name) {
        _ if bytes.starts_with(&[0x1f, 0x8b]) || bytes.get(257..262) == Some(b"ustar") => {
            ("an archive. If it holds release files, unpack it first. If it is a Helm chart", "ARCHIVE".into())
        }
        path if path.ends_with("Chart.yaml") => {
            ("part of a Helm chart. For a chart", path.with_file_name("").join(".").display().to_string())
        }
        _ => return Ok(()),
    };
    Err(Problem::invalid(format!(
        "{name} is {what}, use `windlass import NAME --chart CHART --repository URL --version VERSION -n NAMESPACE`, or import what it renders: `helm template NAME {chart} --include-crds -n NAMESPACE | windlass import NAME -f - --hooks -n NAMESPACE`"
    )))
}

/// The files of a folder, or the one that `path` names.
fn read_all(path: &Path, budget: &mut Budget) -> Result<Vec<File>> {
    if path.as_os_str() == "-" {
        return Ok(vec![read_file(path, budget)?]);
    }
    // Hidden entries include editors' files, and the second copy of each key in a mounted ConfigMap.
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| Problem::invalid(error.to_string()))?;
        let name = entry.path().to_string_lossy();
        let is_in_bundle = || folder::annotations_beside(&name).is_some_and(|marker| Path::new(&marker).exists());
        if !entry.file_type().is_dir() && (entry.depth() == 0 || is_manifest(&name) || is_in_bundle()) {
            files.push(read_file(entry.path(), budget)?);
        }
    }
    Ok(files)
}

/// One file, or standard input for `-`.
pub fn read_file(path: &Path, budget: &mut Budget) -> Result<File> {
    if path.as_os_str() == "-" {
        return file("standard input".into(), std::io::stdin().lock(), budget);
    }
    let name = path.display().to_string();
    let opened = std::fs::File::open(path).map_err(|error| Problem::invalid(format!("{name}: {error}")))?;
    let Some(plain) = name.strip_suffix(".gz") else { return file(name, opened, budget) };
    let packed = file(name.clone(), opened, &mut { Budget::INSTALLATION })?;
    Ok(File { name: plain.into(), bytes: gunzip(&packed.bytes, budget).map_err(|problem| problem.about(&name))? })
}

fn file(name: String, reader: impl Read, budget: &mut Budget) -> Result<File> {
    let read = budget.read(reader, |error| Problem::invalid(error.to_string()));
    let bytes = read.map_err(|problem| problem.about(&name))?;
    Ok(File { name, bytes })
}

/// Refuses an unknown field, and reads a null as a missing field, as `kubectl apply` does.
fn strictly<K: DeserializeOwned>(mut object: Value) -> Result<K> {
    let id = ObjectId::of(&object);
    if let Some(spec) = object.get_mut("spec") {
        drop_nulls(spec);
    }
    let mut unknown = Vec::new();
    let note = &mut |path: serde_ignored::Path| unknown.push(path.to_string().replace(".?", ""));
    let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(object, note));
    match unknown.iter().find(|path| path.starts_with("spec")) {
        Some(path) => Err(Problem::invalid(format!("{id}: unknown field {path}"))),
        None => decoded.map_err(|error| Problem::invalid(format!("{id}: {error}"))),
    }
}

/// A spec as the API server reads it, to which a null is a missing field.
pub fn decode_spec<S: DeserializeOwned>(mut spec: Value) -> Result<S> {
    drop_nulls(&mut spec);
    access::decode(spec)
}

/// Embedded objects, patches and a chart's values are kept as they are written.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.iter_mut()
                .filter(|(key, _)| !["crds", "inline", "patch", "merge", "values"].contains(&key.as_str()))
                .for_each(|(_, child)| drop_nulls(child));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
