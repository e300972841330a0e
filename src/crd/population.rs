//! Counting the objects of a CRD that is about to go.

use super::Instances;
use crate::{
    api::Reason,
    cluster::{Detail, Identity, Path, Purpose, Tripwires, key_of},
    manifest::{Digest, ObjectId, Resource, kinds::crd::Crd},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::fmt;

/// The count stops here. It is repeated in every pass of a waiting uninstall, and must not hold up repair.
const ENOUGH: usize = 500;

#[derive(Default)]
pub struct Population {
    crd: String,
    pub count: usize,
    /// The first few by name, if the installation's account may see them.
    examples: Vec<String>,
    /// Where they were listed, and at which resourceVersion.
    listed: Option<(Resource, String)>,
}

impl Population {
    /// Counts the objects that `counts` picks by their metadata.
    pub async fn of(
        identity: &Identity,
        counting: Purpose<'_>,
        crd: Crd<'_>,
        mut counts: impl FnMut(&ObjectId, &Value) -> bool,
    ) -> Result<Self> {
        let mut population = Self { crd: crd.name().into(), ..Self::default() };
        if !crd.has_storage() {
            return Ok(population);
        }
        let unknown = format!("{}: cannot tell whether it has objects", ObjectId::crd(crd.name()));
        let unserved = || Problem::new(Reason::CustomResourcesRemain, "it serves no version").about(&unknown);
        let resource = crd.resource(crd.readable().ok_or_else(unserved)?);
        let mut pages = identity.client(counting).await?.pages(Path::all(&resource), Detail::Metadata);
        while population.count < ENOUGH
            && let Some(page) = pages.next().await.map_err(|error| Problem::from(error).about(&unknown))?
        {
            for object in &page {
                let id = crd.id_of(object);
                if counts(&id, object) {
                    population.count += 1;
                    population.examples.extend((population.count <= 5).then(|| key_of(&id)));
                }
            }
        }
        if population.count > 0 && Instances::open(identity, counting, resource.clone()).await.is_err() {
            population.examples.clear();
        }
        Ok(Self { listed: Some((resource, pages.version)), ..population })
    }

    /// Has the pass repeated when the CRD's objects change.
    pub async fn watch(&self, identity: &Identity, tripwires: &Tripwires) -> Result<()> {
        if let Some((resource, version)) = self.listed.clone() {
            let client = identity.client(Purpose::Observe).await?;
            tripwires.on_busy_collection(client, resource, version, Digest::of(&self.count));
        }
        Ok(())
    }
}

impl fmt::Display for Population {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", if self.count >= ENOUGH { "at least " } else { "" }, self.count, self.crd)?;
        if !self.examples.is_empty() {
            let more = if self.count > self.examples.len() { ", ..." } else { "" };
            write!(f, " ({}{more})", self.examples.join(", "))?;
        }
        Ok(())
    }
}
