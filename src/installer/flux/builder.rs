//! What the Flux Kustomization that applies a HelmRelease does to it first: its components, patches and variables.

use super::{
    kustomization::{self, GROUP},
    variables::{self, Variables},
};
use crate::{
    chart::values::collect_leaves,
    installer::{
        Inputs,
        fields::{cannot_follow, given},
        inputs::{is_of_cluster, namespace_of},
        post_render::kustomized,
    },
    manifest::{Json, ObjectId, text::yaml},
    problem::Result,
    source::value_in,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Gives the objects of one HelmRelease as they would be in the cluster.
pub struct Builder<'b> {
    pub inputs: &'b Inputs<'b>,
    /// The Kustomization. Null if there is none.
    parent: Value,
    /// Nothing tells whether a Kustomization applies it.
    is_unknown: bool,
    variables: Variables,
    /// The names of those that are from Secrets.
    of_secrets: BTreeSet<String>,
    /// The values of those that have been used.
    pub secret_variables: BTreeSet<String>,
    pub warnings: Vec<String>,
    pub doubts: Vec<String>,
}

impl<'b> Builder<'b> {
    pub fn none(inputs: &'b Inputs<'b>) -> Self {
        let (parent, is_unknown, variables, of_secrets, secret_variables, warnings, doubts) = Default::default();
        Self { inputs, parent, is_unknown, variables, of_secrets, secret_variables, warnings, doubts }
    }

