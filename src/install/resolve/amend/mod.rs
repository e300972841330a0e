//! What a revision takes from its cluster, each time that it is about to begin.

mod carry;
mod exemption;
mod used;

use crate::{
    install::{installation::Installation, state::Route},
    made_up::Carried,
    manifest::Revision,
    problem::Result,
    store::Inventory,
};

pub struct Amendments {
    /// A stored copy of the revision is out of date.
    pub any: bool,
    pub carried: Option<Carried>,
}

pub async fn amend(
    revision: &mut Revision,
    installation: &Installation,
    inventory: &Inventory,
    route: Route,
) -> Result<Amendments> {
    let carried = carry::into(revision, installation, inventory, route).await?;
    let renewed = carried.iter().flat_map(|carried| carried.renewed.keys().cloned()).collect();
    let has_used = used::add_to(revision, installation, inventory, renewed).await?;
    let is_home = installation.spec().cluster.is_none();
    let has_exemption = is_home && exemption::add_to(revision, &installation.view.settings().namespace);
    Ok(Amendments { any: carried.is_some() || has_used || has_exemption, carried })
}
