//! Finding the revision that the spec asks for.

use super::Install;
use crate::{
    api::{ControllerInstallation, InstallationSpec, Reason, Source},
    cluster::{Detail, Path},
    manifest::{Digest, Json, Revision},
    memory::{Held, STORED},
    packages::Choice,
    problem::{Problem, Result},
    render,
    resources::Meta,
    runtime::subscriptions::Topic,
    source::{Fetched, Origin},
    store::{Inventory, Pin, Resolved},
};
use serde_json::Value;

/// What `windlass plan` has in its files rather than in the cluster.
pub struct Local<'l> {
    pub spec: &'l InstallationSpec,
    pub config_maps: &'l [Value],
}

pub struct Candidate {
    pub id: Digest,
    /// It is a stored revision that is returned to.
    pub returning: bool,
    /// What the sources resolved to, unless a pin made them irrelevant.
    pub resolved: Option<Resolved>,
    pub choice: Option<Choice>,
    /// The spec and the sources' files, if finding the id took fetching them.
    fetched: Option<(InstallationSpec, Fetched)>,
}

impl Candidate {
    pub(super) fn stored(id: Digest, resolved: Option<Resolved>) -> Self {
        Self { id, returning: true, resolved, choice: None, fetched: None }
    }
}

impl Install<'_> {
    /// Fetches nothing if the inputs are those that the inventory last resolved.
    pub async fn candidate(&self, inventory: &Inventory, local: Option<&Local<'_>>) -> Result<Candidate> {
        if let Ok(pinned) = self.spec.pin_revision.parse() {
            return Ok(Candidate::stored(pinned, inventory.resolved.clone()));
        }
        let choice = match self.spec.package() {
            Some(wanted) => Some(self.choose(wanted, inventory).await?),
            None => None,
        };
        let versions: Vec<_> = self
            .spec
            .sources
            .iter()
            .filter_map(|source| source.config_map.as_ref())
            .map(|named| {
                self.follow(Topic::ConfigMap(named.name.clone()));
                self.context.config_maps.get(&named.name)
            })
            .collect();
        let bundle = choice.as_ref().map(|choice| &choice.package.bundle);
        let inputs = Digest::of(&(self.summary.shape, &self.spec.sources, versions, bundle));
        if let Some(known) = inventory.resolved.as_ref().filter(|known| known.inputs == inputs && local.is_none()) {
            return Ok(Candidate {
                id: known.revision,
                returning: false,
                resolved: Some(known.clone()),
                choice,
                fetched: None,
            });
        }
        let (spec, files, sources) = self.fetch(inventory, choice.as_ref(), local).await?;
        let id = render::revision_id(&spec, &files);
        Ok(Candidate {
            id,
            returning: false,
            resolved: Some(Resolved { inputs, revision: id, sources }),
            choice,
            fetched: Some((spec, files)),
        })
    }

    /// The candidate's objects: stored if it is returned to, and otherwise rendered.
    pub async fn materialize(&self, candidate: &mut Candidate, inventory: &Inventory) -> Result<Held<Revision>> {
        if candidate.returning {
            let unknown = || {
                Problem::unavailable(format!(
                    "revision {} is not stored; `windlass history {}` lists those that are",
                    candidate.id, self.name
                ))
            };
            let revision = self.context.store.revision(self.name, candidate.id).await?.ok_or_else(unknown)?;
            return Ok(STORED.take(revision.objects.iter().map(|object| object.size()).sum()).await.hold(revision));
        }
        let (spec, files) = match candidate.fetched.take() {
            Some(fetched) => fetched,
            None => {
                self.fetch(inventory, candidate.choice.as_ref(), None).await.map(|(spec, files, _)| (spec, files))?
            }
        };
        let mut revision = render::render_fetched(self.name, spec, files).await?;
        // A URL without a digest may have changed since it was last resolved.
        candidate.id = revision.id;
        candidate.resolved.iter_mut().for_each(|resolved| resolved.revision = revision.id);
        if let Some(choice) = &candidate.choice {
            revision.package = Some(choice.package.clone());
            revision.needs.extend(choice.needs.iter().cloned());
            revision.needs.sort();
            revision.needs.dedup();
        }
        Ok(revision)
    }

    async fn fetch(
        &self,
        inventory: &Inventory,
        choice: Option<&Choice>,
        local: Option<&Local<'_>>,
    ) -> Result<(InstallationSpec, Fetched, Vec<Pin>)> {
        let spec = match local {
            Some(local) => local.spec.clone(),
            None => self.whole_spec().await?,
        };
        let known = inventory.resolved.as_ref().map_or(&[][..], |resolved| &resolved.sources);
        let (mut origins, mut entries) = (Vec::new(), Vec::new());
        for source in spec.sources.iter().filter(|source| source.inline.is_none()) {
            let entry =
                Digest::of(&(source, choice.filter(|_| source.package.is_some()).map(|choice| &choice.package.bundle)));
            let pinned = known.iter().find(|pin| pin.entry == entry);
            origins.push(self.origin(source, pinned, choice, local).await?);
            entries.push(entry);
        }
        let files = self.context.fetcher.fetch(&origins).await?;
        let pins = entries.into_iter().zip(&origins).zip(files.digests.clone());
        let pins = pins.map(|((entry, origin), digest)| Pin { entry, source: origin.to_string(), digest }).collect();
        Ok((spec, files, pins))
    }

    async fn origin(
        &self,
        source: &Source,
        pinned: Option<&Pin>,
        choice: Option<&Choice>,
        local: Option<&Local<'_>>,
    ) -> Result<Origin> {
        if let Some(named) = &source.config_map {
            self.check_may_read("configmaps", &named.name).await?;
            let beside = local
                .and_then(|local| local.config_maps.iter().find(|object| object["metadata"]["name"] == named.name));
            return Ok(beside.cloned().map_or_else(|| Origin::ConfigMap(named.name.clone()), Origin::LocalConfigMap));
        }
        if let Some(url) = &source.url {
            return Ok(Origin::Url(url.clone()));
        }
        let image = source.oci.as_ref().or(choice.and_then(|choice| choice.image.as_ref()));
        let image = image.ok_or_else(|| {
            Problem::unavailable(
                "no Catalog offers the installed bundle any longer, so the spec cannot be rendered anew",
            )
        })?;
        if let Some(secret) = &image.secret {
            self.follow(Topic::Secret(secret.clone()));
        }
        // A Catalog's Secret is the choice of the admin who made the Catalog.
        if let Some(secret) = source.oci.as_ref().and_then(|oci| oci.secret.as_ref()) {
            self.check_may_read("secrets", secret).await?;
        }
        Ok(Origin::Oci { source: image.clone(), pinned: pinned.map(|pin| pin.digest.clone()) })
    }

    /// The spec with the large parts that are not kept in memory.
    async fn whole_spec(&self) -> Result<InstallationSpec> {
        let read = self.context.home.client.get(&Path::own::<ControllerInstallation>(self.name), Detail::Full).await;
        let mut object = read
            .map_err(|error| Problem::new(Reason::ApplyFailed, format!("cannot read the spec: {error}")))?
            .unwrap_or_default();
        let meta = Meta::of(&object);
        if (&meta.uid, meta.generation) != (&self.summary.meta.uid, self.summary.meta.generation) {
            return Err(Problem::waiting("the spec has just changed"));
        }
        serde_json::from_value(object.remove_at("", "spec").unwrap_or_default())
            .map_err(|error| Problem::invalid(format!("spec: {error}")))
    }
}
