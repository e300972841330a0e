//! Checking a chart's archive, and packing it anew, so that Helm reads exactly the files that were checked.

use super::schema;
use crate::{
    manifest::{
        Class, Digest, Json, ObjectId,
        kinds::crd::Crd,
        text::{
            files::{self, File, is_manifest},
            limits::{Allowance, Meter},
            yaml,
        },
    },
    problem::{Problem, Result},
    program::no_folder,
    source::{Budget, unpack_all},
};
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use std::{borrow::Cow, collections::BTreeMap, path::Path};

/// Archives of subcharts inside each other.
pub const MAX_NESTING: usize = 8;

/// `helm template` drops a chart's notes, so this template is added to render them. Its name has it rendered last.
pub const NOTES_TEMPLATE: &str = "templates/+windlass-notes.yaml";
const NOTES: &str = r#"notes: {{ include (print .Template.BasePath "/NOTES.txt") . | b64enc | quote }}"#;

/// `helm template` has no flag for `.Release.Revision`, so this template sets it. Helm renders the deepest path first, and
/// all charts share one `.Release`.
fn numbering(number: u32) -> File {
    let name = format!("templates/{}windlass-revision.yaml", "~/".repeat(64));
    File { name, bytes: format!(r#"{{{{ $_ := set .Release "Revision" {number} }}}}"#).into() }
}

/// A CRD in a `crds` folder. Helm installs these before it renders, so templates count on their APIs.
#[derive(Clone)]
pub struct OwnCrd {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub versions: Vec<String>,
    /// The `content_digest` of its file.
    pub file: Digest,
}

impl OwnCrd {
    /// What it adds to `.Capabilities.APIVersions`.
    pub fn capabilities(&self) -> impl Iterator<Item = String> {
        let Self { group, kind, .. } = self;
        self.versions
            .iter()
            .flat_map(move |version| [format!("{group}/{version}"), format!("{group}/{version}/{kind}")])
    }
}

/// The same for a file of CRDs in the archive and in Helm's output.
pub fn content_digest(bytes: &[u8]) -> Digest {
    Digest::of_bytes(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii())
}

/// A path from the top of a chart, as the chart or subchart that it belongs to knows it.
fn within_own_chart(mut path: &str) -> &str {
    while let Some((_, inner)) = path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        path = inner;
    }
    path
}

pub fn is_crd_file(path: &str) -> bool {
    within_own_chart(path).starts_with("crds/") && is_manifest(&path.to_lowercase())
}

/// What a chart and all its subcharts have.
#[derive(Default)]
pub struct Contents {
    /// That of the chart itself.
    pub version: String,
    pub crds: Vec<OwnCrd>,
    pub may_make_up: bool,
}

/// Whether a text names one of Helm's functions that give another result each time.
pub fn may_make_up(text: &str) -> bool {
    let is_function = |word: &str| match word.strip_prefix("gen").or(word.strip_prefix("rand")) {
        Some(rest) => ["CA", "Private", "SelfSigned", "Signed", "Alpha", "Ascii", "Bytes", "Int", "Numeric"]
            .iter()
            .any(|name| rest.starts_with(name)),
        None => ["uuidv4", "htpasswd", "bcrypt", "shuffle", "encryptAES", "now"].contains(&word),
    };
    text.contains("{{") && text.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_function)
}

/// Writes the checked archive to `path`. Its templates see `number` as `.Release.Revision`, and `build` in its version.
pub fn repack(bytes: &[u8], path: &Path, checks_schema: bool, number: u32, build: Option<String>) -> Result<Contents> {
    let meter = Meter::new(Allowance::INSTALLATION);
    let mut inspector = Inspector { checks_schema, budget: Budget::INSTALLATION, meter, found: Contents::default() };
    let mut files = inspector.open(bytes, 0)?;
    if files.iter().any(|file| file.name == "templates/NOTES.txt") {
        files.push(File { name: NOTES_TEMPLATE.into(), bytes: NOTES.into() });
    }
    if let Some((build, file)) = build.zip(files.iter_mut().find(|file| file.name == DESCRIPTION)) {
        let (mut description, version) = (description(&file.bytes), &inspector.found.version);
        let bare = version.trim_start_matches('v').split('+').next().unwrap_or_default();
        description.put(&["version"], format!("{bare}+{build}"));
        file.bytes = description.to_string().into();
    }
    files.extend((number > 1).then(|| numbering(number)));
    pack(&files).and_then(|packed| std::fs::write(path, packed)).map_err(no_folder)?;
    Ok(inspector.found)
}

