//! A source that has changed behind its address changes nothing by itself.

use super::*;

#[test]
fn a_url_without_a_digest_is_read_once_until_rerender_changes() {
    let (mut lab, repository) = (Lab::new("readonce"), Repository::start());
    let serve = |lab: &Lab, objects: Vec<Value>| {
        repository.files.lock().insert("all.yaml".into(), lab.fill(&stream(objects)).into())
    };
    let spec = json!({"sources": [{"url": {"address": format!("{}/all.yaml", repository.address())}}]});
    let tolerating =
        |key: &str| with(spec.clone(), json!({"pods": {"tolerations": [{"key": key, "operator": "Exists"}]}}));
    let copies = |lab: &Lab| {
        Vec::from_iter(
            lab.list("secret $-sys/", "windlass.dev/revision")
                .into_iter()
                .map(|secret| text(&secret["metadata"]["name"]).to_owned())
                .filter(|name| name.starts_with("windlass.copy.")),
        )
    };
    serve(&lab, vec![deployment("app", "a:1"), service("app", 80)]);
    lab.install("$", spec.clone());
    serve(&lab, vec![deployment("app", "a:2")]);
    lab.start();
    lab.install("$", tolerating("one"));
    assert!(lab.image("$/app") == "a:1" && lab.exists("svc $/app"));

    lab.delete(&format!("secret $-sys/{}", copies(&lab)[0]));
    lab.declare("$", tolerating("two"));
    refused(&lab, "$", "Pending SourceUnavailable", &["has changed since it was read", "rerender"]);
    for rerender in ["1", "2"] {
        lab.install("$", with(tolerating("two"), json!({"rerender": rerender})));
        assert!(lab.image("$/app") != "a:1" && !lab.exists("svc $/app") && copies(&lab).len() == 1);
        serve(&lab, vec![deployment("app", "a:3")]);
    }
    lab.uninstall("$");
    lab.assert_clean("$");
}
