//! `windlass status --cluster`: all that one member runs.

use super::{
    overview, parts,
    view::{ready, view},
};
use crate::{
    api::{ControllerInstallation, FleetInstallation, MemberCluster},
    cli::shell::{Format, access, output},
    cluster::Client,
    manifest::Json,
    problem::Result,
};
use serde_json::{Value, json};

pub(super) async fn show(client: &Client, name: &str, format: Format) -> Result<()> {
    let mut installations = access::list::<ControllerInstallation>(client).await?;
    installations.retain(|object| object["spec"]["cluster"] == name);
    let installations = Vec::from_iter(installations.into_iter().map(view));
    let fleets = access::list::<FleetInstallation>(client).await?;
    let entry_of = |fleet: &Value| {
        let mut entry = fleet["status"]["clusters"].items().iter().find(|entry| entry["name"] == name)?.clone();
        entry["name"] = fleet["metadata"]["name"].clone();
        Some(entry)
    };
    let fleets = Vec::from_iter(fleets.iter().filter_map(entry_of));
    // Installations may name a member that is not registered, and say so.
    let member = match access::get::<MemberCluster>(client, name).await {
        Err(_) if !installations.is_empty() => json!({"name": name}),
        member => view(json!(member?)),
    };
    if format == Format::Json {
        return output::json(&json!({"member": member, "installations": installations, "fleets": fleets}));
    }
    let mut shown = vec![
        parts::facts(&[
            ("Cluster", name),
            ("Reason", ready(&member)["reason"].text()),
            ("Message", ready(&member)["message"].text()),
            ("Kubernetes", member["kubernetesVersion"].text()),
            // The member may have revoked a token that it refuses.
            (
                "Token ends",
                if ready(&member)["reason"] == "InvalidKubeconfig" { "" } else { member["tokenExpiresAt"].text() },
            ),
        ]),
        if installations.is_empty() {
            "It has no installations.\n".into()
        } else {
            overview::text(&installations, &[])
        },
        parts::section("FLEET", fleets.iter().filter(|entry| !entry["message"].is_null()), ["name", "wave", "message"]),
    ];
    shown.retain(|part| !part.is_empty());
    output::show(&shown.join("\n"))
}
