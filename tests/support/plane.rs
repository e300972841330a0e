//! A real control plane, and requests to it.
//!
//! Objects are named as `KIND [NAMESPACE/]NAME`, where KIND is a short name below or `plural.group/version`.

use super::*;
use parking_lot::Mutex;
use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout},
    sync::Arc,
};

const KINDS: &[(&str, &str, &str)] = &[
    ("ns", "Namespace", "namespaces/v1"),
    ("cm", "ConfigMap", "configmaps/v1"),
    ("secret", "Secret", "secrets/v1"),
    ("sa", "ServiceAccount", "serviceaccounts/v1"),
    ("svc", "Service", "services/v1"),
    ("pvc", "PersistentVolumeClaim", "persistentvolumeclaims/v1"),
    ("pv", "PersistentVolume", "persistentvolumes/v1"),
    ("pod", "Pod", "pods/v1"),
    ("event", "Event", "events/v1"),
    ("deploy", "Deployment", "deployments.apps/v1"),
    ("rs", "ReplicaSet", "replicasets.apps/v1"),
    ("sts", "StatefulSet", "statefulsets.apps/v1"),
    ("job", "Job", "jobs.batch/v1"),
    ("hpa", "HorizontalPodAutoscaler", "horizontalpodautoscalers.autoscaling/v2"),
    ("lease", "Lease", "leases.coordination.k8s.io/v1"),
    ("role", "Role", "roles.rbac.authorization.k8s.io/v1"),
    ("rb", "RoleBinding", "rolebindings.rbac.authorization.k8s.io/v1"),
    ("cr", "ClusterRole", "clusterroles.rbac.authorization.k8s.io/v1"),
    ("crb", "ClusterRoleBinding", "clusterrolebindings.rbac.authorization.k8s.io/v1"),
    ("crd", "CustomResourceDefinition", "customresourcedefinitions.apiextensions.k8s.io/v1"),
    ("apiservice", "APIService", "apiservices.apiregistration.k8s.io/v1"),
    ("hook", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations.admissionregistration.k8s.io/v1"),
    ("policy", "ValidatingAdmissionPolicy", "validatingadmissionpolicies.admissionregistration.k8s.io/v1"),
    ("cinst", "ControllerInstallation", "controllerinstallations.windlass.dev/v1"),
    ("fleet", "FleetInstallation", "fleetinstallations.windlass.dev/v1"),
    ("member", "MemberCluster", "memberclusters.windlass.dev/v1"),
    ("catalog", "Catalog", "catalogs.windlass.dev/v1"),
];

pub struct Plane {
    pub folder: PathBuf,
    pub kubeconfig: Value,
    pub http: reqwest::Client,
    /// The script ends the control plane when its standard input closes, however this process ends.
    script: Mutex<(Child, BufReader<ChildStdout>)>,
}

impl Plane {
    /// For tests that break nothing that the whole cluster feels. One thread always gets the same.
    pub fn main() -> Arc<Self> {
        thread_local!(static PLANE: Arc<Plane> = Plane::share());
        PLANE.with(Arc::clone)
    }

    /// Each test leaves CRDs and objects that every later Windlass must list, so a plane serves only so many.
    fn share() -> Arc<Self> {
        const TESTS: usize = 50;
        static SEATS: Mutex<Vec<Arc<Plane>>> = Mutex::new(Vec::new());
        let mut seats = SEATS.lock();
        if seats.is_empty() {
            *seats = vec![Self::start(); TESTS];
        }
        seats.pop().unwrap()
    }

    /// For tests with dead webhooks or APIs, and with catalogs and members, which every Windlass process reacts to.
    pub fn noisy() -> Arc<Self> {
        static PLANE: LazyLock<Arc<Plane>> = LazyLock::new(Plane::start);
        PLANE.clone()
    }

    /// One that a test has to itself, with Windlass's CRDs.
    pub fn start() -> Arc<Self> {
        Self::start_with(&[])
    }

    /// The same, with these flags of `scripts/control-plane`.
    pub fn start_with(flags: &[&str]) -> Arc<Self> {
        let plane = Self::launch(flags);
        plane.kubectl(&["apply", "--server-side", "-k", project("crds").to_str().unwrap()], "").ok();
        for kind in ["cinst", "fleet", "member", "catalog"] {
            eventually(|| plane.request("GET", &path(kind), "", &Value::Null));
        }
        plane
    }

    pub fn bare() -> Arc<Self> {
        Self::launch(&[])
    }

    fn launch(flags: &[&str]) -> Arc<Self> {
        let folder = tempfile::Builder::new().prefix("windlass-test-").tempdir().unwrap().keep();
        let mut child = Command::new(project("scripts/control-plane"))
            .arg(&folder)
            .args(flags)
            // Trades memory for the time that the servers spend on collecting garbage.
            .env("GOGC", "300")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap());
        assert_eq!(answers.by_ref().lines().next().expect("the control plane did not start").unwrap(), "ready");
        let kubeconfig: Value = serde_json::from_slice(&std::fs::read(folder.join("kubeconfig")).unwrap()).unwrap();
        let authority = reqwest::Certificate::from_pem_bundle(&unbase64(
            &kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"],
        ));
        LazyLock::force(&RUNTIME);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only(authority.unwrap()).build().unwrap();
        Arc::new(Self { folder, kubeconfig, http, script: Mutex::new((child, answers)) })
    }

    /// Sends `stop` or `start` for the API server, or `save` or `restore` for etcd.
    pub fn control(&self, command: &str) {
        let (child, answers) = &mut *self.script.lock();
        writeln!(child.stdin.as_ref().unwrap(), "{command}").unwrap();
        assert_eq!(answers.lines().next().unwrap().unwrap(), "ok");
    }

    pub fn server(&self) -> &str {
        text(&self.kubeconfig["clusters"][0]["cluster"]["server"])
    }

    pub fn request(&self, method: &str, path: &str, format: &str, body: &Value) -> Result<Value, String> {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.server()));
        let request =
            request.bearer_auth(text(&self.kubeconfig["users"][0]["user"]["token"])).header("content-type", format);
        let request = if body.is_null() { request } else { request.body(body.to_string()) };
        RUNTIME.block_on(async {
            loop {
                let response = request.try_clone().unwrap().send().await.map_err(|error| error.to_string())?;
                let (status, body) = (response.status(), response.text().await.map_err(|error| error.to_string())?);
                match status.as_u16() {
                    200..300 => return Ok(serde_json::from_str(&body).unwrap_or(body.into())),
                    429 => tokio::time::sleep(Duration::from_millis(50)).await,
                    code => return Err(format!("{code} {method} {path}: {body}")),
                }
            }
        })
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = tool(name);
        command
            .env("KUBECONFIG", self.folder.join("kubeconfig"))
            .env("HOME", &self.folder)
            .env_remove("XDG_CACHE_HOME");
        command
    }

    pub fn kubectl(&self, args: &[&str], input: &str) -> Ran {
        run(self.command("kubectl").args(args), input)
    }

    /// The audit log's entries for one user, from byte `from` on. A watch has one when it starts, and none when it is renewed.
    pub fn audit(&self, user: &str, from: u64) -> Vec<Value> {
        self.full_audit(user, from).into_iter().filter(|entry| !is_renewal(entry)).collect()
    }

    /// The same with the renewals of watches.
    pub fn full_audit(&self, user: &str, from: u64) -> Vec<Value> {
        let mut log = std::fs::File::open(self.folder.join("audit.log")).unwrap();
        std::io::Seek::seek(&mut log, std::io::SeekFrom::Start(from)).unwrap();
        let lines = BufReader::new(log).lines().map(Result::unwrap).filter(|line| line.contains(user));
        let mut ids = std::collections::HashSet::new();
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        entries
            .filter(|entry| {
                entry["user"]["username"] == user && (entry["verb"] != "watch" || entry["stage"] == "ResponseStarted")
            })
            // Kubernetes 1.30 logs the start of a watch twice.
            .filter(|entry| ids.insert(entry["auditID"].to_string()))
            .collect()
    }

    pub fn audit_end(&self) -> u64 {
        std::fs::metadata(self.folder.join("audit.log")).unwrap().len()
    }

    /// The custom resources of a group, as etcd holds them.
    pub fn etcd(&self, group: &str) -> Vec<Value> {
        let url = std::fs::read_to_string(self.folder.join("etcd-url")).unwrap();
        let values = run(
            tool("etcdctl").args([
                "--endpoints",
                &url,
                "get",
                "--prefix",
                "--print-value-only",
                &format!("/registry/{group}/"),
            ]),
            "",
        );
        values.ok().lines().filter(|line| !line.is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let (child, _) = self.script.get_mut();
        drop(child.stdin.take());
        let _ = child.wait();
    }
}

