//! What a schema would do to objects: the fields that they would lose, and the rules that they would break.

use super::{
    schema,
    scratch::{SchemaRules, Scratch, Validation},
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
    pub fn new(client: &Client, actor: &'j str, crd: Crd<'j>, version: &'j str) -> Self {
        let copy = |rules| Scratch::new(client, actor, crd, version, rules);
        Self { strict: copy(SchemaRules::All), lenient: copy(SchemaRules::Shape) }
    }

    /// The harm to each object. A field that only holds a default of `old_schema` is not lost.
    pub async fn harm(&mut self, objects: &[&Value], old_schema: &Value) -> Result<Vec<Harm>> {
        let mut harms = Vec::new();
        for (object, verdict) in objects.iter().zip(self.strict.judge(objects).await?) {
            harms.push(match verdict {
                Validation::Accepted(stored) => {
                    Harm { lost: schema::lost_fields(object, &stored, old_schema), ..Harm::default() }
                }
                Validation::Invalid(invalid) => Harm { invalid, ..Harm::default() },
            });
        }
        let (invalid, harmed): (Vec<&Value>, Vec<&mut Harm>) =
            objects.iter().copied().zip(&mut harms).filter(|(_, harm)| !harm.invalid.is_empty()).unzip();
        for ((object, harm), verdict) in invalid.iter().zip(harmed).zip(self.lenient.judge(&invalid).await?) {
            match verdict {
                Validation::Accepted(stored) => harm.lost = schema::lost_fields(object, &stored, old_schema),
                Validation::Invalid(_) => harm.unknown = true,
            }
        }
        Ok(harms)
    }

    pub async fn dismiss(self) {
        tokio::join!(self.strict.remove(), self.lenient.remove());
    }
}
