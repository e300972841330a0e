//! Content that is made to take memory, time or stack, and sources that hold nothing.

use super::{
    tests::{inline, rendered, spec},
    *,
};
use crate::{api::Reason, manifest::text::files::File};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

fn from_sources(sources: &[Content]) -> Result<Revision> {
    render("demo", &spec(json!({})), sources)
}

fn source(origin: &str, files: &[(&str, &str)]) -> Content {
    let files = files.iter().map(|(name, text)| File { name: (*name).into(), bytes: text.as_bytes().into() });
    Content::new(origin.into(), files.collect()).unwrap()
}

fn thing(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "a.test/v1", "kind": "Thing", "metadata": {"name": name}, "spec": spec})
}

/// So many YAML documents, each an object with these further lines.
fn documents(count: usize, lines: &str) -> String {
    (0..count)
        .map(|index| format!("---\napiVersion: a.test/v1\nkind: Thing\nmetadata: {{name: t{index}}}\n{lines}\n"))
        .collect()
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

fn patched(objects: Vec<Value>, operations: impl IntoIterator<Item = Value>) -> Value {
    let patch = json!({"target": {"kind": "Thing"}, "patch": Vec::from_iter(operations)});
    json!({"sources": [{"inline": objects}], "patches": [patch]})
}

#[track_caller]
fn assert_refused(rendered: Result<Revision>, part: &str) {
    let Err(problem) = rendered else { panic!("not refused: {part}") };
    assert!(problem.reason == Reason::InvalidManifest && problem.message.contains(part), "{part}: {problem}");
}

#[test]
fn hostile_files_are_refused_with_the_limit_named() {
    let laughs = format!("a: &a {}\nb: {}", list("0", 300), list("*a", 300));
    let long = format!("a: &a {}\n", "x".repeat(100_000));
    let merges = format!("a: &a {{b: {}}}\nc: {{<<: {}}}", list("0", 100), list("*a", 150));
    let nested_merges = format!("a: {}{{b: {}}}{}", "{<<: ".repeat(100), list("0", 300), "}".repeat(100));
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    for (name, text, limit) in [
        ("f.json", list(r#"{"a":1}"#, 60_000), "150000 values, the limit for one document"),
        ("f.yaml", list("{a: 1}", 60_000), "150000 values, the limit for one document"),
        ("f.json", thing("t", json!(vec![0; 100_000])).to_string(), "100000 values, the limit for one object"),
        ("f.json", nested(121), "120 levels"),
        ("f.json", nested(100_000), "120 levels"),
        ("f.yaml", nested(100_000), "120 levels"),
        ("f.yaml", "- ".repeat(100_000), "120 levels"),
        ("f.json", format!("\"{}\"", "x".repeat(9 << 20)), "8 MiB of text"),
        ("f.yaml", "x".repeat(9 << 20), "8 MiB of text"),
        ("f.yaml", documents(1, &format!("{long}b: {}", list("*a", 200))), "8 MiB of text"),
        ("f.yaml", documents(40, &format!("{long}b: {}", list("*a", 10))), "32 MiB"),
        ("f.yaml", documents(20, &laughs), "1000000 values in all documents"),
        ("f.yaml", documents(1, &nested_merges), "20000 values under merge keys"),
        // These three leave nothing in the result.
        ("f.yaml", documents(30, &merges), "1000000 values in all documents"),
        ("f.yaml", documents(40, &format!("{long}b: {}\nb: 1", list("*a", 75))), "1000000 values in all documents"),
        ("f.yaml", "---\n".repeat(60_000), "1000000 values in all documents"),
        ("f.json", thing("t", json!({"$serde_json::private::RawValue": "[]"})).to_string(), "is reserved"),
        ("f.json", thing(&"n".repeat(2000), Value::Null).to_string(), "metadata.name is longer than 1024 bytes"),
        ("properties.yaml", format!("properties: {}\n---\n", list("{a: 1}", 1000)).repeat(4), "a bundle's metadata"),
    ] {
        assert_refused(from_sources(&[source("s", &[(name, &text)])]), limit);
    }
}

#[test]
fn hostile_specs_are_refused_with_the_limit_named() {
    let one = |spec: Value| vec![thing("t", spec)];
    let copy = |from: &str, path: String| json!({"op": "copy", "from": from, "path": path});
    let doubling = || (0..40).map(|index| copy("/spec", format!("/spec/k{index}")));
    let deepening = (0..20).map(|index| copy("/spec", format!("/spec{}", "/a".repeat(1 << index.min(8)))));
    let sinking = [
        json!({"op": "add", "path": "/outer", "value": {}}),
        json!({"op": "move", "from": "/spec", "path": "/outer/a"}),
        json!({"op": "move", "from": "/outer", "path": "/spec"}),
    ];
    let reserved = json!({"op": "add", "path": "/spec/$serde_json::private::RawValue", "value": "[]"});
    let many = |count: usize| (0..count).map(|index| thing(&format!("t{index}"), json!({}))).collect::<Vec<_>>();
    let idle = json!({"target": {"kind": "Thing"}, "patch": []});
    let install = json!({"strategy": "deployment", "spec": {"deployments": vec![json!({}); 1001]}});
    let csv = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": {"name": "a"}, "spec": {"install": install}});
    for (fields, limit) in [
        (patched(one(json!({"a": 1})), doubling()), "patches[0]: Thing apps/t: more than 150000 values"),
        (patched(one(json!({"a": "x".repeat(10_000)})), doubling()), "8 MiB of text"),
        (patched(one(json!({"a": 1})), deepening), "120 levels"),
        (patched(one(json!({})), sinking.iter().cycle().take(600).cloned()), "120 levels"),
        (patched(one(json!(vec![0; 20_000])), vec![copy("/spec", "/b".into()); 200]), "2000000 steps"),
        (json!({"sources": [{"inline": many(1000)}], "patches": vec![idle; 2500]}), "2000000 steps"),
        (patched(many(50), [json!({"op": "add", "path": "/a", "value": "x".repeat(1 << 20)})]), "32 MiB"),
        (patched(one(json!({})), [reserved]), "is reserved"),
        (json!({"sources": [{"inline": one(json!(vec![json!({"a": 1}); 60_000]))}]}), "spec: more than 150000 values"),
        (json!({"sources": [{"inline": one(json!("\u{1}".repeat(300_000)))}]}), "1.5 MiB"),
        (json!({"sources": [{"inline": [csv]}]}), "more than 1000 deployments"),
    ] {
        assert_refused(rendered(fields), limit);
    }
}

#[test]
fn content_at_the_limits_renders() {
    let deepest = documents(1, &format!("spec: {}1{}", "{a: ".repeat(119), "}".repeat(119)));
    for (text, objects) in [(deepest, 1), (documents(5000, ""), 5000)] {
        let revision = from_sources(&[source("s", &[("f.yaml", &text)])]).unwrap();
        assert_eq!(revision.objects.iter().filter(|object| object.body()["kind"] == "Thing").count(), objects);
    }
    // What an operation replaces no longer counts.
    let replace = json!({"op": "replace", "path": "/spec", "value": vec![0; 30_000]});
    let again = [json!({"op": "copy", "from": "/spec", "path": "/b"})].into_iter().cycle().take(8);
    rendered(patched(vec![thing("t", json!(1))], [replace].into_iter().chain(again))).unwrap();
}

#[test]
fn a_float_is_rendered_as_it_was_read() {
    let floats = json!([f64::MAX, 0.1 + 0.2, 1.234_567_890_123_456_7e-200, -0.0]);
    let object = json!({"apiVersion": "a.test/v1", "kind": "Thing", "metadata": {"name": "t", "namespace": "a"}, "spec": floats});
    let revision = rendered(inline(json!([object]))).unwrap();
    assert_eq!(revision.get(&ObjectId::of(&object)).unwrap().digest, crate::manifest::ContentDigest::of(&object));
}

#[test]
fn a_cancelled_render_stops() {
    let cancellation = CancellationToken::new();
    cancellation.cancel();
    let meter = Meter::cancellable(Allowance::INSTALLATION, cancellation);
    assert_eq!(render_strictly("demo", &spec(json!({})), &[], &meter).unwrap_err().reason, Reason::Progressing);
}

#[test]
fn a_source_without_objects_is_refused_by_name() {
    let full = || source("configMap full", &[("a.yaml", &documents(1, ""))]);
    for text in ["", "# Nothing yet\n", "---\n---\n", "{apiVersion: v1, kind: List, items: []}"] {
        let empty = source("configMap empty", &[("a.yaml", text)]);
        assert_refused(from_sources(&[full(), empty]), "configMap empty holds no object");
    }
    assert!(Content::new("configMap bare".into(), Vec::new()).is_err_and(|problem| problem.message.contains("bare")));
    let inline = spec(json!({"sources": [{"configMap": {"name": "full"}}, {"inline": []}]}));
    assert_refused(render("demo", &inline, &[full()]), "sources[1].inline holds no object");
}

#[test]
fn a_file_or_source_that_adds_nothing_to_others_is_accepted() {
    let hook = "{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}}";
    let hooks = || source("configMap hooks", &[("a.yaml", hook)]);
    let commented = source("configMap app", &[("a.yaml", "# Disabled\n"), ("b.yaml", &documents(1, ""))]);
    assert_eq!(from_sources(&[commented, hooks()]).unwrap().objects.len(), 2);
    assert_refused(from_sources(&[hooks()]), "no object but Helm hooks");
}
