//! Reaching the stored objects of a CRD with the rights of the installation's account.

use crate::{
    api::Reason,
    cluster::{Client, Detail, Error, Identity, Pages, Path, Purpose},
    manifest::{Json, Resource},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::collections::BTreeSet;

/// All objects of one CRD, at one version.
pub struct Instances {
    pub client: Client,
    pub resource: Resource,
    /// Where they are listed. An empty name stands for the whole cluster.
    namespaces: BTreeSet<String>,
    /// The account, as messages name it. `None` if Windlass acts in its own name.
    account: Option<String>,
}

impl Instances {
    /// Fails unless the account may list them all. `counting` is the purpose under which they may be counted.
    ///
    /// An account that is confined to some namespaces can still look after its own CRD while all objects lie in them.
    pub async fn open(identity: &Identity, counting: Purpose<'_>, resource: Resource) -> Result<Self> {
        // The objects' own warnings, such as about a deprecated version, are not the revision's.
        let client = identity.client(Purpose::Instances).await?.noting(Default::default());
        let account =
            identity.account().map(|account| format!("ServiceAccount {}/{}", account.namespace, account.name));
        let mut instances = Self { client, resource, namespaces: [String::new()].into(), account };
        let confined = instances.account.is_some()
            && identity.is_windlass(counting)
            && !instances.client.may("list", &instances.resource, "", "").await?;
        if confined {
            instances.namespaces.clear();
            let mut pages = identity.client(counting).await?.pages(Path::all(&instances.resource), Detail::Metadata);
            // The API server's message could quote an object that the account may not see.
            let unlisted = |_| Problem::new(Reason::ApplyFailed, format!("cannot list {}", instances.resource));
            while let Some(page) = pages.next().await.map_err(unlisted)? {
                instances
                    .namespaces
                    .extend(page.iter().map(|object| object["metadata"]["namespace"].text().to_owned()));
            }
            instances.demand("list").await?;
        }
        Ok(instances)
    }

    /// Fails unless the account may do `verb` to them all. The message names no namespace, since it may be another's.
    pub async fn demand(&self, verb: &str) -> Result<()> {
        let Some(account) = &self.account else { return Ok(()) };
        for namespace in &self.namespaces {
            if !self.client.may(verb, &self.resource, namespace, "").await? {
                let message =
                    format!("{account} cannot {verb} {} everywhere that they exist; grant it that", self.resource);
                return Err(Problem::new(Reason::Forbidden, message));
            }
        }
        Ok(())
    }

    pub fn pages(&self, detail: Detail) -> InstancePages {
        let lists =
            self.namespaces.iter().map(|namespace| self.client.pages(Path::within(&self.resource, namespace), detail));
        InstancePages { lists: lists.collect(), version: None }
    }
}

pub struct InstancePages {
    lists: Vec<Pages>,
    /// The resourceVersion of the first list. An object that is written later has a higher one.
    pub version: Option<u64>,
}

impl InstancePages {
    pub async fn next(&mut self) -> Result<Option<Vec<Value>>, Error> {
        self.turn(false).await
    }

    /// As `Pages::next_by_size`.
    pub async fn next_by_size(&mut self) -> Result<Option<Vec<Value>>, Error> {
        self.turn(true).await
    }

    async fn turn(&mut self, by_size: bool) -> Result<Option<Vec<Value>>, Error> {
        while let Some(list) = self.lists.last_mut() {
            if let Some(page) = if by_size { list.next_by_size().await } else { list.next().await }? {
                self.version = self.version.or(list.version.parse().ok());
                return Ok(Some(page));
            }
            self.lists.pop();
        }
        Ok(None)
    }
}
