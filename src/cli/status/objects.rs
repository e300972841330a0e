//! An inventory's objects, each with its health as it is now.

use crate::{
    api::HealthRule,
    apply::Entry,
    cli::{
        shell::{Access, access},
        subject::Subject,
    },
    cluster::{Client, Detail, ErrorKind},
    health::{self, Health, Rules},
    manifest::Json,
    problem::Result,
    secrets::Secrets,
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) async fn objects(access: &Access, installation: &Subject) -> Result<Vec<Value>> {
    let Some(inventory) = installation.inventory(&access.namespace).await? else { return Ok(Vec::new()) };
    let rules = &Vec::<HealthRule>::deserialize(&installation.spec()["health"]).unwrap_or_default();
    let client = match (&inventory.cluster, &installation.client) {
        (Some(member), hub) => access.member(hub, &access::get(hub, member).await?).await?,
        (None, home) => home.clone(),
    };
    let secrets = Secrets::default();
    secrets.learn(inventory.all_secrets());
    stream::iter(inventory.entries.iter().map(|entry| describe(&client, entry, rules, &secrets)))
        .buffered(8)
        .try_collect()
        .await
}

async fn describe(client: &Client, entry: &Entry, rules: &[HealthRule], secrets: &Secrets) -> Result<Value> {
    let rules = Rules::of(&entry.id, rules);
    let detail = if health::has_status(&entry.id) || rules.apply() { Detail::Full } else { Detail::Metadata };
    let mut described = json!(entry.id);
    described["health"] = match client.get(&entry.path(), detail).await {
        Err(error) if error.kind() == ErrorKind::ConversionWebhookDown => "its conversion webhook is down".into(),
        Err(error) => return Err(error.into()),
        Ok(None) if entry.is_finished_job() => "Completed".into(),
        Ok(None) => "Missing".into(),
        Ok(Some(_)) if entry.digest().is_none() => if entry.is_kept() { "Kept" } else { "Leaving" }.into(),
        Ok(Some(_)) if rules.skips() => "Not checked".into(),
        Ok(Some(live)) => {
            let healths = [health::of(&entry.id, &live), rules.judge(&live)];
            healths.iter().find_map(Health::why).unwrap_or("Ready").into()
        }
    };
    for field in ["name", "health"] {
        described[field] = secrets.hide(described[field].text()).into();
    }
    if !entry.yielded.is_empty() {
        let yielded = entry.yielded.iter().map(|yielded| json!({"field": yielded.field, "manager": yielded.manager}));
        described["yielded"] = yielded.collect();
    }
    Ok(described)
}
