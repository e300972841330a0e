//! The fleets and the members, as their watches show them.

use crate::{
    api::{FleetInstallation, MemberCluster},
    fleet::FleetMember,
    resources::ResourceCache,
};
use std::sync::Arc;

#[derive(Clone)]
pub struct Registers {
    pub fleets: Arc<ResourceCache<FleetInstallation>>,
    pub members: Arc<ResourceCache<MemberCluster>>,
}

impl Registers {
    pub(super) fn member(&self, name: &str) -> FleetMember {
        FleetMember { name: name.into(), labels: self.members.get(name).map(|listed| listed.meta.labels.clone()) }
    }

    /// A member that cannot be decoded counts too, or its operator would be uninstalled.
    pub(super) fn all_members(&self) -> impl Iterator<Item = FleetMember> {
        self.members.names(|_| true).map(|name| self.member(&name))
    }
}
