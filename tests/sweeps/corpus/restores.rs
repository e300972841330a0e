//! Real operators' samples, brought back after a `Cascade`.

use super::*;

/// The custom resources in etcd, by kind and name, without what the API server sets.
fn held(plane: &Plane, samples: &[Value]) -> BTreeMap<String, Value> {
    let groups = samples.iter().filter_map(|sample| Some(text(&sample["apiVersion"]).split_once('/')?.0));
    let objects = std::collections::BTreeSet::from_iter(groups).into_iter().flat_map(|group| plane.etcd(group));
    objects.map(|object| (format!("{} {}", object["kind"], object["metadata"]["name"]), essence(&object))).collect()
}

fn install(lab: &Lab, release: &Release) {
    apply_release(lab, release);
    lab.ready(&release.operator);
}

fn cascade(lab: &Lab, name: &str) {
    lab.edit(name, json!({"deletionPolicy": "Cascade"}));
    lab.uninstall(name);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs WINDLASS_CORPUS")]
fn samples_come_back_in_the_same_cluster_and_from_a_file_in_another_and_under_the_newest_release() {
    let (lab, other) = (Lab::on(Plane::start(), "here"), Lab::on(Plane::start(), "there"));
    let mut chains = releases(&folder_in("WINDLASS_CORPUS"));
    chains.retain(|_, chain| chain[0].file.with_file_name("samples.yaml").exists());
    let mut moved = Vec::new();
    for (name, chain) in &chains {
        install(&lab, &chain[0]);
        let samples = store_samples(&lab, &chain[0]);
        let (before, file) = (held(&lab.plane, &samples), lab.folder.path().join(format!("{name}.tar.gz")));
        assert!(!before.is_empty(), "{name}");
        lab.cli(&format!("snapshot {name} --file {}", file.display()), "").ok();
        cascade(&lab, name);
        assert_eq!(held(&lab.plane, &samples), BTreeMap::new(), "{name}");
        install(&lab, &chain[0]);
        lab.cli(&format!("restore {name} --yes"), "").ok();
        assert_eq!(held(&lab.plane, &samples), before, "{name}");
        cascade(&lab, name);

        let from_file = format!("restore {name} --yes --file {}", file.display());
        install(&other, &chain[0]);
        other.cli(&from_file, "").ok();
        assert_eq!(held(&other.plane, &samples), before, "{name} in another cluster");
        cascade(&other, name);

        let [_, .., newest] = &chain[..] else { continue };
        install(&other, newest);
        let (ran, mut expected) = (other.cli(&from_file, ""), before);
        if name == "strimzi" {
            // The sample is a ZooKeeper cluster, which the v1 API has no fields for.
            ran.fails("spec.zookeeper");
            expected.retain(|_, object| object["kind"] != "Kafka");
        } else {
            ran.ok();
        }
        let after = held(&other.plane, &samples);
        assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(expected.keys()), "{name} {}", newest.version);
        for (old, new) in expected.values().zip(after.values()) {
            assert!(keeps(&old["spec"], &new["spec"]) && old["metadata"] == new["metadata"], "{old} became {new}");
            moved.extend((old["apiVersion"] != new["apiVersion"]).then_some(name.as_str()));
        }
        cascade(&other, name);
    }
    moved.dedup();
    assert_eq!(moved, ["external-secrets", "gateway-api", "strimzi"]);
}
