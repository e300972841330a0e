//! What a schema would do to objects: the fields that they would lose, and the rules that they would break.

use super::{
    schema,
    scratch::{Maker, SchemaRules, Scratch},
};
use crate::{
    cluster::{Cause, Client},
    manifest::crd::Crd,
    problem::Result,
};
use serde_json::Value;

#[derive(Default)]
pub struct Harm {
    /// The paths of the fields that would be pruned.
    pub lost: Vec<String>,
    pub invalid: Vec<Cause>,
    /// The object is so far from the schema that the API server would not say what it loses.
    pub unknown: bool,
}

pub struct Judge<'j> {
    strict: Scratch<'j>,
    /// The API server returns no invalid object, so this copy shows what those lose.
    lenient: Scratch<'j>,
}

impl<'j> Judge<'j> {
    pub fn new(client: &Client, maker: Maker<'j>, crd: Crd<'j>, version: &'j str) -> Self {
        let copy = |rules| Scratch::new(client, maker, crd, version, rules);
        Self { strict: copy(SchemaRules::All), lenient: copy(SchemaRules::Shape) }
    }

    /// The harm to each object. A field that only holds a default of `old_schema` is not lost.
    pub async fn harm(&mut self, objects: &[&Value], old_schema: &Value) -> Result<Vec<Harm>> {
        let verdicts = self.strict.judge(objects).await?;
        let refused = objects.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_err()).map(|(object, _)| *object);
        let mut pruned = self.lenient.judge(&Vec::from_iter(refused)).await?.into_iter();
        let harms = objects.iter().zip(verdicts).map(|(object, verdict)| {
            let (stored, invalid) = match verdict {
                Ok(stored) => (Some(stored), Vec::new()),
                Err(causes) => (pruned.next().and_then(Result::ok), causes),
            };
            let lost = stored.map(|stored| schema::lost_fields(object, &stored, old_schema));
            Harm { unknown: lost.is_none(), lost: lost.unwrap_or_default(), invalid }
        });
        Ok(harms.collect())
    }

    pub async fn dismiss(mut self) {
        tokio::join!(self.strict.remove(), self.lenient.remove());
    }
}
