//! The custom resources that OLM lets a bundle ship, such as a ServiceMonitor.
//!
//! Their CRD may be older in the cluster than on the author's machine. Under OLM the API server drops the fields that it
//! lacks. An apply would refuse them.

use crate::{
    cluster::{Detail, Path},
    crd::schema,
    install::{installation::Installation, sharing::requirements::find_api},
    manifest::{Declared, ObjectId, Resource, Revision, kinds::crd::Crd},
    olm::format::strays,
    problem::Result,
};

const GROUPS: [&str; 3] = ["monitoring.coreos.com", "console.openshift.io", "autoscaling.k8s.io"];

/// Removes the fields that their CRDs in the cluster lack.
pub async fn drop_unknown_fields(installation: &Installation, revision: &mut Revision) -> Result<()> {
    if revision.package.is_none() {
        return Ok(());
    }
    for place in 0..revision.objects.len() {
        let Declared { id, version, .. } = &revision.objects[place];
        if !GROUPS.contains(&id.group.as_str()) {
            continue;
        }
        let Some(served) = find_api(installation, &id.group, version, &id.kind).await? else { continue };
        let name = served.resource.to_string();
        let crd = installation.observer().await?.get(&Path::named(&Resource::crds(), "", &name), Detail::Full).await?;
        let Some(crd) = crd.filter(|_| revision.get(&ObjectId::crd(&name)).is_none()) else { continue };
        let (mut body, mut removed) = (revision.objects[place].body(), Vec::new());
        schema::remove_unknown(&mut body, Crd(&crd).schema(version), "", &mut removed);
        if let Some(warning) = strays::warning(id, removed) {
            revision.warnings.push(warning);
            revision.objects[place].set_body(&body);
        }
    }
    Ok(())
}