    /// The labels of the `live` HelmRelease count before the Kustomization `of_input`.
    pub async fn of(
        inputs: &'b Inputs<'b>,
        written: &Value,
        live: Option<&Value>,
        of_input: Option<&Value>,
    ) -> Result<Self> {
        let mut builder = Self::none(inputs);
        let Some(mut id) = live.map_or_else(|| of_input.map(ObjectId::of), kustomization::parent_of) else {
            if live.is_none() && !kustomization::all_in(inputs).is_empty() {
                builder.doubts.push("whether one of the input's Kustomizations changes it; give only its own".into());
            }
            return Ok(Self { is_unknown: live.is_none(), ..builder });
        };
        // Another Kustomization often patches this one, so the cluster's copy has more than the file.
        let (applied, local) = (inputs.live(&id).await?, inputs.local(&id));
        let mut parent = applied.or(local.cloned()).ok_or_else(|| inputs.missing(&id))?;
        local.into_iter().for_each(|local| json_patch::merge(&mut parent, local));
        id.namespace = namespace_of(&parent).or(namespace_of(written)).unwrap_or_default().into();
        let post_build = &parent["spec"]["postBuild"];
        for from in post_build["substituteFrom"].items() {
            let holder = ObjectId::new("", from["kind"].text(), &id.namespace, from["name"].text());
            let found = match inputs.local(&holder) {
                Some(local) => Some(local.clone()),
                None => inputs.live(&holder).await?,
            };
            match found {
                Some(object) => builder.learn(&object),
                None if from["optional"] == true => {}
                None => return Err(inputs.missing(&holder).about(format_args!("{id}, postBuild.substituteFrom"))),
            }
        }
        for (name, value) in post_build["substitute"].fields() {
            builder.variables.insert(name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from));
            builder.of_secrets.remove(name);
        }
        Ok(Self { parent, ..builder })
    }

    fn learn(&mut self, holder: &Value) {
        for (name, _) in holder["data"].fields().chain(holder["stringData"].fields()) {
            let value = String::from_utf8_lossy(&value_in(holder, name).unwrap_or_default()).replace('\n', "");
            self.of_secrets.extend((holder["kind"] == "Secret").then(|| name.clone()));
            self.variables.insert(name.clone(), value);
        }
    }

    /// The input's object that will have this name and namespace once the Kustomization has applied it.
    pub fn local(&self, id: &ObjectId) -> Option<&'b Value> {
        let becomes_it = |object: &&Value| {
            let named = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
            let named = variables::fill(&named, &self.variables, &mut BTreeSet::new()).unwrap_or_default();
            let namespace = given(&self.parent["spec"]["targetNamespace"]).or(given(&named["namespace"]));
            named["name"] == id.name && namespace.is_none_or(|namespace| namespace == id.namespace)
        };
        let is_of_kind = |object: &&Value| object["kind"] == id.kind && ObjectId::of(object).group == id.group;
        let mut written = self.inputs.objects.iter().filter(|one| one.get("sops").is_none() && !is_of_cluster(one));
        self.inputs.local(id).or_else(|| written.find(|one| is_of_kind(one) && becomes_it(one)))
    }

    /// From the input, with the variables filled in, or else from the cluster.
    pub async fn get(&mut self, id: &ObjectId) -> Result<Option<Value>> {
        let found = match self.local(id) {
            Some(local) => Some(local.clone()),
            None => self.inputs.live(id).await?,
        };
        found.map(|object| self.substitute(object).map_err(|problem| problem.about(id))).transpose()
    }

    pub async fn build(&mut self, release: Value) -> Result<Value> {
        if is_of_cluster(&release) || self.parent.is_null() {
            return self.substitute(release);
        }
        let (spec, id) = (&self.parent["spec"], ObjectId::of(&self.parent));
        let (path, in_folder) = (spec["path"].text(), kustomization::in_folder_of(self.inputs, &self.parent, &release));
        if in_folder.await.is_some_and(|built| built["spec"] != release["spec"]) {
            self.doubts
                .push(format!("whether this is what {id} applies, since {path} builds another; give that with -k"));
        }
        let component = |name: &str| {
            let folder = self.inputs.in_checkout(&format!("{path}/{name}"));
            let why =
                format!("there is no folder {name} beside {path} here; run this in a checkout of that repository");
            let folder = folder.ok_or_else(|| cannot_follow(&format!("{id}, spec.components"), &why))?;
            Ok(folder.to_string_lossy().trim_start_matches('/').to_owned())
        };
        let is_optional = |found: &Result<String>| found.is_err() && spec["ignoreMissingComponents"] == true;
        let components = spec["components"].strings().map(component).filter(|found| !is_optional(found));
        let components = components.collect::<Result<Vec<_>>>()?;
        let is_for_release = |patch: &&Value| patch["target"]["kind"] == "HelmRelease" || is_merge_for(patch, &release);
        let patches = Vec::from_iter(spec["patches"].items().iter().filter(is_for_release));
        if patches.is_empty() && components.is_empty() {
            return self.substitute(release);
        }
        let settings = json!({"components": components, "patches": patches});
        let built = kustomized(vec![release.clone()], &settings, self.inputs.checkouts).await;
        let built = kustomization::namesake(built.map_err(|problem| problem.about(&id))?, &release);
        self.substitute(built.ok_or_else(|| cannot_follow(&id.to_string(), "it renames or drops the HelmRelease"))?)
    }

    fn substitute(&mut self, object: Value) -> Result<Value> {
        let (mark, text) = (format!("{GROUP}/substitute"), object.to_string());
        // What is in the cluster does not show which variables it has had.
        let is_used = |name: &&String| is_of_cluster(&object) || text.contains(&format!("${{{name}"));
        for text in self.of_secrets.iter().filter(is_used).map(|name| &self.variables[name]) {
            self.secret_variables.insert(text.clone());
            // Once filled in, it is read as YAML, and may lose its quotes or fall into parts.
            variables::reread(text).iter().for_each(|value| collect_leaves(value, &mut self.secret_variables));
        }
        let is_exempt = ["labels", "annotations"].iter().any(|map| object["metadata"][map][&mark] == "disabled");
        if is_exempt || is_of_cluster(&object) || self.variables.is_empty() && !self.is_unknown {
            return Ok(object);
        }
        let mut unset = BTreeSet::new();
        let filled = variables::fill(&object, &self.variables, &mut unset)?;
        if let Some(name) = unset.first().filter(|_| self.is_unknown) {
            let why = "the Flux Kustomization that sets it is not known; add that one with -f";
            return Err(cannot_follow(&format!("the variable ${{{name}}}"), why));
        }
        let warning =
            |name| format!("the variable ${{{name}}} is not set; Flux leaves it empty, or refuses it if it is strict");
        self.warnings.extend(unset.iter().map(warning));
        Ok(filled)
    }
}

/// Whether a patch has no target, and names the HelmRelease itself.
fn is_merge_for(patch: &Value, release: &Value) -> bool {
    let mut is_named = false;
    let read = yaml::each("", patch["patch"].text().as_bytes(), |document| {
        let id = ObjectId::of(&document.value);
        is_named |= id.kind == "HelmRelease" && release["metadata"]["name"] == id.name;
        Ok(())
    });
    patch["target"].is_null() && read.is_ok() && is_named
}
