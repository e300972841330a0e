//! The text of each command, for an operator that is healthy, one that waits, and one that fails.

mod book;
mod terminal;

use crate::support::*;
use book::{
    Book,
    Case::{Failing, Healthy, Waiting},
};

/// `examples/chart` under another name, with its CRD among its templates. Version 2 renames a field.
fn publish(repository: &Repository, name: &str) {
    let kind = name[..1].to_uppercase() + &name[1..name.len() - 1];
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        let files =
            ["Chart.yaml", "values.yaml", "templates/check.yaml", "templates/controller.yaml", "crds/gizmos.yaml"];
        let files = files.map(|file| {
            let text = std::fs::read_to_string(project("examples/chart").join(file)).unwrap();
            let text = text.replace("gizmo", &kind.to_lowercase()).replace("Gizmo", &kind).replace("1.0.0", version);
            let text = if version == "2.0.0" { text.replace("size", "width") } else { text };
            (format!("{name}/{}", file.replace("crds/", "templates/")), text)
        });
        repository.add(name, version, gzip(&tar(&files.each_ref().map(|(path, text)| (&**path, text.as_bytes())))));
    }
}

struct Site {
    lab: Lab,
    repository: Repository,
}

impl Site {
    fn spec(&self, name: &str, version: &str, values: Value) -> Value {
        let helm =
            json!({"repository": self.repository.address(), "chart": name, "version": version, "values": values});
        json!({"namespace": name, "sources": [{"helm": helm}]})
    }

    /// Writes `operators/NAME.yaml`.
    fn write(&self, name: &str, spec: Value) -> Value {
        let manifest = self.lab.filled(&self.lab.manifest(name, spec));
        self.lab.write(&format!("operators/{name}.yaml"), manifest.to_string());
        manifest
    }

    fn apply(&self, name: &str, spec: Value, state: &str) {
        let line = "apply --server-side --field-manager kustomize-controller -f -";
        self.lab.kubectl(line, &self.write(name, spec).to_string()).ok();
        self.lab.reaches(name, state, &[]);
    }

    fn add_object(&self, kind: &str) {
        let object = with(object("example.windlass.dev/v1", kind, "default/a"), json!({"spec": {"size": 3}}));
        self.lab.kubectl("create -f -", &object.to_string()).ok();
    }
}

#[test]
fn each_command_prints_what_its_snapshot_has() {
    let site = &Site { lab: Lab::on(Plane::start(), "demo"), repository: Repository::start() };
    ["widgets", "sprockets", "gizmos", "levers"].iter().for_each(|name| publish(&site.repository, name));
    let mut book = Book::new(&site.lab);
    files(site, &mut book);
    under_helm(site, &mut book);
    upgrades(site, &mut book);
    incidents(site, &mut book);
    data(site, &mut book);
    leaving(site, &mut book);
    fleets(site, &mut book);
    catalogs(site, &mut book);
    book.check();
}

fn files(Site { lab, .. }: &Site, book: &mut Book) {
    let test = hook(job("smoke", "example.com/smoke:1"), "test", None);
    lab.write("release.yaml", stream([deployment("app", "example.com/app:1")]));
    lab.write("rendered.yaml", stream([config_map("settings", json!({"a": "b"})), test.clone()]));
    lab.write("broken.yaml", "kind: [");
    let installation = |objects: Vec<Value>| lab.filled(&lab.manifest("app", inline(objects))).to_string();
    lab.write("app.yaml", installation(vec![config_map("settings", json!({"a": "b"}))]));
    lab.write("tested.yaml", installation(vec![config_map("settings", json!({"a": "b"})), test]));
    for (case, line) in [
        (Healthy, "import app -f release.yaml -n app"),
        (Waiting, "import app -f rendered.yaml -n app"),
        (Failing, "import app -f broken.yaml -n app"),
        (Healthy, "render -f app.yaml"),
        (Waiting, "render -f tested.yaml"),
        (Failing, "render -f release.yaml"),
        (Healthy, "images -f release.yaml"),
        (Waiting, "images -f release.yaml --pairs"),
        (Failing, "images -f broken.yaml"),
        (Healthy, "prune"),
    ] {
        book.run(case, line);
    }
    let [old, new] = ["a:1", "a:2"].map(|image| {
        let imported = documents(&lab.cli("import app -f - -n app", &deployment("app", image).to_string()).ok());
        lab.apply(imported[0].clone());
        imported[1]["spec"].clone()
    });
    lab.declare("app", with(old, json!({"suspend": true})));
    book.run(Waiting, "prune");
    lab.declare("app", with(new, json!({"suspend": true})));
    book.run(Failing, "prune");
    book.run(Healthy, "prune --yes");
    lab.uninstall("app");
}

