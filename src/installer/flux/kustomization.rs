//! What the Flux Kustomization that applies a HelmRelease does to it first: its patches, and its variables.

use super::variables::{self, Variables};
use crate::{
    installer::{
        Inputs,
        inputs::namespace_of,
        post_render::kustomized,
        release::{cannot_follow, given},
    },
    manifest::{Json, ObjectId},
    problem::Result,
    source::value_in,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub const GROUP: &str = "kustomize.toolkit.fluxcd.io";

/// The Kustomization that has applied an object.
pub fn parent_of(live: &Value) -> Option<ObjectId> {
    let label = |key: &str| given(&live["metadata"]["labels"][format!("{GROUP}/{key}")]);
    Some(ObjectId::new(GROUP, "Kustomization", label("namespace")?, label("name")?))
}

/// The Kustomization that has a HelmRelease's name, or else the input's only one.
pub fn in_input<'i>(inputs: &Inputs<'i>, release: &Value) -> Option<&'i Value> {
    let all = Vec::from_iter(inputs.objects.iter().filter(|object| ObjectId::of(object).group == GROUP));
    let namesake = all.iter().find(|one| one["metadata"]["name"] == release["metadata"]["name"]);
    namesake.or(all.first().filter(|_| all.len() == 1)).copied()
}

/// Gives the objects of one HelmRelease as they would be in the cluster.
pub struct Builder<'b> {
    pub inputs: &'b Inputs<'b>,
    patches: Vec<Value>,
    variables: Variables,
    /// Nothing tells whether a Kustomization applies it.
    is_unknown: bool,
    secret_texts: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl<'b> Builder<'b> {
    pub fn none(inputs: &'b Inputs<'b>) -> Self {
        let (patches, variables, secret_texts, warnings) = Default::default();
        Self { inputs, patches, variables, is_unknown: false, secret_texts, warnings }
    }

    pub async fn of(inputs: &'b Inputs<'b>, written: &Value, live: Option<&Value>) -> Result<Self> {
        let mut builder = Self::none(inputs);
        let of_input = || in_input(inputs, written).map(ObjectId::of);
        let Some(mut id) = live.map_or_else(of_input, parent_of) else {
            return Ok(Self { is_unknown: live.is_none(), ..builder });
        };
        // Another Kustomization often patches this one, so the cluster's copy has more than the file.
        let (applied, local) = (inputs.live(&id).await?, inputs.local(&id));
        let mut whole = applied.or(local.cloned()).ok_or_else(|| inputs.missing(&id))?;
        local.into_iter().for_each(|local| json_patch::merge(&mut whole, local));
        id.namespace = namespace_of(&whole).or(namespace_of(written)).unwrap_or_default().into();
        let post_build = &whole["spec"]["postBuild"];
        for from in post_build["substituteFrom"].items() {
            let holder = ObjectId::new("", from["kind"].text(), &id.namespace, from["name"].text());
            match builder.get_as_written(&holder).await? {
                Some(object) => builder.learn(&object),
                None if from["optional"] == true => {}
                None => return Err(inputs.missing(&holder).about(format_args!("{id}, postBuild.substituteFrom"))),
            }
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        builder.variables.extend(post_build["substitute"].fields().map(|(name, value)| (name.clone(), text(value))));
        let is_for_release = |patch: &&Value| patch["target"]["kind"] == "HelmRelease" || is_merge_for(patch, written);
        builder.patches = whole["spec"]["patches"].items().iter().filter(is_for_release).cloned().collect();
        Ok(builder)
    }

    fn learn(&mut self, holder: &Value) {
        for (name, _) in holder["data"].fields().chain(holder["stringData"].fields()) {
            let value = String::from_utf8_lossy(&value_in(holder, name).unwrap_or_default()).replace('\n', "");
            self.secret_texts.extend((holder["kind"] == "Secret").then(|| value.clone()));
            self.variables.insert(name.clone(), value);
        }
    }

    async fn get_as_written(&self, id: &ObjectId) -> Result<Option<Value>> {
        match self.inputs.local(id) {
            Some(local) => Ok(Some(local.clone())),
            None => self.inputs.live(id).await,
        }
    }

    /// From the input, with the variables filled in, or else from the cluster.
    pub async fn get(&mut self, id: &ObjectId) -> Result<Option<Value>> {
        match self.inputs.local(id) {
            Some(local) => self.substitute(local.clone()).map(Some).map_err(|problem| problem.about(id)),
            None => self.inputs.live(id).await,
        }
    }

    pub async fn build(&mut self, mut release: Value) -> Result<Value> {
        if !self.patches.is_empty() {
            let built = kustomized(vec![release], &json!({"patches": self.patches})).await;
            release = built.map_err(|problem| problem.about("its Kustomization's patches"))?.pop().unwrap_or_default();
        }
        self.substitute(release)
    }

    fn substitute(&mut self, object: Value) -> Result<Value> {
        let mark = format!("{GROUP}/substitute");
        let is_exempt = ["labels", "annotations"].iter().any(|map| object["metadata"][map][&mark] == "disabled");
        if is_exempt || self.variables.is_empty() && !self.is_unknown {
            return Ok(object);
        }
        let mut unset = BTreeSet::new();
        let filled = variables::fill(&object, &self.variables, &mut unset)?;
        if let Some(name) = unset.first().filter(|_| self.is_unknown) {
            let why = "the Flux Kustomization that sets it is not known; add that with -f";
            return Err(cannot_follow(&format!("the variable ${{{name}}}"), why));
        }
        let warning =
            |name| format!("the variable ${{{name}}} is not set; Flux leaves it empty, or refuses it if it is strict");
        self.warnings.extend(unset.iter().map(warning));
        Ok(filled)
    }

    /// The values of the variables that came from Secrets, and the warnings.
    pub fn finish(self) -> (BTreeSet<String>, Vec<String>) {
        (self.secret_texts, self.warnings)
    }
}

/// Whether a patch has no target, and names the HelmRelease itself.
fn is_merge_for(patch: &Value, release: &Value) -> bool {
    let mut is_named = false;
    let read = crate::manifest::yaml::each("", patch["patch"].text().as_bytes(), |document| {
        let id = ObjectId::of(&document.value);
        is_named |= id.kind == "HelmRelease" && release["metadata"]["name"] == id.name;
        Ok(())
    });
    patch["target"].is_null() && read.is_ok() && is_named
}