const DESCRIPTION: &str = "Chart.yaml";

/// Helm names a description that is broken.
fn description(bytes: &[u8]) -> Value {
    let mut description = Value::Null;
    drop(yaml::each("", bytes, |document| {
        description = document.value;
        Ok(())
    }));
    description
}

/// Shows `visit` the objects in a file of a `crds` folder, up to any that is broken.
pub fn each_crd(bytes: &[u8], visit: &mut impl FnMut(Value)) {
    let mut pass_on = |object| {
        visit(object);
        Ok(())
    };
    drop(yaml::each("", bytes, |document| files::flatten(document.value, &mut pass_on)));
}

/// A chart's files, named from its top, for a command to look at.
pub struct Archive(pub Vec<File>);

impl Archive {
    pub fn open(bytes: &[u8]) -> Result<Self> {
        let mut files = unpack_all(bytes, &mut { Budget::INSTALLATION })?;
        files.iter_mut().for_each(|file| file.name = file.name.split_once('/').unwrap_or_default().1.into());
        Ok(Self(files))
    }

    pub fn file(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|file| file.name == name.trim_start_matches("./")).map(|file| &*file.bytes)
    }

    pub fn description(&self) -> Value {
        description(self.file(DESCRIPTION).unwrap_or_default())
    }

    /// Shows `visit` what is in the `crds` folders, also in those of subcharts that the values may turn off.
    pub fn each_crd(&self, visit: &mut impl FnMut(Value)) {
        self.each_crd_below(0, visit);
    }

    fn each_crd_below(&self, nesting: usize, visit: &mut impl FnMut(Value)) {
        for file in &self.0 {
            if is_crd_file(&file.name) {
                each_crd(&file.bytes, visit);
            } else if is_subchart(within_own_chart(&file.name)) && nesting < MAX_NESTING {
                Self::open(&file.bytes).iter().for_each(|subchart| subchart.each_crd_below(nesting + 1, visit));
            }
        }
    }

    /// The chart's own files that may be templates. Any file can be given to `tpl`.
    pub fn templates(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let is_other = |name: &str| {
            name.starts_with("charts/")
                || [".md", ".md.gotmpl"].iter().any(|end| name.ends_with(end))
                || is_crd_file(name)
        };
        self.0.iter().filter(move |file| !is_other(&file.name)).map(|file| String::from_utf8_lossy(&file.bytes))
    }

    /// Those directly below it, packed or not. Helm names one that is broken.
    pub fn subcharts(&self) -> Vec<Self> {
        let (mut packed, mut folders) = (Vec::new(), BTreeMap::<&str, Vec<File>>::new());
        for File { name, bytes } in &self.0 {
            match name.strip_prefix("charts/").map(|rest| rest.split_once('/')) {
                Some(Some((folder, name))) => {
                    folders.entry(folder).or_default().push(File { name: name.into(), bytes: bytes.clone() })
                }
                Some(None) if is_subchart(name) => packed.extend(Self::open(bytes)),
                _ => {}
            }
        }
        packed.into_iter().chain(folders.into_values().map(Self)).collect()
    }
}

fn is_subchart(path: &str) -> bool {
    path.starts_with("charts/") && path.ends_with(".tgz")
}

struct Inspector {
    checks_schema: bool,
    budget: Budget,
    meter: Meter,
    found: Contents,
}

impl Inspector {
    /// The files, named from the top of the chart.
    fn open(&mut self, bytes: &[u8], nesting: usize) -> Result<Vec<File>> {
        if nesting > MAX_NESTING {
            return Err(Problem::invalid(format!("subcharts are nested more than {MAX_NESTING} deep, the limit")));
        }
        let mut files = unpack_all(bytes, &mut self.budget)?;
        for file in &mut files {
            // Helm takes a backslash for a slash.
            let inside = file.name.split_once('/').filter(|_| !file.name.contains('\\'));
            let misplaced = || Problem::invalid(format!("not a chart's archive: it has the file {:?}", file.name));
            file.name = inside.ok_or_else(misplaced)?.1.into();
            self.inspect(file, nesting).map_err(|problem| problem.about(&file.name))?;
        }
        Ok(files)
    }