use std::io::Read as _;

/// Windlass gives the first request of a watch a shorter term than the rest.
pub fn is_renewal(entry: &Value) -> bool {
    entry["verb"] == "watch" && text(&entry["requestURI"]).ends_with("&timeoutSeconds=30")
}

/// The path of a named object, or of a collection if the name is left out.
pub fn path(reference: &str) -> String {
    let (kind, place) = reference.split_once(' ').unwrap_or((reference, ""));
    let resource = KINDS.iter().find(|(short, ..)| *short == kind).map_or(kind, |(.., resource)| resource);
    let (resource, version) = resource.split_once('/').unwrap();
    let (plural, root) = resource
        .split_once('.')
        .map_or((resource, "/api".into()), |(plural, group)| (plural, format!("/apis/{group}")));
    let (scope, name) = place
        .split_once('/')
        .map_or((String::new(), place), |(namespace, name)| (format!("/namespaces/{namespace}"), name));
    format!("{root}/{version}{scope}/{plural}/{name}").trim_end_matches('/').to_owned()
}

pub fn reference(object: &Value) -> String {
    let kind = text(&object["kind"]);
    let known = KINDS.iter().find(|(_, known, _)| *known == kind).map(|(short, ..)| short.to_string());
    let resource = known.unwrap_or_else(|| format!("{}s.{}", kind.to_lowercase(), text(&object["apiVersion"])));
    let namespace =
        object["metadata"]["namespace"].as_str().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{resource} {namespace}{}", text(&object["metadata"]["name"]))
}