fn under_helm(site @ Site { lab, repository }: &Site, book: &mut Book) {
    let (address, authority) = (repository.address(), lab.folder.path().join("authority.pem"));
    book.run(Healthy, "survey");
    let install =
        format!("install gizmos gizmos --version 1.0.0 --repo {address} -n gizmos --create-namespace --ca-file");
    run(lab.plane.command("helm").args(install.split(' ')).arg(authority), "").ok();
    lab.kubectl("wait --for condition=Established crd --all", "").ok();
    book.run(Waiting, &format!("survey --repository {address}"));
    site.add_object("Gizmo");
    book.run(Failing, &format!("survey --repository {address}"));
    let plan = format!("plan --from-helm gizmos/gizmos --repository {address} --version");
    book.run(Healthy, &format!("{plan} 1.1.0 --set image=example.com/gizmo-controller:edge"));
    book.run(Failing, &format!("{plan} 2.0.0"));
    site.apply("gizmos", with(site.spec("gizmos", "1.0.0", json!({})), json!({"adopt": true})), "Ready Installed");
    lab.kubectl("-n gizmos delete secret -l owner=helm", "").ok();
}

fn upgrades(site @ Site { lab, .. }: &Site, book: &mut Book) {
    let checking = |argument: &str| json!({"check": {"args": [argument]}});
    for name in ["widgets", "sprockets", "levers"] {
        site.apply(name, site.spec(name, "1.0.0", checking("--quick")), "Ready Installed");
    }
    book.run(Healthy, "status");
    let next = [
        ("gizmos", with(site.spec("gizmos", "2.0.0", json!({})), json!({"adopt": true})), "Failed UnsafeCRDChange"),
        ("widgets", site.spec("widgets", "1.1.0", checking("--full")), "Ready Installed"),
        (
            "sprockets",
            with(site.spec("sprockets", "1.1.0", checking("--quick")), json!({"approval": "Manual"})),
            "AwaitingApproval ApprovalRequired",
        ),
    ];
    next.iter().for_each(|(name, spec, _)| drop(site.write(name, spec.clone())));
    book.run(Healthy, "plan -f operators/widgets.yaml");
    book.run(Waiting, "plan -f operators/sprockets.yaml");
    book.run(Failing, "plan -f operators");
    book.run(Failing, "plan -f operators -o markdown");
    std::fs::remove_file(lab.folder.path().join("operators/levers.yaml")).unwrap();
    book.run(Failing, "plan -f operators --prune lab=demo");
    next.into_iter().for_each(|(name, spec, state)| site.apply(name, spec, state));
    site.apply("levers", site.spec("levers", "1.1.0", json!({"check": {"image": "broken"}})), "Failed HookFailed");
    lab.reaches("levers", "Failed HookFailed", &["runs on"]);
    book.run(Failing, "status");
    for (case, name) in [(Healthy, "widgets"), (Waiting, "sprockets"), (Failing, "levers"), (Failing, "gizmos")] {
        book.run(case, &format!("status {name}"));
        book.run(case, &format!("history {name}"));
        book.run(case, &format!("owner deployment/{name}"));
    }
    let first = lab.ready("widgets")["history"][1]["revision"].clone();
    book.run(Healthy, &format!("history widgets --diff {}", short(&first)));
    book.run(Failing, "owner service/kubernetes");
}

fn incidents(Site { lab, .. }: &Site, book: &mut Book) {
    book.run(Healthy, "rollback widgets --dry-run");
    book.run(Healthy, "rollback widgets");
    lab.ready("widgets");
    book.run(Waiting, "history widgets");
    book.run(Waiting, "status widgets");
    book.run(Waiting, "rollback widgets");
    book.run(Failing, "rollback levers --dry-run");
    book.run(Healthy, "unpin widgets");
    book.run(Waiting, "unpin sprockets");
    book.run(Failing, "unpin widget");
    lab.ready("widgets");
    book.run(Healthy, "approve widgets");
    book.run(Failing, "approve gizmos");
    for (case, name) in [(Healthy, "widgets"), (Waiting, "sprockets"), (Failing, "gizmos")] {
        book.run(case, &format!("retry {name}"));
        book.run(case, &format!("suspend {name}"));
        if case == Failing {
            book.run(case, &format!("retry {name}"));
        }
        book.run(case, &format!("resume {name}"));
    }
    lab.reaches("sprockets", "AwaitingApproval ApprovalRequired", &[]);
    book.run(Waiting, "eject sprockets --yes");
    book.run(Waiting, "approve sprockets");
    for name in ["sprockets", "widgets"] {
        lab.ready(name);
    }
}

