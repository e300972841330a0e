//! Argo CD's controller and repository server, a Git repository, and the Windlass that the manual's Applications deploy.

use crate::support::*;
use std::{
    fs::{self, File},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
};

/// Holds the folder of Argo CD's programs, and is only set inside the namespaces.
const INSIDE: &str = "WINDLASS_TEST_ARGOCD";

/// Runs the calling test again in namespaces of its own, since Argo CD's controller serves metrics on every address.
///
/// There it has no network but loopback, and every process ends with it.
pub fn isolated(test: impl FnOnce(&Rig), settings: Value) {
    if let Some(programs) = std::env::var_os(INSIDE) {
        return test(&Rig::start(programs.into(), settings));
    }
    let [_, programs] =
        ["cluster", "argocd"].map(|group| run(Command::new(project("scripts/tools")).arg(group), "").ok());
    let (folder, thread) = (tempfile::tempdir().unwrap(), std::thread::current());
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]).arg(std::env::current_exe().unwrap());
    unshare.args(["--exact", thread.name().unwrap()]).env(INSIDE, programs.trim()).env("TMPDIR", folder.path());
    assert_has(&run(&mut unshare, "").ok(), &["1 passed"]);
}

pub struct Rig {
    daemons: Vec<(Child, PathBuf)>,
    pub lab: Lab,
    repository: PathBuf,
}

impl Rig {
    /// `settings` go into `argocd-cm`, beside the project's health checks.
    fn start(programs: PathBuf, settings: Value) -> Self {
        let lab = Lab::stopped(Plane::bare(), "gitops");
        let mut rig = Self { daemons: Vec::new(), repository: lab.folder.path().join("git"), lab };
        fs::create_dir_all(rig.repository.join("windlass")).unwrap();
        let folders = ["deploy", "crds"].map(project);
        run(Command::new("cp").arg("-r").args(folders).arg(rig.repository.join("windlass")), "").ok();
        rig.git("init --initial-branch main");
        rig.configure(settings);

        let mut redis = Command::new(programs.join("redis-server"));
        rig.spawn("redis", redis.args(["--bind", "127.0.0.1", "--save", ""]));
        let mut kubeconfig = rig.lab.plane.kubeconfig.clone();
        kubeconfig["contexts"][0]["context"]["namespace"] = "argocd".into();
        let kubeconfig = rig.lab.write("argocd.kubeconfig", kubeconfig.to_string());
        let kustomize = PathBuf::from(tool("kustomize").get_program());
        let path = format!("{}:{}", kustomize.parent().unwrap().display(), std::env::var("PATH").unwrap());
        for (name, flags, awaited_port) in [
            ("argocd-repo-server", "--address 127.0.0.1 --metrics-address 127.0.0.1 --disable-tls", 6379),
            ("argocd-application-controller", "--repo-server 127.0.0.1:8081 --repo-server-plaintext", 8081),
        ] {
            until(&format!("{name} can start"), || TcpStream::connect(("127.0.0.1", awaited_port)).is_ok());
            let (mut argocd, home) = (Command::new(programs.join("argocd")), rig.lab.folder.path());
            argocd.args(flags.split(' ')).args(["--redis", "127.0.0.1:6379"]).env_clear();
            argocd.envs([("ARGOCD_BINARY_NAME", name), ("KUBECONFIG", &kubeconfig), ("PATH", &path)]);
            argocd.envs([("ARGOCD_GPG_ENABLED", "false"), ("ARGOCD_FAKE_IN_CLUSTER", "true")]);
            argocd.envs([("HOME", home), ("TMPDIR", home), ("ARGOCD_ASK_PASS_SOCK", &home.join("askpass"))]);
            argocd.env("ARGOCD_PLUGINSOCKFILEPATH", home.join("git"));
            rig.spawn(name, &mut argocd);
        }

        // Argo CD refuses a folder that Git lacks.
        rig.write("operators/README", "");
        rig.commit();
        let manual = fs::read_to_string(project("docs/gitops.md")).unwrap();
        let examples = manual.split("```yaml\n").skip(1).flat_map(|rest| documents(rest.split("```").next().unwrap()));
        for mut application in examples.filter(|example| example["kind"] == "Application") {
            application["spec"]["source"]["repoURL"] = format!("file://{}", rig.repository.display()).into();
            rig.lab.apply(application);
        }
        rig.await_windlass();
        let mut controller = windlass();
        controller.args(["run", "--listen", "127.0.0.1:0", "--uninstall-delay=0s", "--kubeconfig"]);
        rig.spawn("windlass", controller.arg(rig.lab.plane.folder.join("windlass.kubeconfig")));
        rig
    }

