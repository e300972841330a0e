//! A value that a chart has made up stays, whatever happens to its installation.

use super::*;

const RANDOM: &str = r#"{{ $$word := .Values.password | default (randAlphaNum 16) }}"#;
const LOOKED_UP: &str = r#"{{ $$found := (lookup "v1" "Secret" .Release.Namespace "db").data }}
{{ $$word := .Values.password | default (get (default dict $$found) "password" | b64dec) | default (randAlphaNum 16) }}"#;
const SECRET: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: db, annotations: {{ .Values.annotations | default dict | toJson }} }
immutable: {{ .Values.immutable | default false }}
stringData:
  password: {{ quote $$word }}
  url: postgres://app:{{ $$word }}@{{ .Values.host | default "db" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {digest: {{ sha256sum $$word | quote }} } }"#;

fn database(repository: &Repository, lab: &Lab, version: &str, maker: &str) -> Value {
    chart(repository, lab, version, &format!("{maker}{SECRET}{APP}"))
}

#[track_caller]
fn assert_password(lab: &Lab, word: &str, host: &str) {
    assert_eq!(
        [value_of(lab, "db", "password"), value_of(lab, "db", "url")],
        [word, &format!("postgres://app:{word}@{host}")]
    );
    assert_eq!(lab.get("cm $/copy")["data"]["digest"], sha256(word.as_bytes()).trim_start_matches("sha256:"));
}

fn a_password_outlives_every_change(id: &str, maker: &str) {
    let (lab, repository) = (Lab::new(id), Repository::start());
    let first = database(&repository, &lab, "1.0.0", maker);
    lab.install("$", first.clone());
    let word = value_of(&lab, "db", "password");
    let second = valued(&database(&repository, &lab, "2.0.0", maker), json!({"host": "other"}));
    lab.install("$", second.clone());
    assert_password(&lab, &word, "other");
    let tolerant = json!({"rerender": "1", "pods": {"tolerations": [{"operator": "Exists"}]}});
    lab.install("$", with(second.clone(), tolerant));
    assert_password(&lab, &word, "other");

    set_by_hand(&lab, "db", "password", "admin");
    lab.await_passes("deploy $/app");
    lab.delete("secret $/db");
    assert_eq!(value_of(&lab, "db", "password"), "admin");
    lab.cli("rollback $", "").ok();
    lab.ready("$");
    assert_password(&lab, "admin", "other");

    lab.cli("unpin $", "").ok();
    lab.uninstall("$");
    lab.install("$", first.clone());
    assert_password(&lab, "admin", "db");

    let generation = || lab.get("deploy $/app")["metadata"]["generation"].take();
    let before = generation();
    lab.install("$", with(first.clone(), json!({"regenerate": {"db": "one"}})));
    let new = value_of(&lab, "db", "password");
    assert!(new.len() == 16 && new != word && generation() != before, "{new}");
    assert_password(&lab, &new, "db");
    let before = generation();
    for spec in [with(first.clone(), json!({"regenerate": {"db": "one"}, "rerender": "2"})), first.clone()] {
        lab.install("$", spec);
        assert_password(&lab, &new, "db");
    }
    assert_eq!(generation(), before);
    lab.install("$", valued(&first, json!({"password": "chosen"})));
    assert_password(&lab, "chosen", "db");
}

#[test]
fn a_random_password_outlives_every_change() {
    a_password_outlives_every_change("randomword", RANDOM);
}

#[test]
fn a_password_that_is_kept_by_lookup_outlives_every_change() {
    a_password_outlives_every_change("lookedup", LOOKED_UP);
}