/// One test's view of a plane. In all that it is given, `$` stands for the test's own name.
#[derive(Clone)]
pub struct Api {
    pub plane: Arc<Plane>,
    pub id: String,
}

impl Api {
    pub fn fill(&self, text: &str) -> String {
        text.replace('$', &self.id)
    }

    pub fn filled(&self, value: &Value) -> Value {
        serde_json::from_str(&self.fill(&value.to_string())).unwrap()
    }

    pub fn send(
        &self,
        method: &str,
        reference: &str,
        suffix: &str,
        format: &str,
        body: &Value,
    ) -> Result<Value, String> {
        self.plane.request(
            method,
            &(path(&self.fill(reference)) + &self.fill(suffix)),
            &format!("application/{format}"),
            &self.filled(body),
        )
    }

    pub fn try_apply(&self, object: &Value) -> Result<Value, String> {
        self.send("PATCH", &reference(object), "?fieldManager=test&force=true", "apply-patch+yaml", object)
    }

    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.try_apply(&object).unwrap()
    }

    #[track_caller]
    pub fn merge_as(&self, manager: &str, reference: &str, patch: Value) -> Value {
        self.send("PATCH", reference, &format!("?fieldManager={manager}"), "merge-patch+json", &patch).unwrap()
    }

    #[track_caller]
    pub fn merge(&self, reference: &str, patch: Value) -> Value {
        self.merge_as("kubectl-patch", reference, patch)
    }

    /// `null` if it does not exist.
    #[track_caller]
    pub fn get(&self, reference: &str) -> Value {
        match self.send("GET", reference, "", "json", &Value::Null) {
            Err(error) if error.starts_with("404") => Value::Null,
            answer => answer.unwrap(),
        }
    }

    #[track_caller]
    pub fn exists(&self, reference: &str) -> bool {
        !self.get(reference).is_null()
    }

    #[track_caller]
    pub fn uid(&self, reference: &str) -> String {
        self.get(reference)["metadata"]["uid"].as_str().expect("no such object").into()
    }

    #[track_caller]
    pub fn version(&self, reference: &str) -> String {
        self.get(reference)["metadata"]["resourceVersion"].as_str().expect("no such object").into()
    }

    #[track_caller]
    pub fn list(&self, collection: &str, selector: &str) -> Vec<Value> {
        items(&self.send("GET", collection, &format!("?labelSelector={selector}"), "json", &Value::Null).unwrap()["items"]).to_vec()
    }

    /// Confirms the deletion of a CRD or a namespace to the guard.
    #[track_caller]
    pub fn delete(&self, reference: &str) {
        if reference.starts_with("crd ") || reference.starts_with("ns ") {
            self.merge(reference, json!({"metadata": {"annotations": {"windlass.dev/confirm-delete": "true"}}}));
        }
        self.send("DELETE", reference, "", "json", &json!({"propagationPolicy": "Background"})).unwrap();
    }

    #[track_caller]
    pub fn await_gone(&self, reference: &str) {
        eventually(|| {
            Some(self.get(reference))
                .filter(|object| !object.is_null())
                .map_or(Ok(()), |object| Err(format!("{reference} remains: {}", object["status"])))
        });
    }

    /// Waits until the field at `pointer` has this value. `null` is a missing field of an object that exists.
    #[track_caller]
    pub fn await_field(&self, reference: &str, pointer: &str, expected: Value) -> Value {
        let expected = self.filled(&expected);
        eventually(|| {
            let object = self.get(reference);
            let found = object.pointer(&self.fill(pointer)).cloned().unwrap_or_default();
            if !object.is_null() && found == expected {
                Ok(object)
            } else {
                Err(format!("{reference} has {found} at {pointer}, not {expected}"))
            }
        })
    }

    /// kubectl, with a discovery cache of the test's own.
    pub fn kubectl(&self, line: &str, input: &str) -> Ran {
        let line = self.fill(&format!("--cache-dir {}/cache-$ {line}", self.plane.folder.display()));
        self.plane.kubectl(&line.split(' ').collect::<Vec<_>>(), &self.fill(input))
    }

    /// Asks the authorizer about `namespace:name`, a ServiceAccount.
    pub fn allows(&self, account: &str, verb: &str, resource: &str) -> bool {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let spec = json!({"user": format!("system:serviceaccount:{account}"), "resourceAttributes": {"verb": verb, "group": group, "resource": plural}});
        self.send("POST", "subjectaccessreviews.authorization.k8s.io/v1", "", "json", &json!({"spec": spec})).unwrap()["status"]
            ["allowed"]
            == true
    }

    /// What still carries an installation's owner label.
    pub fn owned_by(&self, installation: &str) -> Vec<String> {
        let kinds = ["ns", "cm", "secret", "sa", "svc", "deploy", "job", "role", "rb", "cr", "crb", "crd", "hook"];
        let owned = |kind: &str| {
            self.list(kind, &format!("owner.windlass.dev/{installation}"))
                .into_iter()
                .map(|object| format!("{kind} {}", object["metadata"]["name"]))
                .collect::<Vec<_>>()
        };
        kinds.into_iter().flat_map(owned).collect()
    }

    pub fn image(&self, deployment: &str) -> String {
        text(&self.get(&format!("deploy {deployment}"))["spec"]["template"]["spec"]["containers"][0]["image"]).into()
    }

    #[track_caller]
    pub fn await_image(&self, deployment: &str, image: &str) {
        self.await_field(&format!("deploy {deployment}"), "/spec/template/spec/containers/0/image", image.into());
    }
}
