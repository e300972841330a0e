//! Values from ConfigMaps and Secrets that differ between clusters.

use super::*;
use std::io::Read;

fn seen(member: &Api) -> Value {
    serde_json::from_str(text(&member.get("cm $/seen")["data"]["values"])).unwrap_or_default()
}

/// The names of the Secrets in Windlass's namespace that hold this text in a compressed record.
fn records_with(lab: &Lab, wanted: &str) -> Vec<String> {
    let holds = |value: &Value| {
        let mut bytes = Vec::new();
        drop(flate2::read::GzDecoder::new(&unbase64(value)[..]).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).contains(wanted)
    };
    let mut secrets = lab.list("secret $-sys/", "");
    secrets.retain(|secret| secret["data"].as_object().is_some_and(|data| data.values().any(holds)));
    secrets.iter().map(|secret| text(&secret["metadata"]["name"]).into()).collect()
}

#[test]
fn a_clusters_own_secret_reaches_it_alone_and_lies_in_no_other_record() {
    let (estate, repository) = (Estate::open("ownsecret", ["canary", "prod", "prod"]), Repository::start());
    let (lab, [z, m, a]) = (&estate.lab, &estate.members);
    let set = |cluster: &str, word: &str| lab.apply(secret(&format!("$-sys/db-{cluster}"), json!({"password": word})));
    set("$-z", "of-z-first");
    set("$-m", "of-m-first");
    lab.apply(config_map("$-sys/extra", json!({"values.yaml": "extra: yes please"})));
    // The placeholder's dollar sign must not become the test's name.
    let own = json!([{"secret": {"name": "db-@{cluster.name}", "key": "password"}, "path": "auth.password"}]);
    let template = helm_with(&publish(lab, &repository, "1.0.0", "a:1"), json!({"valuesFrom": own}));
    let overrides = json!([{"cluster": "$-m", "valuesFrom": [{"configMap": {"name": "extra"}}]}]);
    let manifest =
        lab.filled(&estate.manifest(template, json!({"overrides": overrides}))).to_string().replace("@{", "${");
    lab.plane.kubectl(&["apply", "-f", "-"], &manifest).ok();
    lab.reaches(FLEET, "Failed InvalidManifest", &["$-a: its values need Secret db-$-a"]);
    assert_eq!(
        (estate.images(), &seen(m)["extra"], &seen(z)["extra"]),
        ("a:1 a:1 -".into(), &json!("yes please"), &Value::Null)
    );
    lab.apply(secret("$-sys/db-$-a", json!({"misspelt": "x"})));
    lab.reaches(FLEET, "Failed InvalidManifest", &["$-a: Secret db-$-a has no key \"password\""]);
    set("$-a", "of-a-first");
    let release = lab.ready(FLEET)["release"].clone();
    assert_eq!(
        [z, m, a].map(|member| seen(member)["auth"]["password"].clone()),
        ["of-z-first", "of-m-first", "of-a-first"]
    );

    let others =
        || [lab.version("cinst $-$-z"), lab.version("cinst $-$-a"), z.version("cm $/seen"), a.version("cm $/seen")];
    let before = others();
    set("$-m", "of-m-second");
    until("it has the new password", || seen(m)["auth"]["password"] == "of-m-second");
    lab.ready("$-$-m");
    assert_eq!((&lab.ready(FLEET)["release"], others()), (&release, before));
    let holders = records_with(lab, "of-m-");
    assert!(!holders.is_empty() && holders.iter().all(|name| name.contains(&lab.fill(".$-$-m"))), "{holders:?}");
    let plan = run(lab.client_command().args(["plan", "-f", "-"]), &manifest).ok();
    assert!(plan.contains(short(&release)) && !plan.contains("-first") && !plan.contains("-second"), "{plan}");
    run(
        lab.client_command().args(["images", "-f", "-"]),
        format!("{manifest}\n---\n{}", config_map("extra", json!({"values.yaml": ""}))),
    )
    .ok();

    publish(lab, &repository, "2.0.0", "a:2");
    lab.plane.kubectl(&["apply", "-f", "-"], &manifest.replace("1.0.0", "2.0.0")).ok();
    lab.ready(FLEET);
    lab.delete("secret $-sys/db-$-a");
    lab.reaches(FLEET, "Failed InvalidManifest", &["$-a: "]);
    lab.cli("rollback $", "").ok();
    estate.await_images("a:1 a:1 a:1");
}

