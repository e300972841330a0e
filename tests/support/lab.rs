//! One test's own Windlass: a shard with its own namespace, account and Lease on a shared plane.

use super::*;
use std::{collections::BTreeMap, ops::Deref, process::Child, sync::Arc};

/// The account of a lab's Windlass.
pub const WINDLASS: &str = "system:serviceaccount:$-sys:windlass";

pub struct Lab {
    api: Api,
    pub folder: tempfile::TempDir,
    /// The binary of the controller and of the command line.
    pub program: PathBuf,
    /// Added to `windlass run`.
    pub flags: Vec<String>,
    /// Added to its environment.
    pub variables: Vec<(&'static str, String)>,
    pub process: Option<Process>,
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub struct Process {
    pub child: Child,
    log: PathBuf,
}

impl Process {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, message: &str) -> Value {
        eventually(|| {
            self.log()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|line| line["message"] == message)
                .ok_or_else(|| self.log())
        })
    }

    pub fn fetch(&self, path: &str) -> String {
        let url = format!("http://{}{path}", text(&self.await_log("listening")["address"]));
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        RUNTIME.block_on(async { client.get(url).send().await?.text().await }).unwrap()
    }

    /// The sum of the series that start with `name`.
    pub fn metric(&self, name: &str) -> f64 {
        self.fetch("/metrics")
            .lines()
            .filter(|line| line.starts_with(name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]), "").ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("the end of Windlass's log:\n{}", lines[lines.len().saturating_sub(12)..].join("\n"));
        }
    }
}

impl Lab {
    pub fn new(id: &str) -> Self {
        Self::on(Plane::main(), id)
    }

    pub fn on(plane: Arc<Plane>, id: &str) -> Self {
        let mut lab = Self::stopped(plane, id);
        lab.start();
        lab
    }

