//! The rules of Helm 4's install and upgrade, which Flux runs with settings of its own.

use super::tool::{Method, Start, Tool, Treatment, Wanted, Write};
use crate::{
    api::Reason,
    chart::{Sight, record::HelmRecord},
    cluster::Client,
    installer::{
        Installer, Release,
        release::{Action, CrdPolicy, HelmSettings},
    },
    manifest::{Class, Declared, HelmMarks, Hook, HookPhase, Json, ObjectId, marks::data, rendered::hook},
    notes::Notes,
    problem::{Problem, Result, some_of},
    source::Fetcher,
    unchecked::Question,
};
use serde_json::Value;

pub struct Helm {
    start: Start,
    action: Action,
    marks: HelmMarks,
    is_flux: bool,
    is_server_side: bool,
    /// The running release is uninstalled first.
    reinstalls: bool,
    /// The record could not be read.
    is_blind: bool,
}

impl Helm {
    pub async fn read(
        release: &Release,
        settings: &HelmSettings,
        client: &Client,
        fetcher: &Fetcher,
        notes: &Notes,
    ) -> Result<Self> {
        let place = settings.former_place.as_ref().unwrap_or(&settings.place);
        let (records, is_blind) = match HelmRecord::before_upgrade(client, place).await {
            Err(problem) if notes.unchecked.excuses_problem(&problem, Question::Record, &place.name) => (None, true),
            records => (records?, false),
        };
        let (last, running) =
            records.as_ref().map(|(last, deployed)| (last, deployed.as_ref().unwrap_or(last))).unzip();
        let reinstalls = match running {
            Some(running) if *place == settings.place && settings.reinstalls_other_chart => {
                has_other_chart(release, running, fetcher).await?
            }
            _ => *place != settings.place && (running.is_some() || is_blind),
        };
        let warning =
            reinstalls.then(|| match some_of(last.iter().flat_map(|last| last.hooks_of_uninstall()), 5, ", ") {
                hooks if hooks.is_empty() => "Flux uninstalls the running release first".into(),
                hooks => format!("Flux uninstalls the running release first, which runs its hooks {hooks}"),
            });
        let last = last.filter(|_| !reinstalls);
        let is_upgrade = last.is_some() || is_blind && settings.former_place.is_some() && !reinstalls;
        let (action, is_flux) =
            (if is_upgrade { settings.upgrade } else { settings.install }, release.installer == Installer::Flux);
        // Flux marks such a release as failed, and goes on.
        let refusal = last.filter(|last| last.is_pending() && !is_flux).map(|last| {
            let why = format!("its revision {} is still pending, so Helm would not start; roll it back", last.number);
            Problem::new(Reason::Conflict, why)
        });
        let start = Start {
            version: running.map(|running| running.chart.metadata.version.clone()),
            values: running.map(HelmRecord::values).transpose()?,
            objects: running.map(HelmRecord::objects).transpose()?.unwrap_or_default(),
            namespace: place.namespace.clone(),
            number: last.map_or(1 + u32::from(is_upgrade), |last| last.number.saturating_add(1)),
            sight: if action.crds == CrdPolicy::Skip { Sight::Cluster } else { Sight::WithOwnCrds },
            manager: if is_flux { "helm-controller" } else { "helm" },
            creates_namespace: action.creates_namespace && !is_upgrade,
            is_helms: true,
            prunes: true,
            warning,
            refusal,
        };
        let is_server_side = action.is_server_side.unwrap_or(last.is_none_or(HelmRecord::is_server_side));
        let marks = HelmMarks { name: settings.place.name.clone(), namespace: settings.place.namespace.clone() };
        Ok(Self { start, action, marks, is_flux, is_server_side, reinstalls, is_blind })
    }

    fn write(&self, body: Value, client_side: Method) -> Write {
        let method = match (self.is_server_side, self.is_flux) {
            (true, true) => Method::ForcedApply,
            (true, false) => Method::Apply,
            (false, _) => client_side,
        };
        Write { method, body, old: None, adopts: false, may_recreate: false }
    }

    fn treat_crd_file(&self, object: &Wanted, exists: bool) -> Treatment {
        match (self.action.crds, self.is_flux) {
            _ if object.id.class() != Class::Crd => Treatment::Ignore,
            (CrdPolicy::Skip, false) => Treatment::Leave("Helm does not upgrade a crds folder"),
            (CrdPolicy::Skip, true) => Treatment::Leave("with `crds: Skip`, Flux leaves a crds folder alone"),
            (CrdPolicy::Create, _) if exists && !self.is_server_side => {
                Treatment::Leave("without `crds: CreateReplace`, Flux does not upgrade a crds folder")
            }
            _ => Treatment::Write(self.write(object.body.clone(), Method::Replace)),
        }
    }

