//! Charts, a repository for them, and the real `helm`.

use super::*;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    middleware::map_response,
    response::Response,
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};

pub type Files = Arc<Mutex<BTreeMap<String, Bytes>>>;

/// A Helm repository on loopback.
pub struct Repository {
    pub files: Files,
    pub releases: Mutex<BTreeMap<String, Vec<Value>>>,
    /// The status of each answer so far.
    pub answers: Arc<Mutex<Vec<u16>>>,
    pub server: Server,
}

pub fn serving(files: &Files) -> Router {
    let files = files.clone();
    Router::new().fallback(move |uri: Uri, headers: HeaderMap| async move {
        let file = files.lock().get(&uri.path()[1..]).cloned().ok_or(StatusCode::NOT_FOUND)?;
        let tag = format!("\"{}\"", sha256(&file[..file.len().min(100_000)]));
        if headers.get("if-none-match").is_some_and(|known| *known == tag) {
            return Err(StatusCode::NOT_MODIFIED);
        }
        Ok(([("etag", tag)], file))
    })
}

impl Repository {
    pub fn start() -> Self {
        let (files, answers) = (Files::default(), Arc::<Mutex<Vec<u16>>>::default());
        let noted = answers.clone();
        let note = move |response: Response| {
            noted.lock().push(response.status().as_u16());
            std::future::ready(response)
        };
        let server = Server::start(serving(&files).layer(map_response(note)), Some(&IDENTITY));
        Self { server, files, answers, releases: Mutex::default() }
    }

    pub fn address(&self) -> String {
        format!("https://{}", self.server.address)
    }

    pub fn add(&self, chart: &str, version: &str, archive: Vec<u8>) {
        let (file, mut releases) = (format!("{chart}-{version}.tgz"), self.releases.lock());
        releases
            .entry(chart.into())
            .or_default()
            .insert(0, json!({"name": chart, "version": version, "digest": sha256(&archive), "urls": [file]}));
        let index = serde_saphyr::to_string(&json!({"apiVersion": "v1", "entries": *releases})).unwrap();
        self.files.lock().extend([(file, archive.into()), ("index.yaml".into(), index.into())]);
    }

    /// Publishes a version of chart `widgets`, also as `VERSION.tgz` in the lab's folder, and returns a spec for it.
    pub fn publish(&self, lab: &Lab, version: &str, files: &[(&str, &str)]) -> Value {
        let archive = archive(lab, version, files);
        lab.write(&format!("{version}.tgz"), &archive);
        self.add("widgets", version, archive);
        json!({"sources": [{"helm": {"repository": self.address(), "chart": "widgets", "version": version}}]})
    }

    pub fn publish_objects(&self, lab: &Lab, version: &str, objects: impl IntoIterator<Item = Value>) -> Value {
        self.publish(lab, version, &[("templates/all.yaml", &stream(objects))])
    }
}

pub fn archive(lab: &Lab, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let description = format!("apiVersion: v2\nname: widgets\nversion: {version}\n");
    let all = [("Chart.yaml", description.as_str())].into_iter().chain(files.iter().copied());
    // `$$` stands for a dollar sign.
    let fill = |text: &str| text.split("$$").map(|part| lab.fill(part)).collect::<Vec<_>>().join("$");
    let named: BTreeMap<String, String> = all.map(|(name, text)| (format!("widgets/{name}"), fill(text))).collect();
    gzip(&tar(&Vec::from_iter(named.iter().map(|(name, text)| (name.as_str(), text.as_bytes())))))
}

/// `spec` with more fields in its `helm` source.
pub fn helm_with(spec: &Value, fields: Value) -> Value {
    let mut spec = spec.clone();
    for (key, value) in fields.as_object().unwrap() {
        spec["sources"][0]["helm"][key] = value.clone();
    }
    spec
}

pub fn valued(spec: &Value, values: Value) -> Value {
    helm_with(spec, json!({"values": values}))
}

pub fn hook(object: Value, phases: &str, policy: Option<&str>) -> Value {
    with(object, json!({"metadata": {"annotations": {"helm.sh/hook": phases, "helm.sh/hook-delete-policy": policy}}}))
}

pub fn secret(name: &str, data: Value) -> Value {
    with(object("v1", "Secret", name), json!({"stringData": data}))
}

/// The real `helm`, as the cluster's admin, in the lab's folder and namespace.
pub fn helm(lab: &Lab, line: &str) -> Ran {
    run(
        lab.plane.command("helm").args(lab.fill(&format!("{line} --namespace $")).split(' ')).current_dir(&lab.folder),
        "",
    )
}

/// What `user` has created and deleted in the lab's namespace, as "VERB RESOURCE NAME". Of updates, it has a Deployment's.
pub fn changes(lab: &Lab, user: &str, mark: u64) -> Vec<String> {
    let described = lab.plane.audit(&lab.fill(user), mark).into_iter().filter_map(|entry| {
        let (target, code) = (&entry["objectRef"], entry["responseStatus"]["code"].as_i64()?);
        let (resource, name) = (text(&target["resource"]), text(&target["name"]));
        let verb = match (text(&entry["verb"]), code) {
            ("create" | "patch", 201) => "create",
            ("patch", 200) if resource == "deployments" => "update",
            ("delete", 200 | 202) => "delete",
            _ => return None,
        };
        let counts = target["namespace"] == lab.id && resource != "namespaces" && !name.starts_with("sh.helm.release");
        let name = if name.is_empty() || name.starts_with("generated-") { "generated" } else { name };
        (counts && !text(&entry["requestURI"]).contains("dryRun")).then(|| format!("{verb} {resource} {name}"))
    });
    described.collect()
}

/// Puts a `helm` on the controller's PATH, from its next start on, that counts its renders. The count starts anew at each call.
pub fn count_renders(lab: &mut Lab) -> impl Fn() -> usize + use<> {
    let (helm, runs) = (tool("helm").get_program().to_str().unwrap().to_owned(), lab.write("runs", ""));
    let counter = format!("#!/bin/sh\ncase \" $* \" in *' template '*) echo >>'{runs}';; esac\nexec '{helm}' \"$@\"\n");
    // Written by another process, since a file that this one has open for writing could not be run.
    run(Command::new("sh").args(["-c", "cat >helm && chmod +x helm"]).current_dir(&lab.folder), counter).ok();
    lab.variables.push(("PATH", lab.folder.path().to_str().unwrap().into()));
    move || {
        let count = std::fs::read(&runs).unwrap().len();
        std::fs::write(&runs, "").unwrap();
        count
    }
}