fn data(site @ Site { lab, .. }: &Site, book: &mut Book) {
    site.add_object("Widget");
    book.run(Waiting, "snapshots");
    book.run(Healthy, "snapshot widgets");
    book.run(Waiting, "snapshot gizmos --file gizmos.tar.gz");
    book.run(Failing, "snapshot gizmos --file gizmos.tar.gz");
    book.run(Healthy, "snapshots");
    book.run(Failing, "snapshots --kubeconfig missing");
    lab.kubectl("-n default delete widget a", "").ok();
    book.run(Waiting, "restore widgets");
    book.run(Healthy, "restore widgets --yes");
    book.run(Failing, "restore gizmos");
}

fn leaving(Site { lab, .. }: &Site, book: &mut Book) {
    book.run(Waiting, "uninstall widgets --dry-run");
    book.run(Failing, "uninstall sprockets");
    book.run(Healthy, "uninstall sprockets --yes");
    book.run(Healthy, "undelete widgets");
    lab.delete("cinst widgets");
    lab.reaches("widgets", "Terminating CustomResourcesRemain", &[]);
    book.run(Waiting, "undelete widgets");
    book.run(Failing, "undelete sprockets");
    lab.ready("widgets");
    book.run(Failing, "eject levers --yes");
    book.run(Healthy, "eject widgets --yes");
    for name in ["levers", "gizmos"] {
        lab.cli(&format!("uninstall {name} --policy Orphan --yes"), "").ok();
    }
}

fn fleets(site @ Site { lab, .. }: &Site, book: &mut Book) {
    let member = Plane::bare();
    lab.write("edge.yaml", member.kubeconfig.to_string());
    book.run(Healthy, "join edge --member-kubeconfig edge.yaml --label lab=demo");
    book.run(Waiting, "join edge --member-kubeconfig edge.yaml --label tier=edge");
    book.run(Failing, "join edge --member-kubeconfig broken.yaml");
    let fleet = |version: &str, values: Value| {
        let waves = json!([{"name": "canary", "selector": {}, "approval": "Manual"}]);
        let spec = json!({"template": site.spec("gizmos", version, values), "placement": {"clusters": ["edge"]}, "rollout": {"waves": waves}});
        lab.write("fleet.yaml", lab.filled(&lab.resource("FleetInstallation", "gizmos", spec)).to_string())
    };
    let apply = |path: String| {
        lab.kubectl(&format!("apply -f {path}"), "").ok();
        lab.reaches("fleet gizmos", "AwaitingApproval ApprovalRequired", &[]);
    };
    apply(fleet("1.0.0", json!({})));
    book.run(Waiting, "approve gizmos");
    lab.reaches("fleet gizmos", "Ready Installed", &[]);
    for line in ["status", "status gizmos", "status --grid", "status --cluster edge"] {
        book.run(Healthy, line);
    }
    let next = fleet("1.1.0", json!({"check": {"image": "broken"}}));
    book.run(Waiting, "plan -f fleet.yaml");
    apply(next);
    book.run(Waiting, "status gizmos");
    lab.cli("approve gizmos", "").ok();
    lab.reaches("fleet gizmos", "Failed RolloutHalted", &["runs on"]);
    for line in ["status gizmos", "history gizmos", "rollback gizmos --dry-run", "unjoin edge"] {
        book.run(Failing, line);
    }
    lab.cli("uninstall gizmos --policy Orphan --yes", "").ok();
    book.run(Healthy, "unjoin edge");
    lab.cli(&format!("join edge --member-kubeconfig {}/kubeconfig --label lab=$", member.folder.display()), "").ok();
    book.run(Waiting, "unjoin edge --keep-account");
}

fn catalogs(Site { lab, .. }: &Site, book: &mut Book) {
    let catalog = |name: &str| lab.resource("Catalog", name, json!({"source": {"configMap": {"name": name}}}));
    book.run(Waiting, "search");
    lab.apply(config_map("$-sys/community", json!({"catalog.yaml": catalog_of("widgets", "example.com/widgets:1")})));
    lab.apply(catalog("community"));
    book.run(Healthy, "search");
    lab.apply(catalog("missing"));
    book.run(Failing, "search widget");
}
