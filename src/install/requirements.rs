//! What an installation needs of others.

use super::Install;
use crate::{
    api::{Phase, Reason, Requirement},
    cluster::{Detail, Path},
    context::Peer,
    health::{self, Health},
    manifest::{Class, Need, ObjectId, Resource, Revision, crd::Crd},
    problem::{Problem, Result, some_of},
    runtime::subscriptions::Topic,
    version::{self, Range},
};
use std::collections::BTreeSet;

impl Install<'_> {
    /// The installation, or the child of the fleet, that has this name on the same cluster.
    fn required(&self, name: &str) -> Option<Peer> {
        self.follow(Topic::Installation(name.into()));
        self.follow(Topic::Fleet(name.into()));
        let child = || self.context.peers("", &self.spec.cluster, |summary| summary.fleet() == Some(name)).pop();
        self.context.peer(name, &self.spec.cluster).or_else(child)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        name == self.name || self.summary.fleet() == Some(name)
    }

    /// A chain of `requires` that leads from `name` back to this installation.
    fn way_back(&self, requires: &[Requirement], visited: &mut BTreeSet<String>) -> Option<Vec<String>> {
        requires.iter().filter_map(|requirement| requirement.installation.as_ref()).find_map(|name| {
            if self.is_named(name) {
                return Some(vec![name.clone()]);
            }
            let peer = visited.insert(name.clone()).then(|| self.required(name))??;
            let rest = self.way_back(&peer.summary.spec.requires, visited)?;
            Some([vec![name.clone()], rest].concat())
        })
    }

    pub(super) async fn check_requirements(&self, revision: &Revision) -> Result<()> {
        if let Some(chain) = self.way_back(&self.spec.requires, &mut BTreeSet::new()) {
            return Err(Problem::new(
                Reason::RequirementCycle,
                format!("{} requires {}; remove one of these requirements", self.name, chain.join(", which requires ")),
            ));
        }
        let mut missing = Vec::new();
        for requirement in &self.spec.requires {
            missing.extend(match (&requirement.installation, &requirement.crd) {
                (Some(name), _) => lack_of(
                    &format!("installation {name}"),
                    self.required(name).as_ref(),
                    requirement.version.as_deref(),
                )?,
                (_, Some(name)) => self.lack_of_crd(name, requirement.version.as_deref()).await?,
                (None, None) => None,
            });
        }
        for need in &revision.needs {
            missing.extend(self.lack_of_need(need, revision).await?);
        }
        if missing.is_empty() {
            Ok(())
        } else {
            Err(Problem::new(Reason::RequirementMissing, format!("waiting for {}", some_of(missing, 20, "; "))))
        }
    }

    async fn lack_of_crd(&self, name: &str, version: Option<&str>) -> Result<Option<String>> {
        self.follow(Topic::Crds(self.cluster.name.clone()));
        let Some(crd) = self.admin.get(&Path::named(&Resource::crds(), "", name), Detail::Full).await? else {
            return Ok(Some(format!("CRD {name}, which does not exist")));
        };
        Ok(match (health::of(&ObjectId::of(&crd), &crd), version) {
            (Health::Waiting(why), _) => Some(format!("CRD {name}, which is {why}")),
            (_, Some(version)) if !Crd(&crd).serves(version) => Some(format!("CRD {name} to serve {version}")),
            _ => None,
        })
    }

    async fn lack_of_need(&self, need: &Need, revision: &Revision) -> Result<Option<String>> {
        self.follow(Topic::Dependencies);
        match need {
            Need::Package { name, range } => {
                let provider = self.neighbours().into_iter().find(|peer| peer.package() == Some(name));
                provider.iter().for_each(|peer| self.follow(Topic::Installation(peer.name.clone())));
                lack_of(&need.to_string(), provider.as_ref(), Some(range))
            }
            Need::Api { group, version, kind } => {
                self.follow(Topic::Crds(self.cluster.name.clone()));
                let in_group = |id: &ObjectId| id.class() == Class::Crd && id.name.ends_with(&format!(".{group}"));
                if revision.objects.iter().any(|object| in_group(&object.id) && Crd(&object.body()).kind() == kind) {
                    return Ok(None);
                }
                let Some(served) =
                    self.cluster.discovery.find(&self.admin, &ObjectId::new(group, kind, "", ""), version).await?
                else {
                    return Ok(Some(format!("{need}, which the cluster does not serve")));
                };
                // Its CRD comes long before the controller that gives it meaning.
                let crd = self.cluster.crds.get(&served.resource.to_string());
                let owners: Vec<Peer> = crd
                    .iter()
                    .flat_map(|crd| crd.other_owners(self.name))
                    .filter_map(|owner| self.required(owner))
                    .collect();
                let running = owners.is_empty() || owners.iter().any(|owner| owner.inventory.applied().is_some());
                Ok((!running).then(|| format!("{need}, whose installation {} is not Ready", owners[0].name)))
            }
        }
    }

    pub(super) fn neighbours(&self) -> Vec<Peer> {
        self.context.peers(self.name, &self.spec.cluster, |_| true)
    }
}

/// What keeps an installation from satisfying a requirement, if anything.
fn lack_of(subject: &str, peer: Option<&Peer>, range: Option<&str>) -> Result<Option<String>> {
    range.map(Range::parse).transpose().map_err(|error| Problem::invalid(format!("{subject}: {error}")))?;
    let Some(Peer { summary, .. }) = peer else { return Ok(Some(format!("{subject}, which is not installed"))) };
    let version = summary.status.version.as_deref();
    Ok(match (summary.phase(), range) {
        _ if summary.meta.deleting => Some(format!("{subject}, which is being deleted")),
        (Some(Phase::Ready), Some(range)) if !version.is_some_and(|version| version::satisfies(version, range)) => {
            Some(format!("{subject} to reach {range}; its version is {}", version.unwrap_or("not set")))
        }
        (Some(Phase::Ready), _) => None,
        _ => Some(format!("{subject}, which is not Ready")),
    })
}
