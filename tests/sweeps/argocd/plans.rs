//! A plan for an Application of a chart, and the move of that chart, beside Argo CD's own controller.

use super::rig::{Rig, isolated};
use crate::support::*;

const APPLICATION: &str = "applications.argoproj.io/v1alpha1 argocd/widgets";

fn sync(rig: &Rig, application: &Value) {
    rig.lab.apply(application.clone());
    let version = &application["spec"]["source"]["targetRevision"];
    eventually(|| {
        let status = rig.lab.get(APPLICATION)["status"].take();
        let operation = &status["operationState"];
        let is_done = operation["phase"] == "Succeeded" && operation["syncResult"]["revision"] == *version;
        (is_done && status["sync"]["status"] == "Synced").then_some(()).ok_or_else(|| status.to_string())
    });
}

#[test]
fn a_sync_does_what_the_plan_says_and_the_chart_moves_over_without_a_restart() {
    let test = |rig: &Rig| {
        let (lab, repository) = (&rig.lab, Repository::start());
        let plain = Server::start(serving(&repository.files), None);
        let seen =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: seen}, data: {values: {{ toJson .Values | quote }} } }";
        let colourless = crd_of("Widget", [version("v1", true, json!({"properties": {"size": {"type": "integer"}}}))]);
        for (version, crd, objects) in [
            ("1.0.0", crd("Widget"), vec![crd("Gadget"), deployment("app", "a:1"), blank("gone"), service("app", 80)]),
            ("2.0.0", colourless, vec![deployment("app", "a:2"), blank("new"), service("app", 80)]),
        ] {
            let (crds, objects) = (stream([crd]), stream(objects));
            repository.publish(
                lab,
                version,
                &[("crds/a.yaml", &crds), ("templates/a.yaml", &objects), ("templates/b.yaml", seen)],
            );
        }
        let application = |version: &str| {
            let parameters = json!([{"name": "list", "value": "a,b"}, {"name": "text", "value": version.replace('.', ""), "forceString": true}]);
            let helm = json!({"valuesObject": {"list": "inline", "kept": 1}, "parameters": parameters});
            let spec = json!({
                "project": "default",
                "source": {"repoURL": format!("http://{}", plain.address), "chart": "widgets", "targetRevision": version, "helm": helm},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": "$"},
                "syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "syncOptions": ["CreateNamespace=true"]},
            });
            let finalizer = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
            with(of_kind("Application", "argocd/widgets", spec), finalizer)
        };
        sync(rig, &application("1.0.0"));
        lab.apply(widget("one", json!({"size": 1, "colour": "red"})));
        let plan = |version: &str| lab.cli("plan -f - -o json", &application(version).to_string());
        assert_eq!(step_lines(&first_plan(&plan("1.0.0").ok())), [""; 0]);

        let planned = first_plan(&plan("2.0.0").fails("spec.colour: the field would be lost"));
        let expected = [
            "Update CustomResourceDefinition widgets.gitops.test",
            "Create ConfigMap new",
            "Update ConfigMap seen",
            "Update Deployment app",
            "Keep CustomResourceDefinition gadgets.gitops.test",
            "Delete ConfigMap gone",
        ];
        assert_eq!(step_lines(&planned), expected);
        let service = lab.version("svc $/app");
        sync(rig, &application("2.0.0"));
        lab.await_gone("cm $/gone");
        until("the field is lost", || lab.get(WIDGET)["spec"] == json!({"size": 1}));
        assert_eq!(planned["steps"][2]["changes"][0]["new"], lab.get("cm $/seen")["data"]["values"].to_string());
        assert!(lab.exists("crd gadgets.$.test") && lab.exists("cm $/new") && lab.version("svc $/app") == service);

        let pods = || (lab.uid("deploy $/app"), lab.get("deploy $/app")["spec"]["template"].take());
        let (before, script) = (pods(), rig.cli("import --all -d ../moved", ""));
        lab.shell(&script).ok();
        lab.await_gone(APPLICATION);
        lab.ready("widgets");
        assert_eq!(pods(), before);
    };
    isolated(test, json!({}));
}
