//! What a schema would do to objects: the fields that they would lose, and the rules that they would break.

use super::{
    schema,
    scratch::{Maker, SchemaRules, Scratch},
};
use crate::{
    cluster::{Cause, Client},
    manifest::{Json, kinds::crd::Crd},
    problem::Result,
};
use futures::future::OptionFuture;
use serde_json::{Value, json};

/// From so many objects on, it pays to make a copy of the CRD that judges them in one request.
const MANY: usize = 50;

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
    /// `None` if the schema has rules that hold only for a whole object, or once a batch was refused.
    batches: Option<Scratch<'j>>,
}

impl<'j> Judge<'j> {
    pub fn new(client: &Client, maker: Maker<'j>, crd: Crd<'j>, version: &'j str) -> Self {
        let copy = |rules| Scratch::new(client, maker, crd, version, rules);
        let batches = schema::of_batch(crd.schema(version)).map(|_| copy(SchemaRules::Batch));
        Self { strict: copy(SchemaRules::All), lenient: copy(SchemaRules::Shape), batches }
    }

    /// The harm to each object. A field that only holds a default of `old_schema` is not lost.
    pub async fn harm(&mut self, objects: &[&Value], old_schema: &Value) -> Result<Vec<Harm>> {
        if let Some(harms) = self.harm_if_all_valid(objects, old_schema).await? {
            return Ok(harms);
        }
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

    /// `None` if each object must be judged by itself.
    async fn harm_if_all_valid(&mut self, objects: &[&Value], old_schema: &Value) -> Result<Option<Vec<Harm>>> {
        let Some(batches) = self.batches.as_mut().filter(|_| objects.len() >= MANY) else { return Ok(None) };
        let content = |object: &&Value| {
            let fields = object.fields().filter(|(key, _)| !schema::IDENTITY.contains(&key.as_str()));
            Value::from_iter(fields.map(|(key, value)| (key.clone(), value.clone())))
        };
        let batch = json!({"metadata": {"name": "batch"}, schema::BATCH: Vec::from_iter(objects.iter().map(content))});
        let stored = batches.judge(&[&batch]).await?.pop().and_then(Result::ok).unwrap_or_default();
        let (before, after) = (batch[schema::BATCH].items(), stored[schema::BATCH].items());
        if before.len() != after.len() {
            batches.remove().await;
            self.batches = None;
            return Ok(None);
        }
        let harm = |(before, after)| Harm { lost: schema::lost_fields(before, after, old_schema), ..Harm::default() };
        Ok(Some(before.iter().zip(after).map(harm).collect()))
    }

    pub async fn dismiss(mut self) {
        let batches = OptionFuture::from(self.batches.as_mut().map(Scratch::remove));
        tokio::join!(self.strict.remove(), self.lenient.remove(), batches);
    }
}
