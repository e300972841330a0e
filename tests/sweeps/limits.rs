//! Hostile content is refused within the memory limit of `deploy/`, and other installations go on.

use crate::support::*;
use axum::{Router, body::Body};
use futures::{StreamExt, stream};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

const INVALID: &str = "Failed InvalidManifest";

/// Asserts that the controller has never held 512 MiB, which is well within what its Deployment allows.
fn assert_within_memory_limit(lab: &Lab) {
    let deployment = documents(&std::fs::read_to_string(project("deploy/deployment.yaml")).unwrap()).remove(0);
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"], "1536Mi");
    let mib = lab.peak_kib() >> 10;
    println!("peak: {mib} MiB");
    assert!(mib < 512, "the controller took {mib} MiB");
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// So many YAML documents, each a ConfigMap with these further lines.
fn config_maps(count: usize, lines: &str) -> String {
    (0..count)
        .map(|index| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{index}}}\n{lines}\n"))
        .collect()
}

fn url(server: &Server, name: &str) -> Value {
    json!({"sources": [{"url": {"address": format!("https://{}/{name}", server.address)}}]})
}

#[test]
fn hostile_installations_are_refused_all_at_once_within_the_memory_limit() {
    // Every Windlass on a shared plane would load the hostile catalog.
    let mut lab = Lab::stopped(Plane::start(), "hostile");
    let packed = |key: &str, content: String| {
        let name = key.split('.').next().unwrap();
        let data = json!({"binaryData": {format!("{key}.gz"): base64(gzip(content.as_bytes()))}});
        lab.apply(with(object("v1", "ConfigMap", &format!("$-sys/{name}")), data));
        json!({"sources": [{"configMap": {"name": name}}]})
    };
    let copying = |paths: Vec<String>| {
        let copies = Vec::from_iter(paths.iter().map(|path| json!({"op": "copy", "from": "/data", "path": path})));
        let patches = json!({"patches": [{"target": {"kind": "ConfigMap"}, "patch": copies}]});
        with(inline([config_map("c", json!({"a": "b"}))]), patches)
    };
    let aliases = format!("a: &a {}\nb: {}", list("{a: 1}", 100), list("*a", 300));
    let long_aliases = format!("a: &a {}\nb: {}", "x".repeat(100_000), list("*a", 10));
    let bomb = gzip(&tar(&[("a.yaml", &vec![b'#'; 65 << 20])]));
    let archive = Server::file(bomb.clone(), Some(&IDENTITY));
    let registry = Registry::start();
    let front = registry.front(None, Some("right"));
    lab.apply(registry_secret("$-sys/login", &front.host, "right"));
    let image = |name: &str, layer: &[u8]| {
        registry.push(name, layer);
        json!({"sources": [{"oci": {"reference": format!("{}/{name}", front.host), "secret": "login", "plainHTTP": true}}]})
    };
    let chunks = || stream::repeat(Ok::<_, Infallible>(&[b'#'; 16 << 10][..]));
    let endless = Router::new().fallback(move || async move { Body::from_stream(chunks()) });
    let endless = Server::start(endless, Some(&IDENTITY));
    let hostile = [
        (copying((0..26).map(|index| format!("/data/k{index}")).collect()), "150000 values"),
        (copying((0..10).map(|index| format!("/data{}", "/a".repeat(1 << index))).collect()), "120 levels"),
        (packed("aliases.yaml", config_maps(1000, &aliases)), "1000000 values"),
        (packed("long-aliases.yaml", config_maps(100, &long_aliases)), "32 MiB"),
        (packed("maps.json", list(r#"{"a":1}"#, 6 << 20)), "150000 values"),
        (packed("nested.json", "[".repeat(1 << 20)), "120 levels"),
        (url(&archive, "a.tgz"), "64 MiB"),
        (image("bomb:1", &bomb), "64 MiB"),
        (url(&endless, "a.yaml"), "64 MiB"),
        (json!({"sources": [{"oci": {"reference": format!("{}/app:1", endless.address)}}]}), "1 MiB"),
    ];
    let named = || hostile.iter().cycle().take(2 * hostile.len()).zip(0..).map(|(case, n)| (format!("$-{n}"), case));
    for (name, (spec, _)) in named() {
        lab.declare(&name, spec.clone());
    }
    let catalog =
        packed("catalog.json", format!(r#"{{"schema": "olm.channel", "entries": {}}}"#, list("{}", 100_000)).repeat(6));
    lab.apply(lab.resource("Catalog", "$", json!({"source": catalog["sources"][0]})));
    let ordinary = image("app:1", &tar(&[("app.yaml", stream([deployment("app", "a:1")]).as_bytes())]));
    lab.start();
    lab.install("$", ordinary);
    lab.reaches("catalog $", "InvalidManifest", &["500000 entries"]);
    for (name, (_, limit)) in named() {
        lab.reaches(&name, INVALID, &[limit, "the limit"]);
    }
    assert_within_memory_limit(&lab);
}

#[test]
fn a_large_download_that_stalls_holds_up_no_other_release() {
    let mut lab = Lab::stopped(Plane::main(), "stalled");
    // Only giving way to another source can end the download.
    lab.flags = vec!["--source-timeout=1h".into()];
    lab.start();
    let sent = Arc::new(AtomicBool::new(false));
    let marker = sent.clone();
    let stalling = Router::new().fallback(move || async move {
        // Far more than the sockets' buffers hold, so most of it has been read when the last of it is sent.
        let start = stream::repeat(Ok::<_, Infallible>(&[b'#'; 16 << 10][..])).take(3 << 10);
        let stall = stream::once(async move {
            marker.store(true, Ordering::Relaxed);
            std::future::pending().await
        });
        Body::from_stream(start.chain(stall))
    });
    let stalling = Server::start(stalling, Some(&IDENTITY));
    lab.declare("$-stalled", url(&stalling, "a.yaml"));
    until("the download stalls", || sent.load(Ordering::Relaxed));

    let small = Server::file(stream([config_map("small", json!({}))]), Some(&IDENTITY));
    lab.install("$-small", url(&small, "a.yaml"));
    let large = Server::file(
        stream([config_map("large", json!({}))]) + &format!("---\n{}\n", "#".repeat(1 << 20)).repeat(9),
        Some(&IDENTITY),
    );
    lab.declare("$-large", url(&large, "a.yaml"));
    lab.reaches("$-stalled", "Pending SourceUnavailable", &["while other sources waited"]);
    lab.ready("$-large");
}
