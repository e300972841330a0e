use super::*;
use crate::{
    chart::values,
    manifest::text::{
        files::File,
        limits::{Allowance, Meter},
        yaml,
    },
};
use std::path::{Path, PathBuf};

const DESCRIPTION: &str = "
name: widgets
dependencies:
- {name: cache, alias: memory, condition: 'memory.enabled, useMemory', tags: [fast]}
- {name: common}";

const DEFAULTS: &str = "
replicaCount: 1
image: {repository: widgets, tag: ''}
labels: {}
config: {logLevel: info, server1: a}
service: {port: 80}
# priority: high
";

const TEMPLATE: &str = r#"
replicas: {{ .Values.replicaCount }}
image: {{ .Values.image.repository }}:{{ $.Values.image.tag }}
{{- if .Values.image }}{{ .Values.image.digest }}{{ end }}
labels: {{ toYaml .Values.labels }}
config: {{ .Values.config | toJson }}
{{ with .Values.service }}{{ .port }} {{ .nodePort }}{{ end }}
{{ index .Values "with-dash" }} {{ include "helper" .Values }}"#;

fn chart() -> Archive {
    let files = [
        ("Chart.yaml", DESCRIPTION),
        ("values.yaml", DEFAULTS),
        ("values.schema.json", r#"{"properties": {"documented": {}}}"#),
        ("templates/all.yaml", TEMPLATE),
        ("charts/cache/Chart.yaml", "name: cache"),
        ("charts/cache/values.yaml", "size: 1\nglobal: {registry: a}"),
        ("charts/cache/templates/a.yaml", "{{ .Values.size }} {{ .Values.global.registry }}"),
        ("charts/common/Chart.yaml", "{name: common, type: library}"),
        ("charts/common/templates/_a.tpl", "{{ .Values.nameOverride }}"),
    ];
    Archive(files.map(|(name, text)| File { name: name.into(), bytes: text.into() }).into())
}

#[test]
fn whatever_a_chart_may_read_is_known() {
    for given in [
        "{replicaCount: 2, image: {tag: a, digest: b}, priority: low, documented: 1, with-dash: 1, nameOverride: a}",
        "{labels: {any: a}, config: {other: {deep: 1}, server2: b}, service: {nodePort: 1}}",
        "{memory: {enabled: true, size: 2, global: {own: 1}}, useMemory: true, tags: {fast: true}}",
        "{global: {registry: b, ofAnotherChart: 1}}",
        "{gone: null, x-anchors: {a: 1}, .shared: 1}",
        "{shared: &shared {a: b}, config: {one: *shared}}",
        "{mine: a, labels: {team: '{{ .Values.mine }}'}}",
    ] {
        assert_eq!(warnings(&chart(), &yaml::value(given)), [""; 0], "{given}");
    }
}

#[test]
fn an_unknown_key_is_named_with_the_nearest_known_one() {
    for (given, expected) in [
        ("replicas: 2", "replicas; did you mean replicaCount?"),
        ("image: {Tag: a}", "image.Tag; did you mean tag?"),
        ("image: {pullSecret: a}", "image.pullSecret"),
        ("widgets: {replicaCount: 2}", "widgets"),
        ("config: {loglevel: debug}", "config.loglevel; did you mean logLevel?"),
        ("cache: {size: 2}", "cache"),
        ("memory: {sise: 2}", "memory.sise; did you mean size?"),
        ("global: {regsitry: b}", "global.regsitry; did you mean registry?"),
        ("tags: {fats: true}", "tags.fats; did you mean fast?"),
        (r#""two\nlines": 1"#, r"two\nlines"),
    ] {
        assert_eq!(warnings(&chart(), &yaml::value(given)), [format!("the chart does not know the value {expected}")]);
    }
}

#[test]
fn the_values_of_another_chart_do_not_flood_the_plan() {
    let lines = warnings(&chart(), &Value::from_iter((0..100).map(|number| (format!("key{number}"), 1))));
    assert_eq!((lines.len(), &*lines[20]), (21, "the chart does not know 80 more values"));
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// Each key of `given` that the chart's defaults have too, as a path.
fn documented(given: &Value, defaults: &Value) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for (name, value) in given.fields().filter(|(name, value)| defaults.get(name).is_some() && !value.is_null()) {
        paths.push(vec![name.clone()]);
        paths.extend(documented(value, &defaults[name]).into_iter().map(|rest| [vec![name.clone()], rest].concat()));
    }
    paths
}

/// With two letters in the middle of the path's last key swapped.
fn misspelt(given: &Value, path: &[String]) -> Option<(Value, Vec<String>)> {
    let (name, parents) = path.split_last()?;
    let mut letters = Vec::from_iter(name.chars());
    let middle = (letters.len() / 2..letters.len()).find(|at| *at > 0 && letters[at - 1] != letters[*at])?;
    letters.swap(middle - 1, middle);
    let (mut given, wrong) = (given.clone(), String::from_iter(letters));
    let map = parents.iter().fold(&mut given, |value, name| &mut value[name]).as_object_mut()?;
    let value = map.remove(name)?;
    map.insert(wrong.clone(), value);
    Some((given, [parents, &[wrong]].concat()))
}

/// tests/sweeps/real_charts/mod.rs describes the folder. With `--nocapture`, this prints the counts.
#[test]
#[cfg_attr(not(charts), ignore = "needs WINDLASS_CHARTS")]
fn the_examples_of_real_charts_raise_no_false_alarm_and_a_typo_in_each_is_caught() {
    let parse = |bytes: &[u8]| values::parse(&Meter::new(Allowance::VALUES), "", bytes).unwrap();
    let (mut wrong, mut files, mut planted, mut caught) = (Vec::new(), 0, 0, 0);
    for folder in entries(Path::new(&std::env::var("WINDLASS_CHARTS").unwrap())) {
        let dead = std::fs::read_to_string(folder.join("dead-values.txt")).unwrap_or_default();
        for examples in entries(&folder).iter().filter(|path| path.extension().is_some_and(|end| end == "examples")) {
            let chart = Archive::open(&std::fs::read(examples.with_extension("tgz")).unwrap()).unwrap();
            let defaults = parse(chart.file("values.yaml").unwrap());
            for example in entries(examples) {
                let given = parse(&std::fs::read(&example).unwrap());
                let vocabulary = Vocabulary::of(&chart, &given);
                let alarms = find(&vocabulary, &given).into_iter().map(|unknown| unknown.path.join("."));
                let is_false = |path: &String| !dead.lines().any(|line| line == path);
                wrong.extend(alarms.filter(is_false).map(|path| format!("{}: false alarm {path}", example.display())));
                let typos = Vec::from_iter(
                    documented(&given, &defaults).into_iter().filter_map(|path| misspelt(&given, &path)),
                );
                let is_caught = |(given, path): &&(Value, Vec<String>)| {
                    find(&vocabulary, given).iter().any(|unknown| unknown.path == *path)
                };
                let count = typos.iter().filter(is_caught).count();
                wrong.extend(
                    (count == 0 && !typos.is_empty()).then(|| format!("{}: no typo caught", example.display())),
                );
                (files, planted, caught) = (files + 1, planted + typos.len(), caught + count);
            }
        }
    }
    println!("{files} files; {caught} of {planted} typos caught");
    assert!(files > 0 && wrong.is_empty(), "{files} files:\n{}", wrong.join("\n"));
}
