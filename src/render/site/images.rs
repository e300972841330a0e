//! Finding the images that objects name, and pointing them at a mirror.
//!
//! Operators name their operands in arguments, variables, ConfigMaps and custom resources. There, a word is taken for an
//! image only if it cannot well be anything else: `redis:6379` is an address, and `example.com/role` a label.

use crate::{
    api::ImageRule,
    manifest::{
        Class, ObjectId,
        kinds::image::{self, Image, Prefixes},
        rendered::draft::Drafts,
        text::limits::{BULK_PER_STEP, Size},
    },
    problem::{Problem, Result},
};
use serde_json::Value;
use std::collections::BTreeSet;

pub struct ImageRules(Prefixes<String>);

impl ImageRules {
    pub fn new(rules: &[ImageRule]) -> Result<Self> {
        let mut prefixes = Vec::new();
        for (index, ImageRule { from, to }) in rules.iter().enumerate() {
            let invalid = |why: String| Problem::invalid(format!("images[{index}]: {why}"));
            let to = image::check_prefix(to).map_err(invalid)?;
            prefixes.extend(image::prefixes(from).map_err(invalid)?.into_iter().map(|from| (from, to.to_owned())));
        }
        Ok(Self(Prefixes(prefixes)))
    }

    pub fn mirror(&self, image: &Image) -> Option<String> {
        self.0.find(&image.name).map(|(to, rest)| image.moved(to, rest))
    }

    pub fn apply(&self, drafts: &mut Drafts) -> Result<()> {
        let meter = drafts.meter;
        drafts.edit(
            |packed| may_name_images(&packed.id),
            |draft| {
                meter.count_patch_steps(Size::of(&draft.body).bytes / BULK_PER_STEP)?;
                replace(&mut draft.body, &mut |image| self.mirror(image));
                Ok(())
            },
        )
    }
}

/// The images of one object, spelled out.
pub fn list(mut object: Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    replace(&mut object, &mut |image| {
        found.insert(image.to_string());
        None
    });
    found
}

fn may_name_images(id: &ObjectId) -> bool {
    use Class::*;
    matches!(id.class(), Workload | CronJob | Custom | Crd | Configuration)
}

type ImageReplacement<'r> = dyn FnMut(&Image) -> Option<String> + 'r;

fn replace(object: &mut Value, replacement: &mut ImageReplacement) {
    let id = ObjectId::of(object);
    match id.class() {
        _ if !may_name_images(&id) => {}
        Class::Crd => in_defaults(&mut object["spec"], "", replacement),
        _ => in_value(object, "", replacement),
    }
}

/// Of a schema, only the defaults reach a pod.
fn in_defaults(schema: &mut Value, name: &str, replacement: &mut ImageReplacement) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| in_defaults(item, name, replacement)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, child)| match key.as_str() {
            "default" => in_value(child, name, replacement),
            _ => in_defaults(child, key, replacement),
        }),
        _ => {}
    }
}

/// `name` is that of the field, the variable or the flag that has the value.
fn in_value(value: &mut Value, name: &str, replacement: &mut ImageReplacement) {
    match value {
        Value::String(text) => in_text(text, name, replacement),
        Value::Array(items) => {
            let mut flag = None;
            for item in items {
                in_value(item, flag.as_deref().unwrap_or(name), replacement);
                flag = item.as_str().filter(|text| text.starts_with('-') && !text.contains('=')).map(String::from);
            }
        }
        Value::Object(fields) => {
            let variable = fields.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            let is_container = ["containers", "initContainers", "ephemeralContainers"].contains(&name);
            let has_registry =
                ["registry", "repository"].iter().any(|key| fields.get(*key).is_some_and(Value::is_string));
            for (key, child) in fields {
                match (key.as_str(), child) {
                    ("description" | "labels" | "selector" | "matchLabels" | "nodeSelector" | "binaryData", _) => {}
                    // A bundle's pods name its source code there.
                    ("repository", _) if name == "annotations" => {}
                    ("image", Value::String(text)) if is_container => in_field(text, replacement),
                    ("reference", Value::String(text)) if name == "image" => in_field(text, replacement),
                    // It is only the end of a name, and so not on Docker Hub.
                    ("image", Value::String(text)) if has_registry && !image::names_registry(text) => {}
                    ("value", child) => in_value(child, &variable, replacement),
                    (key, child) => in_value(child, key, replacement),
                }
            }
        }
        _ => {}
    }
}

/// For a field that holds an image by definition.
fn in_field(text: &mut String, replacement: &mut ImageReplacement) {
    if let Some(replaced) = Image::parse(text.trim()).and_then(|image| replacement(&image)) {
        *text = replaced;
    }
}

fn in_text(text: &mut String, name: &str, replacement: &mut ImageReplacement) {
    if !text.contains(['/', ':']) {
        return;
    }
    // A wildcard or a placeholder belongs to its word, which is then no reference.
    let ends_word = |letter: char| !letter.is_alphanumeric() && !"._-/:@$*%".contains(letter);
    let (mut replaced, mut previous) = (String::with_capacity(text.len()), name);
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        let image = image_in(word, previous);
        match image.as_ref().and_then(&mut *replacement) {
            Some(image) => replaced.extend([&image, &piece[word.len()..]]),
            None => replaced.push_str(piece),
        }
        // In `3.9.0=quay.io/kafka` and in a list of images, the variable's name still says more than the last word does.
        if image.is_none() && word.contains(char::is_alphabetic) {
            previous = word.trim_end_matches(':');
        }
    }
    *text = replaced;
}

