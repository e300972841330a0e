//! Rendering a chart again, to learn what it makes up and where secrets flow. Only one that makes or takes Secrets is.

use super::{
    comparison,
    gateway::{Lens, Sightings},
    output::HelmOutput,
    template::Template,
    values::mask::{self, Mask},
};
use crate::{
    api::Reason,
    blocking::CHARTS,
    made_up::trace::Varying,
    manifest::{Class, ObjectId, SecretFields},
    problem::{Problem, Result},
};
use std::collections::BTreeSet;

pub struct Twins<'t> {
    /// The run that is kept, and what its `lookup` found.
    pub template: &'t Template<'t>,
    pub sightings: &'t Sightings,
}

#[derive(Default)]
pub struct Learned {
    /// With the files that have them. `None` if the chart does not render without its Secrets.
    pub varying: Option<(Vec<Varying>, BTreeSet<String>)>,
    pub secret_fields: SecretFields,
    pub secret_texts: BTreeSet<String>,
}

impl Twins<'_> {
    pub async fn learn(&self, output: &HelmOutput, may_make_up: bool) -> Result<Learned> {
        let (kept, namespace) = (output.clone(), self.template.release.namespace.clone());
        let own = match may_make_up {
            true => CHARTS.run(move |_| comparison::own_objects(&kept, &namespace)).await??,
            false => BTreeSet::new(),
        };
        let (mut varying, mut blind) = (Some(Default::default()), None);
        if own.iter().any(|id| id.class() == Class::Secret) {
            let pair = self.blind_pair(output, &own).await?;
            blind = pair.as_ref().map(|(one, _)| one.clone());
            varying =
                CHARTS.run(move |_| pair.map(|(one, other)| comparison::varying(&one, &other)).transpose()).await??;
        }
        // A render without the release's own Secrets also shows where those flow.
        let is_unmasked = |id: &ObjectId| id.class() == Class::Secret && (blind.is_none() || !own.contains(id));
        let takes_secrets =
            !self.template.all_values.masked.is_empty() || self.sightings.objects.iter().any(is_unmasked);
        let twin = if takes_secrets { self.masked().await? } else { blind };
        let kept = output.clone();
        let (secret_fields, secret_texts) = match twin {
            Some(twin) => CHARTS.run(move |_| comparison::secrets(&kept, &twin)).await??,
            None => (SecretFields { all: takes_secrets, ..SecretFields::default() }, BTreeSet::new()),
        };
        Ok(Learned { varying, secret_fields, secret_texts })
    }

    /// Two renders in which `lookup` finds none of `own`.
    async fn blind_pair(
        &self,
        output: &HelmOutput,
        own: &BTreeSet<ObjectId>,
    ) -> Result<Option<(HelmOutput, HelmOutput)>> {
        if self.sightings.objects.is_disjoint(own) {
            return Ok(self.attempt(self.template.clone(), "blind").await?.map(|twin| (twin, output.clone())));
        }
        // Some charts refuse an upgrade for which they find no password.
        for is_upgrade in BTreeSet::from([self.template.is_upgrade, false]).into_iter().rev() {
            let template = Template { is_upgrade, lens: Lens::Blind(own.clone()), ..self.template.clone() };
            if let Some(one) = self.attempt(template.clone(), "blind").await? {
                return Ok(self.attempt(template, "blind-again").await?.map(|other| (one, other)));
            }
        }
        Ok(None)
    }

    fn with_mask(&self, index: usize) -> Template<'_> {
        let values = self.template.all_values.masked.get(index).unwrap_or(self.template.values);
        Template { values, lens: Lens::Masked(Mask::BOTH[index]), ..self.template.clone() }
    }

    async fn masked(&self) -> Result<Option<HelmOutput>> {
        for index in 0..Mask::BOTH.len() {
            if let Some(twin) = self.attempt(self.with_mask(index), "masked").await? {
                return Ok(Some(twin));
            }
        }
        Ok(None)
    }

    /// `None` if the chart refuses.
    async fn attempt(&self, template: Template<'_>, name: &str) -> Result<Option<HelmOutput>> {
        match (Template { checks_schema: false, ..template }).run(name).await.0 {
            Err(problem) if problem.reason == Reason::InvalidManifest => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Why the run has failed, without what depends on a secret.
    pub async fn complaint(&self, problem: Problem) -> Problem {
        let secrets = [&self.template.all_values.secrets[..], &self.sightings.secrets].concat();
        if secrets.is_empty() || problem.reason != Reason::InvalidManifest || problem.message.contains("the limit") {
            return problem;
        }
        let twin = self.with_mask(1).run("masked").await.0.err().map(|twin| twin.message);
        Problem::new(problem.reason, mask::hide_in_complaint(&problem.message, twin.as_deref(), &secrets))
    }
}
