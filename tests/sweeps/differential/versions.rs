//! Version ranges, over the entries of an index.

use super::*;

const INDEXES: usize = 3;
const RANGES: usize = 15;

fn number(rng: &mut Rng) -> &'static str {
    pick(rng, &["0", "0", "1", "1", "1", "2", "2", "10", "01"])
}

fn version(rng: &mut Rng) -> String {
    let numbers = Vec::from_iter((0..[1, 2, 3, 3, 3, 3, 3, 3][rng.usize(..8)]).map(|_| number(rng))).join(".");
    let pre = pick(rng, &["", "", "", "", "", "-rc.1", "-rc.10", "-alpha", "-0"]);
    format!("{}{numbers}{pre}{}", pick(rng, &["", "", "", "v"]), pick(rng, &["", "", "", "", "+up9", "+up10"]))
}

fn bound(rng: &mut Rng) -> String {
    let part = |rng: &mut Rng| if rng.usize(..6) == 0 { pick(rng, &["x", "X", "*"]) } else { number(rng) };
    let parts = Vec::from_iter((0..rng.usize(1..4)).map(|_| part(rng))).join(".");
    format!("{}{parts}{}", pick(rng, &["", "", "", "v"]), pick(rng, &["", "", "", "-0", "-rc.2"]))
}

fn range(rng: &mut Rng) -> String {
    let comparison = |rng: &mut Rng| match rng.usize(..10) {
        0 => format!("{} - {}", bound(rng), bound(rng)),
        _ => {
            let operator =
                pick(rng, &["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^", "^", ">=", "<"]);
            format!("{operator}{}{}", pick(rng, &["", "", " "]), bound(rng))
        }
    };
    let joined = |rng: &mut Rng| match rng.usize(..3) {
        0 => [comparison(rng), comparison(rng)].join(pick(rng, &[" ", ", ", ","])),
        _ => comparison(rng),
    };
    let alternatives = Vec::from_iter((0..[1, 1, 1, 2][rng.usize(..4)]).map(|_| joined(rng)));
    // Helm takes a `||` without spaces for part of a span's bound.
    let has_span = alternatives.iter().any(|text| text.contains(" - "));
    alternatives.join(if has_span { " || " } else { pick(rng, &["||", " || "]) })
}

/// Publishes some versions in any order, and returns them. Of more than twelve, Helm sorts equal ones in no fixed order.
fn publish(rng: &mut Rng, repository: &Repository) -> Vec<String> {
    let versions = Vec::from_iter((0..12).map(|_| version(rng)));
    let (mut files, mut index) = (repository.files.lock(), String::from("apiVersion: v1\nentries:\n  widgets:\n"));
    for (position, version) in versions.iter().enumerate() {
        let (file, archive) =
            (format!("{position}.tgz"), chart(version, &format!("  entry: '{position} {version}'"), &[]));
        let place = pick(rng, &["", "./", "/", &format!("{}/", repository.address())]).to_owned();
        let app = pick(rng, &["'1.10'", "48e9317", "v1", "1.2.3", "\"latest\"", "null", "2024-01-15"]);
        let digest = pick(rng, &["''", &format!("'{}'", sha256(&archive))]).to_owned();
        index += &format!(
            "  - name: widgets\n    version: '{version}'\n    appVersion: {app}\n    digest: {digest}\n    urls:\n    - {place}{file}\n"
        );
        files.insert(file, archive.into());
    }
    files.insert("index.yaml".into(), index.into());
    versions
}

#[test]
fn a_range_takes_the_entry_that_helm_takes() {
    seeds::for_each(&SEEDS, |seed| {
        let (mut rng, folder, repository) = (Rng::with_seed(seed), tempfile::tempdir().unwrap(), Repository::start());
        let (folder, address, mut taken) = (folder.path(), repository.address(), 0);
        for _ in 0..INDEXES {
            let versions = publish(&mut rng, &repository);
            for _ in 0..RANGES {
                let range =
                    if rng.usize(..8) == 0 { versions[rng.usize(..versions.len())].clone() } else { range(&mut rng) };
                let helms = seen(run(
                    helm_in(folder).args(["template", "a", "widgets", "--repo", &address, "--version", &range]),
                    "",
                ));
                let spec = json!({"namespace": "a", "sources": [{"helm": {"repository": address, "chart": "widgets", "version": range}}]});
                let installation =
                    with(object("windlass.dev/v1", "ControllerInstallation", "a"), json!({"spec": spec}));
                let ours =
                    seen(run(in_folder(windlass(), folder).args(["render", "-f", "-"]), installation.to_string()));
                assert_eq!(ours.as_ref().ok(), helms.as_ref().ok(), "{range:?} of {versions:?}: {ours:?}, {helms:?}");
                taken += usize::from(helms.is_ok());
            }
        }
        assert!(taken > INDEXES * RANGES / 4, "only {taken} ranges had a version");
    });
}
