//! The commands that need no cluster.

use crate::support::*;

const RELEASE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: café\ndata:\n  script: |\n    one\n    two\n---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: app\n";

fn offline(line: &str, input: impl AsRef<[u8]>) -> Ran {
    run(windlass().args(line.split(' ')), input)
}

fn import(input: impl AsRef<[u8]>) -> Ran {
    offline("import app -f - --namespace apps", input)
}

#[test]
fn every_field_has_a_description() {
    fn check(schema: &Value, path: &str) {
        for (name, field) in
            schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata")
        {
            assert!(field["description"].is_string(), "{path}.{name}");
            [field, &field["items"]].iter().for_each(|below| check(below, &format!("{path}.{name}")));
        }
    }
    for crd in documents(&offline("crds", "").ok()) {
        check(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], text(&crd["metadata"]["name"]));
    }
}

#[test]
fn a_file_as_people_save_it_imports_as_the_clean_one_does() {
    let clean = import(RELEASE).ok();
    let objects = documents(RELEASE);
    for variant in [
        RELEASE.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{RELEASE}").into_bytes(),
        format!("\u{feff}{RELEASE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# A comment\n---\n---\n{RELEASE}---\n\n").into_bytes(),
        RELEASE.trim_end().into(),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string().into_bytes(),
        stream(objects.iter().rev().cloned()).into_bytes(),
    ] {
        assert_eq!(import(&variant).ok(), clean, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_import_renders_to_its_input_and_each_config_map_fits_a_plain_apply() {
    let large =
        |name: &str, size: usize| config_map(&format!("apps/{name}"), json!({"text": "<a & b>\n".repeat(size / 8)}));
    let objects = [large("a", 40_000), large("b", 40_000), large("c", 40_000), large("d", 900_000)];
    let imported = import(stream(objects.clone())).ok();
    let (installation, config_maps) =
        documents(&imported).split_last().map(|(last, rest)| (last.clone(), rest.to_vec())).unwrap();
    assert_eq!(items(&installation["spec"]["sources"]).len(), config_maps.len());
    for config_map in &config_maps {
        let annotated = config_map.to_string().replace(['<', '>', '&'], "\\u003c");
        assert!(config_map["immutable"] == true && annotated.len() < 256 << 10);
    }
    assert_eq!(config_maps.iter().filter(|config_map| config_map["binaryData"].is_object()).count(), 1);
    assert_eq!(documents(&offline("render -f -", imported).ok())[1..], objects);
}

#[test]
fn a_folder_is_read_in_full_and_errors_name_the_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &str| std::fs::write(folder.path().join(name), content).unwrap();
    let line = format!("import app -f {} --namespace apps", folder.path().display());
    write("all.yaml", RELEASE);
    write("README.md", "# Not YAML: [");
    assert_eq!(offline(&line, "").ok(), import(RELEASE).ok());
    write("bad.yml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\nkind: Secret\n");
    offline(&line, "").fails("bad.yml, line 5: not a Kubernetes object: apiVersion");
}

#[test]
fn mistakes_have_their_exit_status_and_message() {
    assert_eq!(
        [
            offline("import", "").code,
            offline("import Bad_Name -f - --namespace a", "").code,
            offline("run --selector =", "").code
        ],
        [2; 3]
    );
    import("").fails("no Kubernetes object");
    import(vec![b'#'; 65 << 20]).fails("64 MiB");
    offline("render -f -", RELEASE).fails("no ControllerInstallation");
    let misspelt = json!({"apiVersion": "windlass.dev/v1", "kind": "ControllerInstallation", "metadata": {"name": "a"}, "spec": {"namespace": "a", "controlers": []}});
    offline("render -f -", misspelt.to_string()).fails("unknown field spec.controlers");
    offline("status --kubeconfig /no/such/file", "").fails("kubeconfig");
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert_has(&offline(&format!("completions {shell}"), "").ok(), &["WINDLASS_COMPLETE"]);
    }
}