    /// Argo CD reads its resources without a schema, so these CRDs have none.
    fn configure(&self, settings: Value) {
        let lab = &self.lab;
        lab.apply(object("v1", "Namespace", "argocd"));
        for kind in ["Application", "AppProject"] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let crd = crd_of(kind, [json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema})]);
            lab.apply(serde_json::from_str(&crd.to_string().replace("$.test", "argoproj.io")).unwrap());
        }
        let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "argocd"}}});
        let key = json!({"stringData": {"server.secretkey": "test"}});
        lab.apply(with(with(object("v1", "Secret", "argocd/argocd-secret"), key), labelled.clone()));
        lab.write("git/argocd/settings.json", with(config_map("argocd-cm", settings), labelled).to_string());
        let kustomization =
            json!({"namespace": "argocd", "resources": ["settings.json"], "components": ["../windlass/deploy/argocd"]});
        lab.write("git/argocd/kustomization.yaml", kustomization.to_string());
        lab.kubectl(&format!("apply -k {}/argocd", self.repository.display()), "").ok();
        let anything = json!({
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        });
        let default = with(object("argoproj.io/v1alpha1", "AppProject", "argocd/default"), json!({"spec": anything}));
        eventually(|| lab.try_apply(&default));
    }

    fn spawn(&mut self, name: &str, command: &mut Command) {
        let path = self.lab.folder.path().join(format!("{name}.log"));
        let log = File::create(&path).unwrap();
        let child = command.current_dir(&self.lab.folder).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        self.daemons.push((child.unwrap(), path));
    }

    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")]);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(line.split(' '));
        run(git.current_dir(&self.repository), "").ok().trim().into()
    }

    /// Runs the command line in the repository.
    pub fn cli(&self, line: &str, input: &str) -> String {
        let mut command = self.lab.client_command();
        command.env_remove("WINDLASS_NAMESPACE").current_dir(&self.repository);
        run(command.args(self.lab.fill(line).split(' ')), self.lab.fill(input)).ok()
    }

    pub fn write(&self, file: &str, content: &str) {
        self.lab.write(&format!("git/{file}"), self.lab.fill(content));
    }

    /// Merges into the spec of the installation in a file.
    pub fn edit(&self, file: &str, spec: Value) {
        let edited = |object: Value| match text(&object["kind"]) {
            "ControllerInstallation" => with(object, json!({"spec": spec})),
            _ => object,
        };
        let objects = documents(&fs::read_to_string(self.repository.join(file)).unwrap());
        let texts = objects.into_iter().map(|object| serde_saphyr::to_string(&edited(object)).unwrap());
        self.write(file, &Vec::from_iter(texts).join("---\n"));
    }

    pub fn commit(&self) {
        self.git("add --all");
        self.git("commit --message change");
    }

    /// Has Argo CD look at the newest commit, as a push's webhook would, and waits until `fits` accepts the Application's status.
    #[track_caller]
    pub fn await_status(&self, application: &str, fits: impl Fn(&Value) -> bool) {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        let (reference, head) =
            (format!("applications.argoproj.io/v1alpha1 argocd/{application}"), self.git("rev-parse HEAD"));
        self.lab.merge(&reference, json!({"metadata": {"annotations": {REFRESH: "normal"}}}));
        eventually(|| {
            let object = self.lab.get(&reference);
            let is_fresh =
                object["metadata"]["annotations"][REFRESH].is_null() && object["status"]["sync"]["revision"] == head;
            let status = &object["status"];
            if is_fresh && fits(status) { Ok(()) } else { Err(format!("{application} at {head}: {status}")) }
        })
    }

    /// The simulated cluster never gives Windlass's disruption budget a status, so that Application has no health to check.
    #[track_caller]
    pub fn await_windlass(&self) {
        self.await_status("windlass", is_synced);
    }

    /// Waits until the operators are synced, and have this health.
    #[track_caller]
    pub fn settles(&self, health: &str) {
        self.await_status("operators", |status| is_synced(status) && status["health"]["status"] == health);
    }

    #[track_caller]
    pub fn push(&self, health: &str) {
        self.commit();
        self.settles(health);
    }
}

fn is_synced(status: &Value) -> bool {
    status["sync"]["status"] == "Synced" && status["operationState"]["phase"] == "Succeeded"
}

impl Drop for Rig {
    fn drop(&mut self) {
        for (child, log) in &mut self.daemons {
            let _ = child.kill();
            let _ = child.wait();
            if std::thread::panicking() {
                let all = fs::read_to_string(&log).unwrap_or_default();
                let lines = Vec::from_iter(all.lines());
                eprintln!("the end of {}:\n{}", log.display(), lines[lines.len().saturating_sub(8)..].join("\n"));
            }
        }
    }
}
