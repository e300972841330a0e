//! `spec.images` on every real release, from the folder that WINDLASS_CORPUS names.

use crate::support::*;
use std::collections::BTreeSet;

/// Each pair of texts that differ between two values of the same shape, with the texts that do not.
fn texts<'v>(before: &'v Value, after: &'v Value, found: &mut Vec<(&'v str, &'v str)>) {
    match (before, after) {
        (Value::String(before), Value::String(after)) => found.push((before, after)),
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).for_each(|(before, after)| texts(before, after, found));
        }
        (Value::Object(before), Value::Object(after)) if before.keys().eq(after.keys()) => {
            let is_prose = |key: &str| key == "description" && before[key] == after[key];
            before.iter().filter(|(key, _)| !is_prose(key)).for_each(|(key, value)| texts(value, &after[key], found));
        }
        _ => assert_eq!(before, after),
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn no_real_release_names_an_upstream_registry_once_its_images_are_mirrored() {
    let corpus = folder_in("WINDLASS_CORPUS");
    let cli = |line: &str, input: &str| run(windlass().args(line.split(' ')), input).ok();
    let registries = ["quay.io", "ghcr.io", "gcr.io", "registry.k8s.io", "docker.io", "oci.external-secrets.io"];
    let rules = registries.map(|from| json!({"from": from, "to": format!("mirror.test/{}", from.replace('.', "-"))}));
    let restore = |text: &str| {
        rules.iter().fold(text.to_owned(), |text, rule| {
            text.replace(rule["to"].as_str().unwrap(), rule["from"].as_str().unwrap())
        })
    };
    // Docker Hub's images may be spelled without it.
    let short = |text: String| text.replace("docker.io/library/", "").replace("docker.io/", "");
    for line in std::fs::read_to_string(corpus.join("FACTS.tsv")).unwrap().lines().skip(1) {
        let columns = Vec::from_iter(line.split('\t'));
        let (file, namespace) = (
            columns[0],
            columns[6].split(',').next().filter(|name| *name != "-" && !line.starts_with("olm/")).unwrap_or("op"),
        );
        let imported = cli(&format!("import op -f {} --namespace {namespace}", corpus.join(file).display()), "");
        let (config_maps, installation) = imported.split_at(imported.rfind("\n---\n").unwrap());
        let installation = with(documents(installation).remove(0), json!({"spec": {"images": rules}}));
        let mirrored = format!("{config_maps}\n---\n{installation}\n");
        let (before, after) = (cli("render -f -", &imported), cli("render -f -", &mirrored));
        // CRDs are most of the text, and few of them name an image.
        let pairs = before.split("\n---\n").zip(after.split("\n---\n"));
        let pairs =
            pairs.filter(|(before, after)| before != after || !after.contains("\nkind: CustomResourceDefinition\n"));
        let (before, after): (Vec<_>, Vec<_>) =
            pairs.map(|(before, after)| (documents(before), documents(after))).unzip();
        let (before, after, mut found, mut used) = (json!(before), json!(after), Vec::new(), BTreeSet::new());
        texts(&before, &after, &mut found);
        for (before, after) in found {
            let words = after.split(|letter: char| letter.is_whitespace() || "=,\"'".contains(letter));
            for word in words {
                let is_upstream = registries.iter().any(|registry| word.starts_with(&format!("{registry}/")));
                assert!(!is_upstream, "{file} still names {word}");
                used.extend(word.starts_with("mirror.test/").then_some(word));
            }
            assert_eq!(short(restore(after)), short(before.into()), "{file}");
        }
        let listed = run(windlass().args(["images", "--pairs", "-f", "-"]), &mirrored);
        assert!(!listed.stderr.contains("matches no entry"), "{file}: {}", listed.stderr);
        assert_eq!(
            BTreeSet::from_iter(listed.stdout.lines().map(|line| line.split_once(' ').unwrap().1)),
            used,
            "{file}"
        );
    }
}