    pub fn stopped(plane: Arc<Plane>, id: &str) -> Self {
        let lab = Self {
            api: Api { plane, id: id.into() },
            folder: tempfile::tempdir().unwrap(),
            program: PROGRAM.into(),
            flags: Vec::new(),
            variables: Vec::new(),
            process: None,
        };
        assert!(!lab.exists("ns $-sys"), "another test on this plane is named {id}");
        lab.apply(object("v1", "Namespace", "$-sys"));
        lab.apply(object("v1", "ServiceAccount", "$-sys/windlass"));
        lab.apply(binding("$-windlass", "ClusterRole", "cluster-admin", "$-sys/windlass"));
        let token = lab
            .send("POST", "sa $-sys/windlass", "/token", "json", &json!({"spec": {"expirationSeconds": 36000}}))
            .unwrap();
        let mut kubeconfig = lab.plane.kubeconfig.clone();
        kubeconfig["users"][0]["user"]["token"] = token["status"]["token"].clone();
        lab.write("kubeconfig", kubeconfig.to_string());
        // The only authority that this Windlass trusts.
        lab.write("authority.pem", &IDENTITY.0);
        lab
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    /// Starts a process, without waiting for it to lead.
    pub fn spawn(&self, kubeconfig: &str, flags: &[&str]) -> Process {
        let (log, path) = tempfile::NamedTempFile::new_in(&self.folder).unwrap().keep().unwrap();
        let mut command = windlass_at(&self.program);
        command.args(self.fill("run --namespace $-sys --listen 127.0.0.1:0 --log-format json").split(' '));
        if !flags.contains(&"--selector") {
            command.args(["--selector", &self.fill("lab=$")]);
        }
        // An earlier release lacks the flag.
        if self.program == Path::new(PROGRAM) && !self.flags.iter().any(|flag| flag.starts_with("--uninstall-delay")) {
            command.arg("--uninstall-delay=0s");
        }
        command.arg("--kubeconfig").arg(self.folder.path().join(kubeconfig)).args(flags).args(&self.flags);
        command
            .env("SSL_CERT_FILE", self.folder.path().join("authority.pem"))
            .env_remove("SSL_CERT_DIR")
            .env("TMPDIR", self.folder.path())
            .env("NO_PROXY", "*")
            .envs(self.variables.clone());
        Process { child: command.stderr(log).spawn().unwrap(), log: path }
    }

    /// Kills the process, if one runs, and starts another.
    pub fn start(&mut self) {
        self.process = None;
        self.process.insert(self.spawn("kubeconfig", &["--no-leader-election"])).await_log("started");
    }

    pub fn running(&self) -> &Process {
        self.process.as_ref().unwrap()
    }

    /// The most memory that the controller has held.
    pub fn peak_kib(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.running().child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn metric(&self, name: &str) -> f64 {
        self.running().metric(&self.fill(name))
    }

    /// The command line, as the cluster's admin.
    pub fn client_command(&self) -> Command {
        let mut command = windlass_at(&self.program);
        command
            .env("KUBECONFIG", self.plane.folder.join("kubeconfig"))
            .env("WINDLASS_NAMESPACE", self.fill("$-sys"))
            .env("SSL_CERT_FILE", self.folder.path().join("authority.pem"))
            .env("NO_PROXY", "*");
        command
    }

    /// The command line, as an account that has these rules in the whole cluster.
    pub fn cli_with(&self, rules: Value, line: &str, input: &str) -> Ran {
        let name = account_with(&rules);
        let account = format!("$-sys/{name}");
        self.apply(object("v1", "ServiceAccount", &account));
        self.apply(role(&name, rules.clone()));
        self.apply(binding(&name, "ClusterRole", &name, &account));
        let [group, plural, verb] =
            ["apiGroups", "resources", "verbs"].map(|key| text(&rules[0][key][0]).replace('*', "any"));
        until("the role holds", || self.allows(&account.replace('/', ":"), &verb, &format!("{plural}.{group}")));
        let token = self.send("POST", &format!("sa {account}"), "/token", "json", &json!({"spec": {}})).unwrap();
        let mut kubeconfig = self.plane.kubeconfig.clone();
        kubeconfig["users"][0]["user"]["token"] = token["status"]["token"].clone();
        let mut command = self.client_command();
        command.env("KUBECONFIG", self.write("limited.kubeconfig", kubeconfig.to_string()));
        run(command.args(self.fill(line).split(' ')), self.fill(input))
    }

    /// The command line, with the rights to get and list everything.
    pub fn cli_as_reader(&self, line: &str, input: &str) -> Ran {
        self.cli_with(reading(), line, input)
    }

    /// That account, as the audit log names it.
    pub fn reader(&self) -> String {
        self.fill(&format!("system:serviceaccount:$-sys:{}", account_with(&reading())))
    }

    /// Runs a script as the cluster's admin, with `windlass` and the pinned programs at hand.
    pub fn shell(&self, script: &str) -> Ran {
        let (mut shell, own) = (Command::new("/bin/sh"), self.client_command());
        let folders = [self.program.as_path(), Path::new(tool("kubectl").get_program())]
            .map(|program| program.parent().unwrap().to_owned());
        shell.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run(shell.env("PATH", std::env::join_paths(folders).unwrap()).env("HOME", self.folder.path()), script)
    }

    pub fn cli(&self, line: &str, input: &str) -> Ran {
        run(self.client_command().args(self.fill(line).split(' ')), self.fill(input))
    }

    /// One of Windlass's resources, in this test's shard.
    pub fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": "windlass.dev/v1", "kind": kind, "metadata": {"name": name, "labels": {"lab": "$"}}, "spec": spec})
    }

    /// An installation in namespace `$`, and in set `$` if it has controllers, unless `spec` says otherwise.
    pub fn manifest(&self, name: &str, spec: Value) -> Value {
        let defaults = json!({"namespace": "$", "rbac": spec.get("controllers").map(|_| json!({"set": "$"}))});
        let mut full = with(json!({}), defaults);
        for (key, value) in spec.as_object().unwrap() {
            full[key] = if key == "rbac" { with(full[key].clone(), value.clone()) } else { value.clone() };
        }
        self.resource("ControllerInstallation", name, full)
    }

    #[track_caller]
    pub fn declare(&self, name: &str, spec: Value) {
        self.apply(self.manifest(name, spec));
    }

    /// Declares an installation, and returns its status once it is Ready.
    #[track_caller]
    pub fn install(&self, name: &str, spec: Value) -> Value {
        self.declare(name, spec);
        self.ready(name)
    }

    #[track_caller]
    pub fn edit(&self, name: &str, spec: Value) {
        self.merge_as("test-edit", &format!("cinst {name}"), json!({"spec": spec}));
    }

    #[track_caller]
    pub fn ready(&self, name: &str) -> Value {
        self.reaches(name, "Ready Installed", &[])
    }

    /// Waits for "PHASE REASON" at the present generation, with a message that has all of `parts`. Returns the status.
    ///
    /// Whatever state a test waits for must name the next step, unless it mends itself.
    #[track_caller]
    pub fn reaches(&self, name: &str, state: &str, parts: &[&str]) -> Value {
        let reference = if name.contains(' ') { name.to_owned() } else { format!("cinst {name}") };
        eventually(|| {
            let object = self.get(&reference);
            let (status, ready) = (&object["status"], &object["status"]["conditions"][0]);
            let (found, message) =
                (format!("{} {}", text(&status["phase"]), text(&ready["reason"])), text(&ready["message"]));
            let fits = found.trim() == state && parts.iter().all(|part| message.contains(&self.fill(part)));
            let current = status["observedGeneration"] == object["metadata"]["generation"];
            let is_stuck = match text(&status["phase"]) {
                "" | "Ready" | "Installing" | "Upgrading" => false,
                phase => object["kind"] == "ControllerInstallation" || ["Failed", "Degraded"].contains(&phase),
            };
            // Without a process of its own, the status may be that of an earlier release.
            if fits && current && is_stuck && self.process.is_some() && !message.contains(". Next: ") {
                Err(format!("{reference} is {found} with no next step: {message}"))
            } else if fits && current {
                Ok(status.clone())
            } else {
                Err(format!("{reference} is {found}, not {state} {parts:?}: {message}"))
            }
        })
    }

    #[track_caller]
    pub fn uninstall(&self, name: &str) {
        self.delete(&format!("cinst {name}"));
        self.await_gone(&format!("cinst {name}"));
    }

    /// Asserts that nothing of an installation is left: no labelled object, no inventory and no revision.
    #[track_caller]
    pub fn assert_clean(&self, name: &str) {
        assert_eq!(self.owned_by(name), [""; 0]);
        assert_eq!(self.list("secret $-sys/", &format!("windlass.dev/installation={name}")), [Value::Null; 0]);
    }

    /// Waits until none of the scratch CRDs that this test's Windlass made is left.
    #[track_caller]
    pub fn await_no_scratch(&self) {
        let made = self.plane.audit(&self.fill(WINDLASS), 0);
        let names = made
            .iter()
            .map(|entry| text(&entry["objectRef"]["name"]))
            .filter(|name| name.ends_with(".scratch.windlass.dev"));
        let names = std::collections::BTreeSet::from_iter(names);
        assert!(!names.is_empty(), "no data was checked");
        names.iter().for_each(|name| self.await_gone(&format!("crd {name}")));
    }

    #[track_caller]
    pub fn await_event(&self, name: &str, reason: &str, part: &str) {
        let query = format!("?fieldSelector=involvedObject.name={name},reason={reason}");
        eventually(|| {
            let events = self.send("GET", "event default/", &query, "json", &Value::Null)?;
            items(&events["items"])
                .iter()
                .any(|event| text(&event["message"]).contains(&self.fill(part)))
                .then_some(())
                .ok_or(format!("no {reason} with {part:?}: {events}"))
        });
    }

    /// Windlass's requests since `mark`, but for the Lease's, each as "VERB RESOURCE". A dry run's verb is `try`.
    pub fn requests(&self, mark: u64) -> Vec<String> {
        self.requests_on(&self.plane, WINDLASS, mark)
    }

    pub fn requests_on(&self, plane: &Plane, user: &str, mark: u64) -> Vec<String> {
        let entries =
            plane.audit(&self.fill(user), mark).into_iter().filter(|entry| entry["objectRef"]["resource"] != "leases");
        let described = entries.map(|entry| {
            let verb = if text(&entry["requestURI"]).contains("dryRun") { "try" } else { text(&entry["verb"]) };
            format!("{verb} {}", entry["objectRef"]["resource"].as_str().unwrap_or("discovery"))
        });
        described.collect()
    }

    /// Waits until Windlass has finished looking at every change that it has seen to an installation's objects.
    ///
    /// It deletes `canary`, an object of the last stage, and waits for that repair to be reported, twice over.
    #[track_caller]
    pub fn await_passes(&self, canary: &str) {
        for _ in 0..2 {
            let repairs = self.metric("windlass_drift_repairs_total");
            self.delete(canary);
            until("the canary is back", || {
                self.exists(canary) && self.metric("windlass_drift_repairs_total") > repairs
            });
        }
    }
}

fn reading() -> Value {
    json!([rule("*", &["*"], &["get", "list"])])
}

fn account_with(rules: &Value) -> String {
    format!("$-{}", &sha256(rules.to_string().as_bytes())[..8])
}

pub fn tally<'a>(requests: impl IntoIterator<Item = &'a str>) -> Value {
    let mut counts = BTreeMap::new();
    requests.into_iter().for_each(|request| *counts.entry(request).or_insert(0) += 1);
    json!(counts)
}

