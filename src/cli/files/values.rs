//! The flags that give a chart its values, as Helm's do.

use super::input;
use crate::{
    chart::values::{self, assignment},
    installer::WantedChart,
    manifest::text::limits::{Allowance, Meter},
    problem::Result,
    source::Budget,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ValuesArgs {
    /// A values file, or - for standard input; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "paths")]
    values: Vec<PathBuf>,
    /// Values as for `helm --set`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "paths")]
    set: Vec<String>,
}

impl ValuesArgs {
    pub fn are_given(&self) -> bool {
        !self.values.is_empty() || !self.set.is_empty()
    }

    pub fn add_to(&self, chart: &mut WantedChart) -> Result<()> {
        let (meter, mut budget) = (Meter::new(Allowance::VALUES), Budget::INSTALLATION);
        for path in &self.values {
            let file = input::read_file(path, &mut budget)?;
            chart.merge(values::parse(&meter, &file.name, &file.bytes)?);
        }
        for text in &self.set {
            let assigned = assignment::parse(text).map_err(|problem| problem.about("--set"))?;
            assigned.into_iter().for_each(|(path, value)| chart.set(&path, value));
        }
        Ok(())
    }
}
