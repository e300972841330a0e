//! Node ports and cluster IPs that a revision asks for, and that another Service holds.

use crate::{
    apply::{
        Change, Entry, Live, Update,
        addresses::{self, Address},
        removal::Removal,
    },
    cluster::{Detail, Path, Purpose},
    install::installation::Installation,
    manifest::{Class, Declared, ObjectId, Resource, Revision},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use tokio::sync::OnceCell;

type Holders = BTreeMap<Address, ObjectId>;

#[derive(Default)]
pub struct Addresses {
    /// Those that the revision's changed Services name.
    wanted: BTreeSet<Address>,
    /// Those of the Services that go first.
    freed: BTreeSet<Address>,
    pub going_first: Vec<Value>,
    /// Those of the Services that the revision drops, and that stay.
    kept: Holders,
    /// `None` if the account may not list the Services of all namespaces.
    in_cluster: OnceCell<Option<Holders>>,
}

impl Addresses {
    pub fn wanted_by<'d>(changed: impl Iterator<Item = &'d Declared>) -> Self {
        let services = changed.filter(|declared| declared.id.class() == Class::Service);
        Self { wanted: services.flat_map(|service| Address::of(&service.body())).collect(), ..Self::default() }
    }

    /// Notes a Service that the revision drops. Returns an address for which it must go first.
    pub fn note_dropped(&mut self, live: &Value, removal: Removal) -> Option<Address> {
        if removal != Removal::Delete {
            self.kept.extend(holders([live]));
            return None;
        }
        let held = Address::of(live);
        let needed = held.intersection(&self.wanted).next()?.clone();
        self.freed.extend(held);
        self.going_first.push(live.clone());
        Some(needed)
    }

    /// Checks the addresses that a Service newly asks for, and leaves those out of its dry run that will be free by then.
    pub async fn check(
        &self,
        installation: &Installation,
        revision: &Revision,
        entry: &Entry,
        live: Option<&Live>,
        change: &mut Change,
    ) -> Result<()> {
        let (Class::Service, Change::Create(body) | Change::Update(Update { body, .. })) = (entry.id.class(), change)
        else {
            return Ok(());
        };
        let held = live.and_then(|live| live.object.as_ref()).map(Address::of).unwrap_or_default();
        let inherited = &Address::of(body) & &self.freed;
        // That takes a replacement, which no dry run can try while the holder is there.
        if let Some(ip) = inherited.iter().find(|address| live.is_some() && matches!(address, Address::ClusterIp(_))) {
            let way_out = "drop its holder in one revision, and take it in the next";
            return Err(Problem::invalid(format!("{} exists, and cannot move to {ip} at once; {way_out}", entry.id)));
        }
        addresses::leave_out(body, &inherited);
        self.demand_free(installation, revision, entry, &(&Address::of(body) - &held)).await
    }

    /// Fails if another Service holds one of these addresses, as far as the installation's account may know.
    async fn demand_free(
        &self,
        installation: &Installation,
        revision: &Revision,
        entry: &Entry,
        sought: &BTreeSet<Address>,
    ) -> Result<()> {
        let refuse = |holders: &Holders, way_out: &dyn Fn(&ObjectId) -> &'static str| {
            let held = |address| Some((address, holders.get(address).filter(|holder| **holder != entry.id)?));
            sought.iter().find_map(held).map_or(Ok(()), |(address, holder)| {
                Err(Problem::invalid(format!("{}: {holder} holds {address}; {}", entry.id, way_out(holder))))
            })
        };
        refuse(&self.kept, &|_| "the plan keeps that Service, so delete it yourself, or ask for another address")?;
        if sought.is_empty() {
            return Ok(());
        }
        let way_out = |holder: &ObjectId| match revision.get(holder) {
            Some(_) => "have that Service give it up in one revision, and take it in the next",
            None => "delete or change that Service, or ask for another address",
        };
        let client = &installation.engine.identity.client(Purpose::Manage).await?;
        let list = async |namespace: &str| {
            let services = client.list(Path::within(&Resource::core("services"), namespace), Detail::Full).await;
            services.ok().map(|services| holders(&services))
        };
        match self.in_cluster.get_or_init(|| list("")).await {
            Some(in_cluster) => refuse(in_cluster, &way_out),
            None => refuse(&list(&entry.id.namespace).await.unwrap_or_default(), &way_out),
        }
    }
}

fn holders<'s>(services: impl IntoIterator<Item = &'s Value>) -> Holders {
    let of = |service: &Value| {
        let id = ObjectId { kind: "Service".into(), ..ObjectId::of(service) };
        Address::of(service).into_iter().map(move |address| (address, id.clone()))
    };
    services.into_iter().flat_map(of).collect()
}
