//! `windlass import --update`: replacing the release in a file. All else in it stays as it is written, comments included.

use super::{
    ImportArgs, chart, edit,
    holders::{Holders, is_imported},
    import_files, tell_of_secrets,
};
use crate::{
    api::InstallationSpec,
    cli::{files::input, shell::output},
    manifest::{Json, text::yaml},
    problem::{Problem, Result},
    source::Budget,
};
use serde_json::{Value, json};
use std::{io::Write, path::Path};

/// One document of the file.
struct Piece<'t> {
    text: &'t str,
    object: Value,
}

pub async fn run(mut args: ImportArgs, path: &Path) -> Result<()> {
    let (label, name) = (
        path.display().to_string(),
        args.name.clone().ok_or_else(|| Problem::invalid("--update needs the installation's name"))?,
    );
    let failed = |why: &str| Problem::invalid(format!("{label}: {why}"));
    if label == "-" || label.ends_with(".gz") {
        return Err(failed("--update takes a plain file"));
    }
    let bytes = input::read_file(path, &mut { Budget::INSTALLATION })?.bytes;
    let whole = String::from_utf8(bytes).map_err(|_| failed("this is not UTF-8 text; save it as UTF-8"))?;
    yaml::each(&label, whole.as_bytes(), |_| Ok(()))?;
    let (mark, text) = whole.split_at(whole.len() - whole.trim_start_matches('\u{feff}').len());
    let pieces = yaml::pieces(text).map(|text| piece(&label, text)).collect::<Result<Vec<_>>>()?;
    let is_named = |piece: &&Piece| spec_pointer(&piece.object).is_some() && piece.object["metadata"]["name"] == name;
    let [declaration] = Vec::from_iter(pieces.iter().filter(is_named))[..] else {
        return Err(failed(&format!(
            "it must hold exactly one installation or fleet named {name}, as a document of its own"
        )));
    };
    let pointer = spec_pointer(&declaration.object).unwrap_or_default();
    let old = declaration.object.pointer(pointer).cloned().unwrap_or_default();
    let is_replaced = |piece: &&Piece| {
        ["ConfigMap", "Secret"].contains(&piece.object["kind"].text())
            && is_imported(piece.object["metadata"]["name"].text(), &name)
    };
    let replaced = pieces.iter().find(is_replaced).map_or(&Value::Null, |piece| &piece.object);
    if let Some(home) = replaced["metadata"]["namespace"].as_str() {
        args.windlass_namespace = home.into();
    }
    let (mut holders, spec) = import(&mut args, &name, &old).await.map_err(|problem| problem.about(&label))?;
    holders.iter_mut().for_each(|new| inherit(new, replaced));
    let mut object = declaration.object.clone();
    object.put(&Vec::from_iter(pointer.split('/').skip(1)), spec.clone());
    let edited = edit::rewrite(declaration.text, &declaration.object, &object)?;
    let mut updated = mark.to_owned();
    let is_there = |new: &&Value| pieces.iter().any(|piece| piece.object == **new);
    let added = holders.iter().filter(|new| !is_there(new)).map(yaml::write).collect::<Result<String>>()?;
    let added = if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    let others = pieces.iter().filter(|piece| !std::ptr::eq(*piece, declaration) && !is_replaced(piece));
    let users = Vec::from_iter(others.map(|piece| piece.text.to_owned()).chain([spec.to_string()]));
    for piece in &pieces {
        let is_unused =
            is_replaced(&piece) && !users.iter().any(|user| user.contains(piece.object["metadata"]["name"].text()));
        if std::ptr::eq(piece, declaration) {
            append(&mut updated, &added);
            append(&mut updated, &edited);
        } else if is_unused {
            append(&mut updated, &heading(piece.text));
        } else {
            append(&mut updated, piece.text);
        }
    }
    if label.ends_with(".json") && !added.is_empty() {
        return Err(failed("the release's ConfigMaps cannot be added to a JSON file; save it as YAML"));
    }
    write_whole(path, &updated).map_err(|error| failed(&error.to_string()))?;
    if !spec["pinRevision"].text().is_empty() {
        output::warn("the file sets pinRevision, so the new release is not installed until you remove that");
    }
    output::tell(&format!("{label}: {}", if updated == whole { "unchanged" } else { "updated" }));
    Ok(())
}

/// Labels and annotations that a user has added, such as a GitOps tool's order, hold for the next release too.
fn inherit(new: &mut Value, old: &Value) {
    for map in ["labels", "annotations"] {
        for (key, value) in old["metadata"][map].fields() {
            if new["metadata"][map].get(key).is_none() {
                new.put(&["metadata", map, key], value.clone());
            }
        }
    }
}

