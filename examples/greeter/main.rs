//! A small real controller, with a status, a finalizer and a conversion webhook. `examples/greeter.yaml` installs it.

mod conversion;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, CustomResource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::{
        Controller,
        controller::Action,
        finalizer::{self, Event, finalizer},
        watcher,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{sync::Arc, time::Duration};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.windlass.dev", version = "v1", kind = "Greeting", namespaced)]
struct GreetingSpec {
    name: String,
}

async fn reconcile(greeting: Arc<Greeting>, client: Arc<Client>) -> Result<Action, finalizer::Error<kube::Error>> {
    let namespace = greeting.namespace().unwrap_or_default();
    let greetings = Api::<Greeting>::namespaced((*client).clone(), &namespace);
    finalizer(&greetings, "example.windlass.dev/farewell", greeting, |event| async {
        match event {
            Event::Apply(greeting) => greet(&greetings, &greeting).await?,
            Event::Cleanup(greeting) => say_farewell(Api::namespaced((*client).clone(), &namespace), &greeting).await?,
        }
        Ok(Action::await_change())
    })
    .await
}

async fn greet(greetings: &Api<Greeting>, greeting: &Greeting) -> kube::Result<()> {
    let word = std::env::var("GREETING").unwrap_or_else(|_| "Hello".into());
    let (message, ready) = match word.is_empty() {
        true => (None, json!({"type": "Ready", "status": "False", "message": "there is no word to greet with"})),
        false => (Some(format!("{word}, {}!", greeting.spec.name)), json!({"type": "Ready", "status": "True"})),
    };
    let status = json!({"status": {"message": message, "conditions": [ready]}});
    greetings.patch_status(&greeting.name_any(), &PatchParams::default(), &Patch::Merge(status)).await.map(drop)
}

async fn say_farewell(config_maps: Api<ConfigMap>, greeting: &Greeting) -> kube::Result<()> {
    let farewell = ConfigMap {
        metadata: ObjectMeta { name: Some(format!("{}-farewell", greeting.name_any())), ..ObjectMeta::default() },
        data: Some([("message".into(), format!("Goodbye, {}!", greeting.spec.name))].into()),
        ..ConfigMap::default()
    };
    match config_maps.create(&PostParams::default(), &farewell).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        outcome => outcome.map(drop),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(folder) = std::env::var_os("CERTIFICATES") {
        conversion::start(folder.as_ref()).await?;
    }
    let client = Client::try_default().await?;
    Controller::new(Api::<Greeting>::all(client.clone()), watcher::Config::default())
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(2)), Arc::new(client))
        .for_each(|outcome| async move {
            match outcome {
                Ok((greeting, _)) => println!("reconciled {greeting}"),
                Err(error) => eprintln!("{error}"),
            }
        })
        .await;
    Ok(())
}
