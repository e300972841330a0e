//! A real OCI registry on loopback, and fronts that add TLS and a password to it.

use super::*;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::IntoResponse,
};
use parking_lot::Mutex;
use std::{
    io::{BufRead, BufReader},
    process::Child,
    sync::Arc,
};

pub struct Registry {
    pub host: String,
    child: Child,
    folder: tempfile::TempDir,
}

pub struct Front {
    pub host: String,
    /// The Authorization headers that it was sent.
    pub credentials: Arc<Mutex<Vec<String>>>,
    _server: Server,
}

impl Registry {
    pub fn start() -> Self {
        let mut child = tool("crane")
            .args(["registry", "serve", "--address", "127.0.0.1:0"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once("serving on port ")?.1.to_owned())).unwrap();
        std::thread::spawn(move || lines.count());
        Self { host: format!("127.0.0.1:{port}"), child, folder: tempfile::tempdir().unwrap() }
    }

    /// Runs a client in `folder`, away from the user's Docker configuration.
    pub fn client(&self, name: &str, line: &str, folder: &Path) -> String {
        let mut command = tool(name);
        command
            .args(line.replace("HOST", &self.host).split(' '))
            .current_dir(folder)
            .env("HOME", self.folder.path())
            .env("DOCKER_CONFIG", self.folder.path())
            .env("COSIGN_PASSWORD", "");
        run(&mut command, "").ok()
    }

    /// Pushes an image with this one layer, and returns its reference.
    pub fn push(&self, name: &str, layer: &[u8]) -> String {
        std::fs::write(self.folder.path().join("layer.tar"), layer).unwrap();
        self.client("crane", &format!("append --new_layer layer.tar --new_tag HOST/{name}"), self.folder.path());
        format!("{}/{name}", self.host)
    }

    pub fn push_bundle(&self, name: &str, package: &str, objects: &str) -> String {
        let annotations = json!({"annotations": {
            "operators.operatorframework.io.bundle.mediatype.v1": "registry+v1",
            "operators.operatorframework.io.bundle.package.v1": package,
        }});
        self.push(
            name,
            &tar(&[
                ("manifests/all.yaml", objects.as_bytes()),
                ("metadata/annotations.yaml", annotations.to_string().as_bytes()),
            ]),
        )
    }

    pub fn front(&self, identity: Option<&Identity>, password: Option<&str>) -> Front {
        LazyLock::force(&RUNTIME);
        let (http, upstream) =
            (reqwest::Client::builder().no_proxy().build().unwrap(), format!("http://{}", self.host));
        let expected = password.map(|password| format!("Basic {}", base64(format!("user:{password}"))));
        let credentials = Arc::new(Mutex::new(Vec::new()));
        let seen = credentials.clone();
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let given = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
            seen.lock().extend(given.clone());
            if expected.is_some() && given != expected {
                return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"test\"")]).into_response();
            }
            forward(&http, &upstream, method, &uri, headers, body).await
        };
        let server = Server::start(Router::new().fallback(handler), identity);
        Front { host: server.address.to_string(), credentials, _server: server }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Names go in as they are, also those that the tar crate would refuse.
pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
