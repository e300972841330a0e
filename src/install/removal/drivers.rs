//! The users of a driver that a release declares. They depend on its operator as custom resources do.

use crate::{
    cluster::{Detail, Path, Seen},
    install::installation::Installation,
    manifest::{Digest, Json, ObjectId, Resource},
    problem::{Problem, Result},
};
use serde_json::Value;

struct Users {
    driver: &'static str,
    /// Their group and plural.
    resource: (&'static str, &'static str),
    names: fn(&Value, &str) -> bool,
}

const USERS: [Users; 4] = [
    Users {
        driver: "CSIDriver",
        resource: ("", "persistentvolumes"),
        names: |volume, name| volume["spec"]["csi"]["driver"] == name,
    },
    Users {
        driver: "CSIDriver",
        resource: ("", "pods"),
        names: |pod, name| pod["spec"]["volumes"].items().iter().any(|volume| volume["csi"]["driver"] == name),
    },
    Users {
        driver: "IngressClass",
        resource: ("networking.k8s.io", "ingresses"),
        names: |ingress, name| ingress["spec"]["ingressClassName"] == name,
    },
    Users {
        driver: "RuntimeClass",
        resource: ("", "pods"),
        names: |pod, name| pod["spec"]["runtimeClassName"] == name,
    },
];

pub fn is_driver(id: &ObjectId) -> bool {
    id.built_in_cluster_scoped().is_some() && USERS.iter().any(|users| users.driver == id.kind)
}

/// Says which objects use the driver, if any do, and has the pass repeated when those change.
pub async fn users(installation: &Installation, driver: &ObjectId) -> Result<Option<String>> {
    let client = installation.observer().await?;
    for Users { resource: (group, plural), names, .. } in USERS.iter().filter(|users| users.driver == driver.kind) {
        let resource = Resource::new(group, "v1", plural);
        // The operator's own pods go with it.
        let is_own = |object: &Value| match *plural {
            "pods" => object["metadata"]["namespace"] == installation.spec().namespace,
            _ => installation.engine.owner.owns(&Seen::of(driver, object)),
        };
        let (mut pages, mut count) = (client.pages(Path::all(&resource), Detail::Full), 0);
        while let Some(page) = pages.next().await.map_err(|error| Problem::from(error).about(driver))? {
            count += page.iter().filter(|object| names(object, &driver.name) && !is_own(object)).count();
        }
        if count > 0 {
            let version = pages.version;
            installation.memory.tripwires.on_busy_collection(client, resource, version, Digest::of(&count));
            return Ok(Some(format!("{count} {plural} of {driver}")));
        }
    }
    Ok(None)
}