    fn treat_hook(&self, object: &Wanted, exists: bool) -> Treatment {
        use HookPhase::*;
        let hook = Hook::new(Declared::new(&object.body, None));
        let due = if self.start.number > 1 { [PreUpgrade, PostUpgrade] } else { [PreInstall, PostInstall] };
        let phases = due.into_iter().filter(|phase| hook.phases.contains(phase) && self.action.runs_hooks);
        let runs = Vec::from_iter(phases.map(|phase| (phase.moment(), phase.to_string())));
        // Helm never deletes a CRD that is a hook.
        let deletes_first = hook.deletion.before_creation && object.id.class() != Class::Crd;
        match object.id.class() {
            _ if runs.is_empty() => Treatment::Ignore,
            _ if exists && !deletes_first && !self.is_server_side => {
                Treatment::Refuse(Problem::new(Reason::Conflict, "this hook exists already, and is not deleted first"))
            }
            Class::Crd => {
                Treatment::Write(Write { method: Method::Apply, ..self.write(object.body.clone(), Method::Apply) })
            }
            _ => Treatment::Hook { runs, deletes_first },
        }
    }
}

/// An OCIRepository's address need not end in the chart's own name.
async fn has_other_chart(release: &Release, running: &HelmRecord, fetcher: &Fetcher) -> Result<bool> {
    Ok(match &release.charts[..] {
        [chart] if chart.source.is_in_registry() => {
            chart.archive(fetcher).await?.description()["name"] != running.chart.metadata.name
        }
        charts => charts.iter().any(|chart| chart.source.chart != running.chart.metadata.name),
    })
}

impl Tool for Helm {
    fn start(&self) -> &Start {
        &self.start
    }

    fn treat(&self, object: &Wanted, old: Option<&Value>, live: Option<&Value>) -> Treatment {
        if object.is_in_crds_folder {
            return self.treat_crd_file(object, live.is_some());
        }
        if hook::annotation(&object.body).is_some() {
            return self.treat_hook(object, live.is_some());
        }
        // With the record out of sight, an object that has Helm's marks is taken for one of the running release.
        let listed = old.or(live.filter(|live| self.is_blind && HelmMarks::on(live).is_some()));
        if self.reinstalls && listed.zip(live).is_some_and(|(old, live)| self.spares(&object.id, old, live).is_none()) {
            return Treatment::Recreate(
                "the release has another name, namespace or chart, so Flux uninstalls it first",
            );
        }
        let is_marked = |live: &Value| {
            live["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm"
                && HelmMarks::on(live).as_ref() == Some(&self.marks)
        };
        let is_listed = old.is_some_and(|old| old["apiVersion"] == object.body["apiVersion"]) && !self.reinstalls;
        let adopts = !is_listed && live.is_some_and(|live| !is_marked(live));
        if adopts && !self.action.takes_ownership {
            let why = "it exists and lacks this release's marks, so Helm would not start; it takes --take-ownership";
            return Treatment::Refuse(Problem::new(Reason::Conflict, why));
        }
        let mut body = object.body.clone();
        self.marks.put_on(&mut body);
        let client_side = match object.id.class() {
            _ if self.action.replaces => Method::Replace,
            Class::Custom if !self.is_blind => Method::TwoWay,
            _ => Method::ThreeWay,
        };
        let marked = |old: &Value| {
            let mut old = old.clone();
            self.marks.put_on(&mut old);
            old
        };
        Treatment::Write(Write { old: old.map(marked), adopts, ..self.write(body, client_side) })
    }

    /// An upgrade goes by the live object, and an uninstall by the record.
    fn spares(&self, _: &ObjectId, old: &Value, live: &Value) -> Option<&'static str> {
        let is_kept = match self.reinstalls {
            true => data::helm_uninstall_keeps(old),
            false => live["metadata"]["annotations"][data::HELM_POLICY].text() == "keep",
        };
        is_kept.then_some("it has helm.sh/resource-policy: keep")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml;

    fn flux(crds: CrdPolicy, is_server_side: bool) -> Helm {
        let start = Start {
            version: None,
            values: None,
            objects: Vec::new(),
            namespace: "ns".into(),
            number: 2,
            sight: Sight::Cluster,
            manager: "",
            creates_namespace: false,
            is_helms: true,
            prunes: true,
            warning: None,
            refusal: None,
        };
        let action = Action {
            crds,
            is_server_side: None,
            replaces: false,
            takes_ownership: true,
            runs_hooks: true,
            creates_namespace: false,
        };
        let marks = HelmMarks { name: "web".into(), namespace: "ns".into() };
        Helm { start, action, marks, is_flux: true, is_server_side, reinstalls: false, is_blind: false }
    }

    #[test]
    fn flux_treats_a_crds_folder_by_its_policy_and_by_how_it_applies() {
        use CrdPolicy::*;
        let body =
            yaml::value("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}");
        let crd = Wanted { id: ObjectId::of(&body), resource: None, body: body.clone(), is_in_crds_folder: true };
        for (policy, is_server_side, exists, expected) in [
            (Skip, true, false, None),
            (Create, false, true, None),
            (Create, false, false, Some(Method::Replace)),
            (Create, true, true, Some(Method::ForcedApply)),
            (CreateReplace, false, true, Some(Method::Replace)),
            (CreateReplace, true, true, Some(Method::ForcedApply)),
        ] {
            let method = match flux(policy, is_server_side).treat(&crd, None, exists.then_some(&body)) {
                Treatment::Write(write) => Some(write.method),
                _ => None,
            };
            assert_eq!(method, expected, "{policy:?}, server-side: {is_server_side}, exists: {exists}");
        }
    }
}