#[test]
fn an_immutable_secret_and_a_hooks_secret_keep_their_password() {
    let (lab, repository) = (Lab::new("fixedword"), Repository::start());
    let spec = database(&repository, &lab, "1.0.0", RANDOM);
    let hooked = json!({"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}});
    for values in [json!({"immutable": true}), hooked] {
        lab.install("$", valued(&spec, values.clone()));
        let word = value_of(&lab, "db", "password");
        lab.install("$", valued(&spec, with(values.clone(), json!({"host": "other"}))));
        assert_password(&lab, &word, "other");
        lab.uninstall("$");
        lab.install("$", valued(&spec, values));
        assert_password(&lab, &word, "db");
        lab.edit("$", json!({"deletionPolicy": "Cascade"}));
        lab.uninstall("$");
        assert!(!lab.exists("secret $/db"));
    }
}

#[test]
fn a_rename_keeps_the_password_and_runs_no_install_hook_in_either_order() {
    let (mut lab, repository) = (Lab::stopped(Plane::main(), "newname"), Repository::start());
    lab.flags.push("--uninstall-delay=3s".into());
    lab.start();
    let setup = stream([hook(job("setup", "j:1"), "pre-install", None)]);
    let spec = chart(&repository, &lab, "1.0.0", &format!("{RANDOM}{SECRET}{APP}{setup}"));
    let spec = helm_with(&spec, json!({"releaseName": "db"}));
    lab.install("$-a", spec.clone());
    let state =
        || ["secret $/db", "deploy $/app"].map(|reference| (lab.uid(reference), lab.get(reference)["data"].take()));
    let before = state();
    lab.install("$-b", spec.clone());
    lab.uninstall("$-a");
    lab.delete("cinst $-b");
    lab.install("$-c", spec);
    lab.await_gone("cinst $-b");
    assert_eq!(state(), before);
    assert_eq!(changes(&lab, WINDLASS, 0).iter().filter(|change| *change == "create jobs setup").count(), 1);
}

#[test]
fn a_restore_into_another_cluster_keeps_the_restored_password() {
    let (lab, repository) = (Lab::new("movedword"), Repository::start());
    lab.install("$", database(&repository, &lab, "1.0.0", RANDOM));
    let (word, objects) = (value_of(&lab, "db", "password"), backup(&lab, &["ns $", "secret $/db", "cinst $"]));
    let mut there = Lab::stopped(Plane::start(), "movedword");
    objects.into_iter().for_each(|object| drop(there.apply(object)));
    there.start();
    until("the operator runs", || there.exists("deploy $/app"));
    there.ready("$");
    assert_password(&there, &word, "db");
}

#[test]
fn a_backup_from_before_a_reinstall_does_not_overwrite_the_password() {
    let (mut lab, repository) = (Lab::new("oldword"), Repository::start());
    let spec = with(database(&repository, &lab, "1.0.0", LOOKED_UP), json!({"deletionPolicy": "Cascade"}));
    lab.install("$", spec.clone());
    let records = backup(&lab, &[]);
    lab.uninstall("$");
    lab.install("$", spec);
    let word = value_of(&lab, "db", "password");
    lab.process = None;
    records.into_iter().for_each(|record| drop(lab.apply(record)));
    lab.start();
    lab.await_passes("deploy $/app");
    lab.ready("$");
    assert_password(&lab, &word, "db");
}

#[test]
fn a_revision_that_never_ran_does_not_bring_its_password_back() {
    let (lab, repository) = (Lab::new("neverran"), Repository::start());
    lab.install("$", chart(&repository, &lab, "1.0.0", &stream([blank("copy")])));
    let check = hook(job("check", "{{ .Values.image | default `broken` }}"), "pre-upgrade", None);
    let spec = chart(&repository, &lab, "2.0.0", &format!("{LOOKED_UP}{SECRET}{APP}{}", stream([check])));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Failed HookFailed", &[]);
    lab.install("$", valued(&spec, json!({"image": "j:1"})));
    let word = value_of(&lab, "db", "password");
    lab.install("$", helm_with(&spec, json!({"skipHooks": ["check"]})));
    assert_password(&lab, &word, "db");
}

#[test]
fn a_hash_follows_the_password_that_it_is_of() {
    let (lab, repository) = (Lab::new("hashed"), Repository::start());
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {users: {{ htpasswd "app" .Values.password | quote }} } }"#;
    let spec = chart(&repository, &lab, "1.0.0", template);
    let hash = |values| {
        lab.install("$", valued(&spec, values));
        value_of(&lab, "db", "users").replace("app:", "")
    };
    let first = hash(json!({"password": "first"}));
    assert_eq!(hash(json!({"password": "first", "other": 1})), first);
    assert!(bcrypt::verify("second", &hash(json!({"password": "second"}))).unwrap());
}

#[test]
fn a_password_that_the_chart_moves_holds_the_upgrade_until_it_is_copied() {
    let (lab, repository) = (Lab::new("movedkey"), Repository::start());
    let keyed = |key: &str| format!("{RANDOM}{}", stream([secret("db", json!({key: "{{ $$word }}"}))]));
    lab.install("$", chart(&repository, &lab, "1.0.0", &keyed("password")));
    let word = value_of(&lab, "db", "password");
    lab.declare("$", chart(&repository, &lab, "2.0.0", &keyed("root-password")));
    refused(&lab, "$", "Failed DataAtRisk", &["Secret $/db, data.password", "root-password"]);
    lab.edit("$", json!({"timeout": "1h"}));
    refused(&lab, "$", "Failed DataAtRisk", &["Secret $/db, data.password"]);
    set_by_hand(&lab, "db", "root-password", &word);
    lab.cli("retry $", "").ok();
    lab.ready("$");
    assert_eq!(value_of(&lab, "db", "root-password"), word);
}

#[test]
fn a_secret_that_only_an_install_renders_stays_while_pods_read_it() {
    let (lab, repository) = (Lab::new("onlyonce"), Repository::start());
    let template = format!("{{{{ if .Release.IsInstall }}}}{RANDOM}{SECRET}\n{{{{ end }}}}{APP}");
    let spec = chart(&repository, &lab, "1.0.0", &template);
    lab.install("$", spec.clone());
    let word = value_of(&lab, "db", "password");
    lab.install("$", valued(&spec, json!({"host": "other"})));
    assert_eq!(value_of(&lab, "db", "password"), word);
    lab.delete("secret $/db");
    assert_eq!(value_of(&lab, "db", "password"), word);
}

#[test]
fn a_rollback_does_not_bring_the_password_of_a_former_cluster_to_a_rebuilt_member() {
    let (lab, repository) = (Lab::on(Plane::noisy(), "rebuiltword"), Repository::start());
    let join = || {
        let member = Api { plane: Plane::bare(), id: lab.id.clone() };
        lab.cli(
            &format!("join $ --replace --member-kubeconfig {}/kubeconfig --label lab=$", member.plane.folder.display()),
            "",
        )
        .ok();
        member
    };
    let (former, password) = (join(), |member: &Api| member.get("secret $/db")["data"]["password"].take());
    for version in ["1.0.0", "2.0.0"] {
        lab.install("$", with(database(&repository, &lab, version, LOOKED_UP), json!({"cluster": "$"})));
    }
    let rebuilt = join();
    rebuilt.await_image("$/app", "a:2.0.0");
    lab.ready("$");
    let own = password(&rebuilt);
    assert_ne!(own, password(&former));
    lab.cli("rollback $", "").ok();
    lab.ready("$");
    assert_eq!((password(&rebuilt), rebuilt.image("$/app")), (own, "a:1.0.0".into()));
    lab.edit("$", json!({"deletionPolicy": "Orphan"}));
    lab.uninstall("$");
    lab.cli("unjoin $", "").ok();
}

#[test]
fn only_a_chart_that_makes_or_takes_secrets_is_rendered_more_than_once() {
    // A render or a check that another test has disturbed is done again, and would count.
    let (mut lab, repository) = (Lab::stopped(Plane::start(), "renders"), Repository::start());
    let count = count_renders(&mut lab);
    lab.start();
    let renders = |version: &str, template: &str| {
        lab.install("$", chart(&repository, &lab, version, template));
        count()
    };
    let looks = r#"{{ $$_ := lookup "v1" "ConfigMap" .Release.Namespace "other" }}"#;
    assert_eq!([renders("1.0.0", APP), renders("2.0.0", &format!("{looks}{APP}"))], [1, 1]);
    assert_eq!(renders("3.0.0", &format!("{RANDOM}{SECRET}{APP}")), 2);
}

#[test]
fn a_key_that_a_job_has_filled_in_a_hooks_secret_stays() {
    let (lab, repository) = (Lab::new("hookfilled"), Repository::start());
    let blank = hook(secret("db", json!({"password": ""})), "pre-install,pre-upgrade", None);
    let spec = repository.publish_objects(&lab, "1.0.0", [blank, deployment("app", "{{ .Values.image }}")]);
    lab.install("$", valued(&spec, json!({"image": "a:1"})));
    set_by_hand(&lab, "db", "password", "filled");
    for image in ["a:2", "a:3"] {
        lab.install("$", valued(&spec, json!({"image": image})));
        assert_eq!(value_of(&lab, "db", "password"), "filled");
    }
}

#[test]
fn copies_and_hashes_follow_a_password_that_was_set_by_hand() {
    let (lab, repository) = (Lab::new("handhash"), Repository::start());
    let secret = SECRET.replace("stringData:", "stringData:\n  users: {{ htpasswd \"app\" $$word | quote }}");
    let spec = chart(&repository, &lab, "1.0.0", &format!("{RANDOM}{secret}"));
    lab.install("$", spec.clone());
    set_by_hand(&lab, "db", "password", "by-hand");
    lab.install("$", valued(&spec, json!({"host": "other"})));
    assert_password(&lab, "by-hand", "other");
    assert!(bcrypt::verify("by-hand", &value_of(&lab, "db", "users").replace("app:", "")).unwrap());
}

#[test]
fn a_rename_that_would_change_the_password_holds_both_installations() {
    let (lab, repository) = (Lab::new("renamedword"), Repository::start());
    let template =
        format!("{RANDOM}{}", stream([secret("{{ .Values.name }}", json!({"a": "{{ $$word }}"})), service("app", 80)]));
    let spec = helm_with(&chart(&repository, &lab, "1.0.0", &template), json!({"releaseName": "db"}));
    lab.install("$-old", valued(&spec, json!({"name": "db"})));
    let word = value_of(&lab, "db", "a");
    lab.declare("$-new", valued(&spec, json!({"name": "other"})));
    refused(&lab, "$-new", "Failed DataAtRisk", &["Secret $/db"]);
    lab.delete("cinst $-old");
    lab.reaches("$-old", "Terminating Progressing", &["installation $-new"]);
    lab.install("$-new", valued(&spec, json!({"name": "db"})));
    lab.await_gone("cinst $-old");
    assert_eq!(value_of(&lab, "db", "a"), word);
}

#[test]
fn a_hooks_secret_that_no_pod_names_is_regenerated_with_its_copy() {
    let (lab, repository) = (Lab::new("unnamedword"), Repository::start());
    let spec = chart(&repository, &lab, "1.0.0", &format!("{RANDOM}{SECRET}"));
    let spec = valued(&spec, json!({"annotations": {"helm.sh/hook": "pre-install"}}));
    lab.install("$", spec.clone());
    let word = value_of(&lab, "db", "password");
    lab.install("$", with(spec, json!({"regenerate": {"db": "one"}})));
    let new = value_of(&lab, "db", "password");
    assert_ne!(new, word);
    assert_password(&lab, &new, "db");
}
