//! Every operator in a cluster, whoever has installed it, and what is wrong with it. It only gets and lists.
//!
//! `installers` finds the operators, `crds` reads each CRD with its objects' metadata, and `owners` puts the two together.
//! `charts` asks the repositories, and `kubernetes` knows what each version has removed.

mod charts;
mod crds;
mod installers;
mod kubernetes;
mod operator;
mod owners;
mod releases;
mod stale;
mod surveyor;

pub use operator::{Finding, Operator, Origin};
pub use surveyor::Surveyor;

use crate::{cluster::discovery, problem::Result};
use serde::Serialize;

#[derive(Serialize)]
pub struct Survey {
    /// The version that the operators are held against.
    pub kubernetes: String,
    /// The worst first.
    pub operators: Vec<Operator>,
    /// What could not be read, beside what each operator has under `unknown`.
    pub unread: Vec<String>,
}

impl Surveyor<'_> {
    pub async fn survey(self) -> Result<Survey> {
        let running = discovery::kubernetes_version(self.client).await?;
        let kubernetes = self.kubernetes.clone().unwrap_or(running);
        let mut found = self.installers().await;
        let (crds, ()) = tokio::join!(self.crds(), self.ask_repositories(&mut found.operators));
        let mut operators = owners::assign(found, crds);
        self.read_archives(&mut operators).await;
        for operator in &mut operators {
            kubernetes::check(operator, &kubernetes, self.kubernetes.is_some());
            operator.findings.sort();
            operator.crds.sort_by(|a, b| a.name.cmp(&b.name));
        }
        operators.sort_by_cached_key(Operator::rank);
        let mut unread = self.unread.into_inner();
        unread.extend(kubernetes::limit_of_knowledge(&kubernetes));
        unread.sort();
        Ok(Survey { kubernetes, operators, unread })
    }
}
