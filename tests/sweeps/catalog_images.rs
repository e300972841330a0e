//! Catalog images as registries have them: large, in several layers, and with more in them than the catalog.

use crate::support::*;
use axum::{
    body::Bytes,
    http::{StatusCode, Uri},
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, io::Read, sync::Arc};

const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";

/// A registry with one image, which counts the blobs that it sends.
#[derive(Clone, Default)]
struct Shelf {
    files: Arc<Mutex<BTreeMap<String, Bytes>>>,
    pulls: Arc<Mutex<(usize, usize)>>,
}

impl Shelf {
    fn serve(&self) -> Server {
        let shelf = self.clone();
        let handler = async move |uri: Uri| {
            let mut pulls = shelf.pulls.lock();
            *(if uri.path().contains("/blobs/") { &mut pulls.0 } else { &mut pulls.1 }) += 1;
            let found = shelf.files.lock().get(uri.path().rsplit('/').next().unwrap()).cloned();
            found.ok_or(StatusCode::SERVICE_UNAVAILABLE)
        };
        Server::start(axum::Router::new().fallback(handler), None)
    }

    fn put(&self, media_type: &str, bytes: Vec<u8>) -> Value {
        let (digest, size) = (format!("sha256:{}", sha256(&bytes)), bytes.len());
        self.files.lock().insert(digest.clone(), bytes.into());
        json!({"mediaType": media_type, "digest": digest, "size": size})
    }

    fn publish(&self, layers: &[&Value]) {
        let config = json!({"config": {"Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}}});
        let config = self.put("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string();
        self.put("", manifest.clone().into());
        self.files.lock().insert("latest".into(), manifest.into());
    }

    #[track_caller]
    fn assert_polls_pull_nothing(&self) {
        let (blobs, polls) = *self.pulls.lock();
        until("the registry is polled", || self.pulls.lock().1 >= polls + 6);
        assert_eq!(self.pulls.lock().0, blobs);
    }
}

/// Larger than a layer that is held in memory may be, and unpacking to more than a catalog's files may.
fn base_system() -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
    for name in ["usr/bin/opm", "tmp/cache/catalog.json"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(60 << 20);
        archive.append_data(&mut header, name, std::io::repeat(b'x').take(60 << 20)).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_large_image_is_streamed_and_no_digest_is_pulled_twice() {
    // Every Windlass on a shared plane would pull it.
    let (lab, shelf) = (Lab::on(Plane::start(), "images"), Shelf::default());
    let server = shelf.serve();
    let catalog = |package: &str| catalog_of(package, "example.test/bundle:1");
    let configs = tar(&[
        ("configs/a/catalog.yaml", catalog("a").as_bytes()),
        ("configs/b/catalog.yaml", catalog("b").as_bytes()),
        ("configs/b/objects/broken.yaml", b"a: ["),
        ("configs/.indexignore", b"objects/"),
    ]);
    let (base, configs) = (shelf.put(GZIP, base_system()), shelf.put(ZSTD, zstd::encode_all(&configs[..], 3).unwrap()));
    shelf.publish(&[&base, &configs]);
    let oci = json!({"reference": format!("{}/catalog:latest", server.address), "plainHTTP": true});
    lab.apply(lab.resource("Catalog", "$", json!({"source": {"oci": oci}, "interval": "1s"})));
    assert_eq!(lab.reaches("catalog $", "Loaded", &[])["packages"], 2);
    let pulled = shelf.pulls.lock().0;

    let manifest = shelf.files.lock().remove("latest").unwrap();
    lab.reaches("catalog $", "SourceUnavailable", &["503"]);
    shelf.files.lock().insert("latest".into(), manifest);
    lab.merge("catalog $", json!({"spec": {"priority": 1}}));
    lab.reaches("catalog $", "Loaded", &[]);
    shelf.assert_polls_pull_nothing();
    assert_eq!(shelf.pulls.lock().0, pulled, "neither an outage nor a new priority has it pulled again");

    shelf.publish(&[&configs, &shelf.put(GZIP, gzip(&tar(&[("configs/.wh..indexignore", b"")])))]);
    assert_eq!(lab.reaches("catalog $", "InvalidManifest", &["configs/b/objects/broken.yaml"])["packages"], 2);
    shelf.assert_polls_pull_nothing();

    // A download that is corrupt says nothing about its digest.
    let more = gzip(&tar(&[("configs/c/catalog.yaml", catalog("c").as_bytes())]));
    let layer = shelf.put(GZIP, more.clone());
    shelf.files.lock().insert(text(&layer["digest"]).into(), more[..more.len() / 2].to_vec().into());
    shelf.publish(&[&configs, &layer]);
    lab.reaches("catalog $", "SourceUnavailable", &["when asked for"]);
    shelf.put(GZIP, more);
    assert_eq!(lab.reaches("catalog $", "Loaded", &[])["packages"], 3);
}
