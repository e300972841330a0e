//! What a chart's templates see of a cluster.

use crate::cluster::{Client, Error, discovery};
use std::collections::BTreeSet;

#[derive(Clone, PartialEq)]
pub enum Sight {
    /// As at `helm install`, which has created the CRDs of the `crds` folders by then.
    WithOwnCrds,
    Cluster,
    /// As under Argo CD, where `lookup` finds nothing.
    Apis {
        kubernetes: String,
        apis: Vec<String>,
    },
}

impl Sight {
    pub async fn apis_of(client: &Client) -> Result<Self, Error> {
        let mut apis = BTreeSet::new();
        let note = |served: discovery::Served, _: &_| {
            let api = served.resource.api_version();
            apis.extend([format!("{api}/{}", served.kind), api]);
        };
        discovery::each_kind(client, note).await?;
        Ok(Self::Apis { kubernetes: discovery::kubernetes_version(client).await?, apis: apis.into_iter().collect() })
    }
}
