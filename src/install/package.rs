//! Choosing the bundle for a `package` source, and bringing in its dependencies.

use super::Install;
use crate::{
    api::{ControllerInstallation, InstallationSpec, PackageSource, Source, names},
    cluster::{ErrorKind, Path},
    context::Peer,
    manifest::{Digest, Need, ObjectId, Package, Resource},
    packages::{self, Choice, Neighbour, Request},
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
    store::Inventory,
};
use serde_json::json;
use std::collections::BTreeSet;

impl Install<'_> {
    /// The solver's view of this installation and its cluster.
    pub(super) fn request<'r>(&'r self, wanted: &'r PackageSource, inventory: &'r Inventory) -> Request<'r> {
        let timed_out = inventory.time_left(self.spec.timeout()).is_some_and(|left| left.is_zero());
        let neighbour = |peer: Peer| {
            Some(Neighbour {
                package: peer.package()?.to_owned(),
                installed: peer.inventory.package().cloned(),
                source: peer.summary.spec.package().cloned(),
                needs: peer.inventory.needs().to_vec(),
                solution: peer.inventory.waiting.solution.clone(),
                installation: peer.name,
            })
        };
        Request {
            wanted,
            installed: inventory.package().filter(|package| package.name == wanted.name),
            may_move: inventory.is_complete() || timed_out,
            ranges: self.ranges_on_me(Some(&wanted.name)),
            neighbours: self
                .neighbours()
                .into_iter()
                .filter(|peer| !peer.summary.meta.deleting)
                .filter_map(neighbour)
                .collect(),
            served: BTreeSet::new(),
        }
    }

    /// Picks the bundle to run. The solver is run again whenever an API that it looked for turns out to be served.
    pub(super) async fn choose(&self, wanted: &PackageSource, inventory: &Inventory) -> Result<Choice> {
        [Topic::Catalogs, Topic::Dependencies].into_iter().for_each(|topic| self.follow(topic));
        let catalogs = self.context.catalogs.lock().clone();
        let (mut request, mut looked_up) = (self.request(wanted, inventory), BTreeSet::new());
        loop {
            let (choice, sought) = tokio::task::block_in_place(|| packages::choose(&request, &catalogs));
            let known = request.served.len();
            for need in sought.into_iter().filter(|need| looked_up.insert(need.clone())).collect::<Vec<_>>() {
                let Need::Api { group, version, kind } = &need else { continue };
                self.follow(Topic::Crds(self.cluster.name.clone()));
                if self
                    .cluster
                    .discovery
                    .find(&self.admin, &ObjectId::new(group, kind, "", ""), version)
                    .await?
                    .is_some()
                {
                    request.served.insert(need);
                }
            }
            if request.served.len() == known {
                return choice;
            }
        }
    }

    /// Gives each package of a solution that the cluster lacks an installation of its own.
    pub(super) async fn install_dependencies(&self, solution: &[Package]) -> Result<()> {
        let neighbours = self.neighbours();
        for package in
            solution.iter().filter(|package| !neighbours.iter().any(|peer| peer.package() == Some(&package.name)))
        {
            let spec = InstallationSpec {
                namespace: self.spec.namespace.clone(),
                sources: vec![Source {
                    package: Some(PackageSource { name: package.name.clone(), ..PackageSource::default() }),
                    ..Source::default()
                }],
                service_account: self.spec.service_account.clone(),
                cluster: self.spec.cluster.clone(),
                ..InstallationSpec::default()
            };
            let mut name = names::fit(
                &[Some(&*package.name), self.spec.cluster.as_deref()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("-"),
            );
            if self.context.installations.get(&name).is_some_and(|taken| {
                taken.spec.package().is_none_or(|source| source.name != package.name)
                    || taken.spec.cluster != self.spec.cluster
            }) {
                name = names::fit(&format!("{name}-{}", Digest::of(&(&package.name, &self.spec.cluster)).short()));
            }
            let mut labels = names::inheritable(&self.summary.meta.labels);
            labels.insert(names::AUTO_INSTALLED.into(), "true".into());
            let mut child = json!(ControllerInstallation::new(&name, spec));
            child["metadata"]["labels"] = json!(labels);
            match self.context.home.client.create(&Path::all(&Resource::of::<ControllerInstallation>()), child).await {
                Ok(_) => self.note(
                    "DependencyInstalled",
                    format!("created installation {name} for package {} {}", package.name, package.version),
                ),
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                Err(error) => return Err(Problem::from(error).about(format_args!("cannot create installation {name}"))),
            }
        }
        Ok(())
    }
}
