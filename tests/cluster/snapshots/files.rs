//! Snapshots in files, and in other clusters.

use super::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_members_data_goes_through_a_file_into_another_cluster_and_its_snapshots_stay_in_the_member() {
    let (lab, member) = (Lab::on(Plane::start(), "moving"), Api { plane: Plane::bare(), id: "moving".into() });
    lab.cli(&format!("join $ --member-kubeconfig {}/kubeconfig --label lab=$", member.plane.folder.display()), "").ok();
    let template = lab.manifest("", with(widgets("w:1"), json!({"deletionPolicy": "Cascade"})))["spec"].take();
    lab.apply(lab.resource(
        "FleetInstallation",
        "far",
        json!({"template": template, "placement": {"clusters": ["$"]}}),
    ));
    lab.ready("fleet far");
    member.apply(object("v1", "Namespace", "$-team"));
    let elsewhere = json!({"metadata": {"namespace": "$-team"}});
    store(&member, with(widget("two", json!({"colour": "yes\n no \n"})), elsewhere));
    member.apply(blank("$/only-there"));
    create_below(&member, "cm $/only-there", widget("one", json!({"size": 1})));
    let before = Vec::from_iter(member.list(WIDGET_LIST, "").iter().map(essence));

    let file = file_in(&lab, "far.tar.gz");
    lab.cli(&format!("snapshot far --file {file}"), "").fails("far-moving");
    lab.cli(&format!("snapshot far-$ --file {file}"), "").ok();
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    lab.cli("uninstall far --yes", "").ok();
    assert_has(&lab.cli("snapshots far", "").ok(), &["far-moving-1"]);
    assert_eq!(snapshots(&lab), ["far-moving-1 Uninstall 2"]);
    assert_eq!([&*lab, &member].map(|api| api.list("secret $-sys/", "windlass.dev/snapshot-of").len()), [0, 1]);

    lab.install("$", widgets("w:1"));
    let shown = lab.cli(&format!("restore $ --file {file} --yes"), "").ok();
    assert_has(&shown, &["Namespace moving-team", "without its owner, which is gone: ConfigMap only-there"]);
    let unowned = before.into_iter().map(|object| with(object, json!({"metadata": {"ownerReferences": null}})));
    assert_eq!(Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(essence)), Vec::from_iter(unowned));
}

#[test]
fn a_damaged_file_is_refused_before_any_write_a_repacked_one_is_taken_and_none_is_replaced() {
    let lab = Lab::new("damaged");
    lab.install("$", widgets("w:1"));
    store(&lab, widget("one", json!({"colour": "red"})));
    let file = file_in(&lab, "good.tar.gz");
    lab.cli(&format!("snapshot $ --file {file}"), "").ok();
    let good = std::fs::read(&file).unwrap();
    lab.delete(WIDGET);
    lab.cli(&format!("snapshot $ --file {file}"), "").fails("exists");
    assert_eq!(std::fs::read(&file).unwrap(), good);

    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let chart = archive(&lab, "1.0.0", &[]);
    for bad in [&good[..good.len() - 1], &good[..good.len() / 2], &flipped, &chart, b"kind: Widget", b""] {
        lab.cli(&format!("restore $ --yes --file {}", lab.write("bad.tar.gz", bad)), "").fails("nothing is restored");
        assert!(!lab.exists(WIDGET));
    }

    let repack = "mkdir x && tar -xzf good.tar.gz -C x && sed -i 's/red/blue/; s/$/\\r/' x/objects/*/*.yaml \
                  && echo junk > x/objects/._widgets.yaml && tar -czf edited.tar.gz x";
    run(std::process::Command::new("sh").args(["-c", repack]).current_dir(&lab.folder), "").ok();
    lab.cli(&format!("restore $ --yes --file {}", file_in(&lab, "edited.tar.gz")), "").ok();
    assert_eq!(lab.get(WIDGET)["spec"]["colour"], "blue");
}