#[test]
fn values_that_a_label_chooses_go_through_the_waves_and_a_new_label_makes_no_release() {
    let (estate, repository) = (Estate::open("labelvalues", ["canary", "prod", ""]), Repository::start());
    let lab = &estate.lab;
    let set = |tier: &str, image: &str| {
        lab.apply(config_map(&format!("$-sys/tier-{tier}"), json!({"values.yaml": format!("image: {image}")})))
    };
    for (tier, image) in [("canary", "c:1"), ("prod", "p:1"), ("edge", "e:1")] {
        set(tier, image);
    }
    let by_tier = json!([{"configMap": {"name": "tier-@{cluster.labels.tier}"}}]);
    let template = helm_with(&publish(lab, &repository, "1.0.0", "a:1"), json!({"valuesFrom": by_tier}));
    let waves = json!([wave("canary", json!({})), wave("prod", json!({"approval": "Manual"}))]);
    let manifest = lab.filled(&estate.manifest(template, json!({"rollout": {"waves": waves}})));
    lab.plane.kubectl(&["apply", "-f", "-"], &manifest.to_string().replace("@{", "${")).ok();
    lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &[]);
    lab.cli("approve $", "").ok();
    let release = lab.ready(FLEET)["release"].clone();

    estate.label("$-a", json!({"tier": "edge"}));
    estate.await_images("c:1 p:1 e:1");
    assert_eq!(lab.reaches(FLEET, "Ready Installed", &["3 clusters"])["release"], release);
    set("prod", "p:0");
    lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &[]);
    set("prod", "p:1");
    assert_eq!(lab.reaches(FLEET, "Ready Installed", &["3 clusters"])["release"], release);
    set("prod", "p:2");
    assert_ne!(lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &[])["release"], release);
    assert_eq!(estate.images(), "c:1 p:1 e:1");
    lab.cli("approve $", "").ok();
    estate.await_images("c:1 p:2 e:1");
    lab.apply(config_map("$-sys/tier-keyless", json!({})));
    estate.label("$-a", json!({"tier": "keyless"}));
    lab.reaches(FLEET, "Failed InvalidManifest", &["$-a: ConfigMap tier-keyless has no key"]);
    set("canary", "c:2");
    estate.await_images("c:2 p:2 e:1");
    estate.label("$-a", json!({"tier": "No_Name"}));
    until("the name is refused", || lab.get(FLEET)["status"]["clusters"].to_string().contains("tier-No_Name"));
}

#[test]
fn a_fleets_history_hides_a_value_that_its_chart_puts_into_a_secret() {
    let (estate, repository) = (Estate::open("fleethush", ["canary", "prod", "prod"]), Repository::start());
    let lab = &estate.lab;
    let objects = [deployment("app", "{{ .Values.image }}"), secret("login", json!({"word": "{{ .Values.word }}"}))];
    let chart = repository.publish_objects(lab, "1.0.0", objects);
    for number in [1, 2] {
        let values = json!({"image": format!("a:{number}"), "word": format!("in-secret-{number}")});
        lab.apply(estate.manifest(valued(&chart, values), json!({})));
        estate.await_images(&format!("a:{number} a:{number} a:{number}"));
        lab.ready(FLEET);
    }
    lab.cli("rollback $", "").ok();
    let shown = lab.cli("history $", "").ok();
    assert_has(&shown, &["~ word: (hidden) -> (hidden)", "~ image: \"a:1\" -> \"a:2\"", ", pinned by windlass"]);
}
