//! Looking after the installations of a bundle's dependencies.

use crate::{
    api::{ControllerInstallation, EventReason, InstallationSpec, PackageSource, Source, names},
    cluster::ErrorKind,
    install::installation::Installation,
    manifest::{Digest, Package},
    problem::{Problem, Result},
    store::Inventory,
};
use serde_json::json;

/// Gives each package of a solution that the cluster lacks an installation of its own.
pub async fn install_dependencies(installation: &Installation, solution: &[Package]) -> Result<()> {
    for package in solution.iter().filter(|package| installation.neighbours().running(&package.name).is_none()) {
        let parent = installation.view.installations().whole_spec(&installation.name, &installation.summary).await?;
        let name = name_for(installation, package);
        let source = PackageSource { name: package.name.clone(), ..PackageSource::default() };
        let spec = InstallationSpec {
            sources: vec![Source { package: Some(source), ..Source::default() }],
            namespace: parent.namespace,
            service_account: parent.service_account,
            cluster: parent.cluster,
            pods: parent.pods,
            images: parent.images,
            ..InstallationSpec::default()
        };
        let mut labels = names::inheritable(&installation.summary.meta.labels);
        labels.insert(names::AUTO_INSTALLED.into(), "true".into());
        let mut child = json!(ControllerInstallation::new(&name, spec));
        child["metadata"]["labels"] = json!(labels);
        match installation.view.installations().create(child).await {
            Ok(()) => {
                let message = format!("created installation {name} for package {} {}", package.name, package.version);
                installation.engine.notes.tell(EventReason::DependencyInstalled, message);
            }
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            Err(error) => return Err(Problem::from(error).about(format_args!("cannot create installation {name}"))),
        }
    }
    Ok(())
}

fn name_for(installation: &Installation, package: &Package) -> String {
    let cluster = &installation.spec().cluster;
    let plain = names::fit(
        &cluster.as_ref().map_or_else(|| package.name.clone(), |member| format!("{}-{member}", package.name)),
    );
    let taken = installation.view.installations().get(&plain).is_some_and(|other| {
        other.spec.package().is_none_or(|source| source.name != package.name) || other.spec.cluster != *cluster
    });
    if taken { names::fit(&format!("{plain}-{}", Digest::of(&(&package.name, cluster)).short())) } else { plain }
}

/// Makes ordinary installations of the automatic ones that an orphaned operator goes on using.
pub async fn retain_dependencies(installation: &Installation, inventory: &Inventory) -> Result<()> {
    for peer in installation.dependencies(inventory) {
        installation.view.installations().remove_label(&peer.name, names::AUTO_INSTALLED).await?;
    }
    Ok(())
}