    fn inspect(&mut self, file: &mut File, nesting: usize) -> Result<()> {
        let path = within_own_chart(&file.name);
        if is_subchart(path) {
            file.bytes =
                pack(&self.open(&file.bytes, nesting + 1)?).map_err(|error| Problem::invalid(error.to_string()))?;
        } else if path == "values.schema.json" && self.checks_schema {
            schema::check(&file.bytes)?;
        } else if file.name == DESCRIPTION && nesting == 0 {
            // Helm names a description that is broken.
            drop(yaml::each_within(&self.meter, "", &file.bytes, |document| {
                let version = &document.value["version"];
                self.found.version = version.as_str().map_or_else(|| version.to_string(), String::from);
                Ok(())
            }));
        } else if is_crd_file(path) {
            let digest = content_digest(&file.bytes);
            let mut note = |object: Value| {
                self.found.crds.extend(own_crd(&object, digest));
                Ok(())
            };
            // A file that is broken is named when it is rendered, which it may never be.
            drop(yaml::each_within(&self.meter, "", &file.bytes, |document| files::flatten(document.value, &mut note)));
        } else {
            // Any file can be given to `tpl`.
            self.found.may_make_up |= !path.ends_with(".md") && may_make_up(&String::from_utf8_lossy(&file.bytes));
        }
        Ok(())
    }
}

fn own_crd(object: &Value, file: Digest) -> Option<OwnCrd> {
    let crd = Crd(object);
    (ObjectId::of(object).class() == Class::Crd).then(|| OwnCrd {
        name: crd.name().into(),
        group: crd.group().into(),
        kind: crd.kind().into(),
        plural: crd.plural().into(),
        namespaced: crd.is_namespaced(),
        versions: crd.served().map(String::from).collect(),
        file,
    })
}

fn pack(files: &[File]) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("chart/{}", file.name), &file.bytes[..])?;
    }
    archive.into_inner()?.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition";

    fn chart(files: &[(&str, &[u8])]) -> Vec<u8> {
        pack(&Vec::from_iter(files.iter().map(|(name, bytes)| File { name: (*name).into(), bytes: (*bytes).into() })))
            .unwrap()
    }

    fn crds(bytes: &[u8]) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        Ok(repack(bytes, &folder.path().join("chart.tgz"), true, 1, None)?
            .crds
            .into_iter()
            .map(|crd| crd.name)
            .collect())
    }

    #[test]
    fn only_the_crds_folders_of_charts_hold_own_crds() {
        let crd = |name: &str| format!("{CRD}\nmetadata: {{name: {name}}}");
        let packed = chart(&[("crds/a.yml", crd("packed").as_bytes())]);
        let archive = chart(&[
            ("charts/crds/crds/a.yaml", crd("sub").as_bytes()),
            ("charts/crds/templates/a.yaml", crd("template").as_bytes()),
            ("charts/packed-1.0.0.tgz", &packed),
            ("crds/deep/a.json", crd("top").as_bytes()),
            ("files/crds/a.yaml", crd("file").as_bytes()),
        ]);
        assert_eq!(crds(&archive).unwrap(), ["sub", "packed", "top"]);
    }

    #[test]
    fn a_hostile_archive_is_refused_however_deep_the_harm_lies() {
        let fetching = chart(&[("charts/b/values.schema.json", br#"{"$ref": "file:///token"}"#)]);
        let fetching = chart(&[("charts/a.tgz", &fetching)]);
        let nested = (0..=MAX_NESTING).fold(chart(&[("a", b"")]), |inner, _| chart(&[("charts/a.tgz", &inner)]));
        for (archive, cause) in [
            (fetching, "charts/a.tgz: charts/b/values.schema.json: it refers to file:///token"),
            (chart(&[("a\\values.schema.json", b"")]), "not a chart's archive"),
            (nested, "8 deep, the limit"),
            (b"<html>".into(), "not a valid tar archive"),
        ] {
            let message = crds(&archive).unwrap_err().message;
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }
}