pub fn writes(requests: &[String]) -> Vec<&str> {
    requests
        .iter()
        .map(String::as_str)
        .filter(|request| !["get ", "list ", "watch ", "try "].iter().any(|verb| request.starts_with(verb)))
        .collect()
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.process = None;
        // Every later Windlass on this plane would try to load them.
        let _ = self.send("DELETE", "catalog", "?labelSelector=lab=$", "json", &Value::Null);
    }
}

/// Waits until `fits` accepts "PHASE REASON" and the message at the present generation. Returns the status.
///
/// It is for a spec that must not go through, so it fails as soon as the installation is Ready.
#[track_caller]
pub fn await_refusal(lab: &Lab, name: &str, fits: impl Fn(&str, &str) -> bool) -> Value {
    let status = eventually(|| {
        let object = lab.get(&format!("cinst {name}"));
        let (status, ready) = (&object["status"], &object["status"]["conditions"][0]);
        let (state, message) =
            (format!("{} {}", text(&status["phase"]), text(&ready["reason"])), text(&ready["message"]));
        let current = status["observedGeneration"] == object["metadata"]["generation"];
        if current && (status["phase"] == "Ready" || fits(&state, message)) {
            Ok(status.clone())
        } else {
            Err(format!("{name} is {state}: {message}"))
        }
    });
    assert!(status["phase"] != "Ready", "{} was not refused", lab.fill(name));
    status
}

/// As `await_refusal`, for "PHASE" or "PHASE REASON" and a message that has all of `parts`.
#[track_caller]
pub fn refused(lab: &Lab, name: &str, state: &str, parts: &[&str]) -> Value {
    await_refusal(lab, name, |found, message| {
        found.starts_with(state) && parts.iter().all(|part| message.contains(&lab.fill(part)))
    })
}

/// Time is counted in renewals of the Lease.
pub fn await_renewals(lab: &Lab, count: usize) {
    let renewed = || lab.list("lease $-sys/", "")[0]["spec"]["renewTime"].clone();
    for _ in 0..count {
        let before = renewed();
        until("the Lease is renewed", || renewed() != before);
    }
}
