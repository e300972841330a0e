//! Values files and `--set` arguments, through `windlass import` and `windlass render`.

use super::*;

const CASES: usize = 15;

/// Each value with its Go type, which `toJson` would hide.
const DESCRIBE: &str = r#"{{- define "describe" -}}
{{- if kindIs "map" . }}({{ range $key, $value := . }}{{ quote $key }}: {{ include "describe" $value }}, {{ end }})
{{- else if kindIs "slice" . }}[{{ range . }}{{ include "describe" . }}, {{ end }}]
{{- else }}{{ printf "%T %q" . (toString .) }}{{ end -}}
{{- end }}"#;
const DEFAULTS: &str = "{a: {a: 1, b: [x]}, b: chart, c: 2.5}";

const KEYS: &[&str] = &["a", "b", "c", "a", "b", "global", "x.y", "é", "a b", "a,b", "k=v", "a[0]", "b\\", "0"];
/// As they are spelt in a file.
const SCALARS: &[&str] = &[
    "1",
    "0",
    "-7",
    "1000000",
    "120000000000",
    "9007199254740993",
    "18446744073709551615",
    "1.10",
    "1.0",
    "-0.5",
    "1e3",
    "1.5e+30",
    ".5",
    "010",
    "0o17",
    "0x1F",
    "0b11",
    "1_000",
    "+12",
    "09",
    "1:30",
    "true",
    "True",
    "yes",
    "No",
    "on",
    "OFF",
    "y",
    "n",
    "null",
    "~",
    "Null",
    "''",
    "'1'",
    "'true'",
    "\"null\"",
    "plain",
    "1.2.3",
    "48e9317",
    "2024-01-15",
    "2024-01-15T10:00:00Z",
    "500m",
    "1Gi",
    "é😀",
    r#""a\tb\n""#,
    r#""\u2028\u0085""#,
    "'it''s'",
    "'{{ .a }}'",
    "' x '",
    "'#'",
    "!!str 5",
    "=",
];
/// As they are spelt on a command line.
const WORDS: &[&str] = &[
    "1",
    "0",
    "-7",
    "+5",
    "-0",
    "-05",
    "007",
    "1000000",
    "20240131",
    "120000000000",
    "9223372036854775807",
    "9223372036854775808",
    "1.10",
    "1e3",
    "0x1F",
    "1_000",
    "true",
    "FALSE",
    "yes",
    "null",
    "NULL",
    "~",
    "plain",
    "a=b",
    r"a\,b",
    r"a\\b",
    r"\{x",
    "é😀",
    " x ",
    "a.b",
    "[1]",
    "'1'",
    r"\1",
];

/// A value in YAML's flow style.
fn value(rng: &mut Rng, depth: usize) -> String {
    match if depth == 0 { 9 } else { rng.usize(..10) } {
        0..3 => map(rng, depth - 1),
        3 => format!("[{}]", Vec::from_iter((0..rng.usize(..4)).map(|_| value(rng, depth - 1))).join(", ")),
        _ => pick(rng, SCALARS).into(),
    }
}

fn map(rng: &mut Rng, depth: usize) -> String {
    let keys = std::collections::BTreeSet::from_iter((0..rng.usize(..6)).map(|_| pick(rng, KEYS)));
    format!("{{{}}}", Vec::from_iter(keys.into_iter().map(|key| format!("'{key}': {}", value(rng, depth)))).join(", "))
}

fn assignment(rng: &mut Rng) -> String {
    let escaped = |letter: char| if r"\.[=,".contains(letter) { format!("\\{letter}") } else { letter.into() };
    let segment = |rng: &mut Rng| {
        let key = String::from_iter(pick(rng, KEYS).chars().map(escaped));
        key + pick(rng, &["", "", "", "", "", "[0]", "[2]", "[1][0]"])
    };
    let path = Vec::from_iter((0..rng.usize(1..4)).map(|_| segment(rng))).join(".");
    match rng.usize(..6) {
        0 => format!("{path}={{{}}}", Vec::from_iter((0..rng.usize(..4)).map(|_| pick(rng, WORDS))).join(",")),
        _ => format!("{path}={}", pick(rng, WORDS)),
    }
}

fn arguments(rng: &mut Rng, folder: &Path) -> Vec<String> {
    let mut arguments = Vec::new();
    for index in 0..rng.usize(..3) {
        let (name, text) = (format!("{index}.yaml"), format!("# values\n{}\n", map(rng, 2)));
        std::fs::write(folder.join(&name), text).unwrap();
        arguments.push(format!("--values={name}"));
    }
    for _ in 0..rng.usize(..3) {
        arguments.push(format!("--set={}", Vec::from_iter((0..rng.usize(1..4)).map(|_| assignment(rng))).join(",")));
    }
    arguments
}

#[test]
fn templates_get_the_values_that_helm_gives_them() {
    let repository = Repository::start();
    let more = [("widgets/templates/_describe.tpl", DESCRIBE.as_bytes()), ("widgets/values.yaml", DEFAULTS.as_bytes())];
    let archive = chart("1.0.0", r#"  values: {{ include "describe" .Values | toJson }}"#, &more);
    repository.add("widgets", "1.0.0", archive.clone());
    seeds::for_each(&SEEDS, |seed| {
        let (mut rng, folder, mut compared) = (Rng::with_seed(seed), tempfile::tempdir().unwrap(), 0);
        let folder = folder.path();
        std::fs::write(folder.join("chart.tgz"), &archive).unwrap();
        while compared < CASES {
            let arguments = arguments(&mut rng, folder);
            // Helm refuses to set a key below a text, where Windlass replaces the text.
            let helms = match seen(run(helm_in(folder).args(["template", "a", "chart.tgz"]).args(&arguments), "")) {
                Err(complaint) if complaint.contains("failed parsing --set data") => continue,
                helms => helms.unwrap(),
            };
            let import = [
                "import",
                "a",
                "-n",
                "a",
                "--chart",
                "widgets",
                "--version",
                "1.0.0",
                "--repository",
                &repository.address(),
            ];
            let imported = run(in_folder(windlass(), folder).args(import).args(&arguments), "").ok();
            let ours = seen(run(in_folder(windlass(), folder).args(["render", "-f", "-"]), &imported));
            let files = ["0.yaml", "1.yaml"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap_or_default());
            assert_eq!(ours, Ok(helms), "{arguments:?} with {files:?}");
            compared += 1;
        }
    });
}