/// `name` is the word before, or else the field's or the variable's name.
fn image_in<'w>(word: &'w str, name: &str) -> Option<Image<'w>> {
    let image = Some(word).filter(|word| word.contains(['/', ':'])).and_then(Image::parse)?;
    let name = name.to_lowercase();
    let is_named_image = name.ends_with("image") || name.ends_with("images") || name.starts_with("related_image");
    let is_image = match (image::names_registry(word), !image.suffix.is_empty()) {
        (true, true) => true,
        (true, false) => name.contains("image") || name.ends_with("repository"),
        (false, has_tag) => has_tag && is_named_image,
    };
    is_image.then_some(image)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn rules(rules: &[(&str, &str)]) -> Result<ImageRules> {
        ImageRules::new(&Vec::from_iter(
            rules.iter().map(|(from, to)| ImageRule { from: (*from).into(), to: (*to).into() }),
        ))
    }

    #[test]
    fn the_longest_prefix_counts_and_ends_at_a_boundary() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for (from, image, expected) in [
            ("quay.io", "quay.io/a/b:1", Some("m.test/a/b:1".into())),
            ("quay.io/", &format!("quay.io/a:1{digest}"), Some(format!("m.test/a:1{digest}"))),
            ("quay.io/a", "quay.io/a:1", Some("m.test/a:1".into())),
            ("quay.io/a", "quay.io/ab:1", None),
            ("quay.io", "quay.io.example.com/a:1", None),
            ("quay.io", "quay.io/own/a", Some("own.test/a".into())),
            ("docker.io", "nginx", Some("m.test/library/nginx".into())),
            ("docker.io/library", "index.docker.io/nginx:1", Some("m.test/nginx:1".into())),
            ("docker.io/bitnami", "bitnami/redis:7", Some("m.test/redis:7".into())),
            ("nginx", "docker.io/library/nginx:1", Some("m.test/nginx:1".into())),
            ("localhost", "localhost:5000/aa:1", None),
            ("localhost:5000", "localhost:5000/aa", Some("m.test/aa".into())),
        ] {
            let rules = rules(&[(from, "m.test"), ("quay.io/own", "own.test/")]).unwrap();
            assert_eq!(rules.mirror(&Image::parse(image).unwrap()), expected, "{from} for {image}");
        }
        for wrong in ["https://quay.io", "nginx:1.25", "quay.io/a:1", "quay.io/*", "quay.io "] {
            assert!(rules(&[(wrong, "m.test")]).is_err() && rules(&[("quay.io", wrong)]).is_err(), "{wrong}");
        }
    }

    #[test]
    fn only_what_must_be_an_image_is_rewritten() {
        let rules = rules(&[("quay.io", "m.test/q"), ("docker.io", "m.test/d")]).unwrap();
        let rewritten = |kind: &str, spec: &Value| {
            let api = if kind == "Pod" { "v1" } else { "apiextensions.k8s.io/v1" };
            let mut object = json!({"apiVersion": api, "kind": kind, "spec": spec});
            replace(&mut object, &mut |image| rules.mirror(image));
            object["spec"].take()
        };
        let variable = |name: &str, value: &str| json!({"env": [{"name": name, "value": value}]});
        for (kind, written, expected) in [
            ("Pod", json!({"containers": [{"image": "redis"}]}), "m.test/d/library/redis"),
            ("Pod", json!({"volumes": [{"image": {"reference": "a/b"}}]}), "m.test/d/a/b"),
            ("Pod", json!({"args": ["--reloader=quay.io/a:1"]}), "--reloader=m.test/q/a:1"),
            ("Pod", json!({"args": ["--init-image", "busybox:1.36"]}), "m.test/d/library/busybox:1.36"),
            ("Pod", json!({"args": ["--base-image=quay.io/a"]}), "--base-image=m.test/q/a"),
            ("Pod", variable("KAFKA", "1.0=quay.io/k:1\n2.0=quay.io/k:2\n"), "1.0=m.test/q/k:1\\n2.0=m.test/q/k:2\\n"),
            ("Pod", json!({"args": ["--images=redis:7,postgres:17"]}), "redis:7,m.test/d/library/postgres:17"),
            ("Pod", variable("RELATED_IMAGE_DB", "postgres:17"), "m.test/d/library/postgres:17"),
            ("Pod", variable("CONFIG", r#"{"image": "a/b:1"}"#), "m.test/d/a/b:1"),
            ("CustomResourceDefinition", json!({"image": {"default": "quay.io/a"}}), "m.test/q/a"),
        ] {
            let result = rewritten(kind, &written).to_string();
            assert!(result.contains(expected) && !result.contains("quay.io"), "{result}");
        }
        for (kind, kept) in [
            (
                "Pod",
                json!({"args": ["--cache=redis:6379", "--label=quay.io/team", "https://quay.io/a:1", "--image", "quay.io/*"]}),
            ),
            ("Pod", json!({"registry": "quay.io", "image": "acme/app:1"})),
            ("Pod", variable("IMAGE_CACHE_ADDRESS", "redis:6379")),
            ("Pod", json!({"image": "ubuntu-24.04", "nodeSelector": {"image": "a:1"}})),
            (
                "CustomResourceDefinition",
                json!({"image": {"description": "Such as quay.io/a:1", "example": "quay.io/a:1"}}),
            ),
        ] {
            assert_eq!(rewritten(kind, &kept), kept);
        }
    }
}