/// The comments above a document's content.
fn heading(text: &str) -> String {
    let above = text.split_inclusive('\n').take_while(|line| line.starts_with(['#', '-']) || line.trim().is_empty());
    above.filter(|line| line.starts_with('#')).collect()
}

fn piece<'t>(label: &str, text: &'t str) -> Result<Piece<'t>> {
    let mut objects = edit::documents(label, text)?;
    Ok(Piece { text, object: if objects.len() == 1 { objects.remove(0) } else { Value::Null } })
}

fn spec_pointer(object: &Value) -> Option<&'static str> {
    match (object["apiVersion"].text(), object["kind"].text()) {
        ("windlass.dev/v1", "ControllerInstallation") => Some("/spec"),
        ("windlass.dev/v1", "FleetInstallation") => Some("/spec/template"),
        _ => None,
    }
}

/// The ConfigMaps of the new release, and `old` with that release in place of its own.
async fn import(args: &mut ImportArgs, name: &str, old: &Value) -> Result<(Vec<Value>, Value)> {
    let before: InstallationSpec = input::decode_spec(old.clone())?;
    let namespace = &before.namespace;
    if args.namespace.get_or_insert_with(|| namespace.clone()) != namespace {
        return Err(Problem::invalid(format!("the installation's namespace is {namespace}, and cannot change")));
    }
    if args.watch_namespaces.is_empty() {
        args.watch_namespaces.clone_from(&before.watch_namespaces);
    }
    let is_release = |source: &Value| {
        source.get("helm").is_some()
            || ["configMap", "secret"].iter().any(|key| is_imported(source[key]["name"].text(), name))
    };
    let sources = old["sources"].items();
    let place = sources.iter().position(is_release).ok_or_else(|| {
        Problem::invalid("spec.sources has no chart and no imported ConfigMap to replace; edit the source by hand")
    })?;
    let mut holders = Holders::new(name, &args.windlass_namespace);
    let new = match before.helm() {
        _ if args.has_files() => import_files(args, args.objects().await?, &mut holders)?,
        None if !args.helm.names_chart() => {
            return Err(Problem::invalid("it has no chart; give the new release with -f"));
        }
        old => chart::import(args, old.cloned(), &mut holders).await.inspect(|_| tell_of_secrets(&holders))?,
    };
    // Beside a chart, imported files are a release of their own.
    let same_kind = |source: &Value| source.get("helm").is_some() == new.helm().is_some();
    let has_same_kind = sources.iter().any(|source| is_release(source) && same_kind(source));
    let goes = |source: &Value| is_release(source) && (same_kind(source) || !has_same_kind);
    let place = sources.iter().position(goes).unwrap_or(place);
    let mut kept = Vec::from_iter(sources.iter().filter(|source| !goes(source)).cloned());
    kept.splice(place..place, new.sources.iter().map(|source| json!(source)));
    if !has_same_kind && before.helm().is_some() {
        output::warn("the files take the place of the chart, and its values are dropped");
    }
    let mut spec = old.clone();
    spec["sources"] = kept.into();
    match (&args.version, new.helm()) {
        (Some(version), None) => spec["version"] = version.as_str().into(),
        (None, Some(_)) => {}
        _ if spec.remove_at("", "version").is_some() => {
            output::warn("spec.version named the old release, and is removed")
        }
        _ => {}
    }
    for (field, value) in
        json!(new).fields().filter(|(field, _)| ["adopt", "hooks", "watchNamespaces"].contains(&field.as_str()))
    {
        spec[field] = value.clone();
    }
    Ok((holders.objects, spec))
}

/// A document that had no marker, as the first of a file, needs one once it follows another.
fn append(file: &mut String, document: &str) {
    if !file.trim_start_matches('\u{feff}').is_empty() && !document.is_empty() {
        let newline = if file.contains("\r\n") { "\r\n" } else { "\n" };
        file.push_str(if file.ends_with(['\n', '\r']) { "" } else { newline });
        file.extend(["---", newline].into_iter().filter(|_| !document.starts_with(['-', '%'])));
    }
    file.push_str(document);
}

/// The file is never seen half written, and a link to it stays a link.
fn write_whole(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut next = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    next.write_all(text.as_bytes())?;
    next.as_file().set_permissions(path.metadata()?.permissions())?;
    next.persist(&path)?;
    Ok(())
}
