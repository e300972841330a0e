//! `windlass join` and `unjoin`: a member's account, its kubeconfig in the hub, and its MemberCluster.

use crate::{
    api::{
        ControllerInstallation, MemberCluster,
        names::{self, JOINED},
    },
    cli::shell::{Access, access, output},
    cluster::{Client, kubeconfig, read_uid},
    fleet::tokens::{self, Claims, Issued, account_name},
    manifest::Json,
    problem::{Problem, Result, some_of},
};
use backon::{ConstantBuilder, Retryable};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::{
    core::v1::{Namespace, Secret, ServiceAccount},
    rbac::v1::ClusterRoleBinding,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, PartialObjectMeta, Patch, PatchParams},
    runtime::wait::{await_condition, conditions::is_deleted},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{fmt::Debug, path::PathBuf, time::Duration};

const PATIENCE: Duration = Duration::from_secs(60);
/// For the cluster that has the name so far, which may well be gone.
const FORMER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Join {
    /// The MemberCluster's name
    #[arg(value_parser = access::dns_label)]
    name: String,
    /// A kubeconfig with admin rights in the member. It is used now, and not stored
    #[arg(long, value_name = "FILE")]
    member_kubeconfig: PathBuf,
    /// The context in that kubeconfig, instead of its current one
    #[arg(long, value_name = "NAME")]
    member_context: Option<String>,
    /// The member's address as the hub reaches it, if that differs from the kubeconfig's
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// How long each token lasts; the member may be out of reach for a day less. It is 14days unless it has joined with another
    #[arg(long, value_name = "DURATION", value_parser = tokens::parse_lifetime)]
    token_lifetime: Option<Duration>,
    /// Give the name to this cluster, though the one that has it still answers. Its installations start afresh here
    #[arg(long)]
    replace: bool,
    /// A label for the MemberCluster; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct Unjoin {
    /// The MemberCluster's name
    #[arg(value_parser = access::dns_label)]
    name: String,
    /// Leave the account in the member, as when the member cannot be reached
    #[arg(long)]
    keep_account: bool,
    #[command(flatten)]
    access: Access,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// For a kind of which only the metadata is read.
type MetaApi<K> = Api<PartialObjectMeta<K>>;

/// Fills in the object's kind, and returns its UID.
async fn apply<K>(api: &MetaApi<K>, mut object: Value, dry_run: bool) -> Result<Option<String>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    (object["apiVersion"], object["kind"]) = (K::api_version(&()).into(), K::kind(&()).into());
    let options = PatchParams { dry_run, ..PatchParams::apply(names::FIELD_MANAGER).force() };
    Ok(api.patch(object["metadata"]["name"].text(), &options, &Patch::Apply(&object)).await?.uid())
}

pub async fn join(args: Join) -> Result<()> {
    let (hub, name) = (args.access.client()?, &args.name);
    let (members, secrets): (MetaApi<MemberCluster>, MetaApi<Secret>) =
        (hub.api(), hub.api().constrain(&args.access.namespace));
    let secret_name = format!("{name}-kubeconfig");
    // Joining again renews the kubeconfig, and must not move the member out of a placement.
    let mut labels = members.get_opt(name).await?.and_then(|known| known.metadata.labels).unwrap_or_default();
    labels.extend(args.labels);
    let registration =
        json!({"metadata": {"name": name, "labels": labels}, "spec": {"kubeconfigSecret": {"name": secret_name}}});
    apply(&members, registration.clone(), true).await?;
    let known = secrets.get_opt(&secret_name).await?;
    if known.as_ref().is_some_and(|secret| !secret.labels().contains_key(JOINED)) {
        return Err(Problem::invalid(format!(
            "Secret {secret_name} exists and was not made by `windlass join`; name it in a MemberCluster, or delete it"
        )));
    }
    let config = access::load(Some(&args.member_kubeconfig), args.member_context.as_deref())?;
    let (member, lifetime) =
        (access::connect(config.clone())?, args.token_lifetime.unwrap_or_else(|| tokens::lifetime(&json!(known))));
    let there = |problem: Problem| problem.about("in the member");
    let uid = read_uid(&member).await.map_err(|error| there(error.into()))?;
    let former = other_holder(&args.access, &hub, name, &uid).await;
    if former.is_some() && !args.replace {
        return Err(Problem::invalid(format!(
            "{name} is another cluster than {}, and still answers; check the kubeconfig, or add --replace to move its installations",
            config.cluster_url
        )));
    }
    make_account(&member, name).await.map_err(there)?;
    let issued = Issued::by(&member, name, lifetime, None).await.map_err(|error| there(error.into()))?;
    let mut secret =
        issued.stored("value", &member_kubeconfig(&config, args.server.as_deref(), &issued.token).to_string());
    let asked = json!({names::TOKEN_LIFETIME: humantime::format_duration(lifetime).to_string()});
    json_patch::merge(
        &mut secret["metadata"],
        &json!({"name": secret_name, "labels": {JOINED: name}, "annotations": asked}),
    );
    apply(&secrets, secret, false).await?;
    apply(&members, registration, false).await?;
    let (token, spare) = (Claims::of(&issued.token), Claims::of(&issued.spare));
    tokens::revoke_older(&member, name, &token, &spare).await.map_err(|error| there(error.into()))?;
    if let Some(former) = former.filter(|_| known.is_some()) {
        remove_account(&former, name).await.map_err(|problem| problem.about("in the cluster that had the name"))?;
    }
    // An API server may be set to grant no more than a day or two.
    if let Some(end) = token.expires.filter(|end| *end < jiff::Timestamp::now() + lifetime * 9 / 10) {
        output::warn(&format!(
            "{name} grants shorter tokens: this one ends at {end}. It must not be out of the hub's reach for longer"
        ));
    }
    output::show(&format!("{name} joined\n"))
}

/// The cluster that has joined under this name, if it answers and has another UID. One that was built anew refuses the token.
async fn other_holder(access: &Access, hub: &Client, name: &str, uid: &str) -> Option<Client> {
    let holder = access.member(hub, &access::get(hub, name).await.ok()?).await.ok()?;
    let held = tokio::time::timeout(FORMER_PATIENCE, read_uid(&holder)).await.ok()?.ok()?;
    (held != uid).then_some(holder)
}

async fn remove_account(member: &Client, name: &str) -> Result<()> {
    let bindings: MetaApi<ClusterRoleBinding> = member.api();
    Ok(bindings.delete_opt(&account_name(name), &DeleteParams::default()).await.map(drop)?)
}

async fn make_account(member: &Client, name: &str) -> Result<()> {
    let (account, namespace) = (account_name(name), names::DEFAULT_NAMESPACE);
    apply::<Namespace>(&member.api(), json!({"metadata": {"name": namespace}}), false).await?;
    let (accounts, metadata) = (member.api().constrain(namespace), json!({"name": account, "labels": {JOINED: name}}));
    let made = apply::<ServiceAccount>(&accounts, json!({"metadata": metadata}), false).await?;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    });
    let bound = apply::<ClusterRoleBinding>(&member.api(), binding, false).await?;
    // The account cannot delete both itself and its rights, so deleting the binding takes the account with it.
    let owner = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "name": account, "uid": bound});
    let owned = Patch::Merge(json!({"metadata": {"uid": made, "ownerReferences": [owner]}}));
    accounts.patch(&account, &PatchParams::default(), &owned).await?;
    Ok(())
}

fn member_kubeconfig(config: &kube::Config, server: Option<&str>, token: &str) -> Value {
    let pem =
        |der: &Vec<u8>| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der));
    let authority =
        config.root_cert.as_ref().map(|certificates| STANDARD.encode(certificates.iter().map(pem).collect::<String>()));
    let mut cluster = json!({"server": server.map_or_else(|| config.cluster_url.to_string(), String::from)});
    let optional = json!({
        "certificate-authority-data": authority,
        "tls-server-name": config.tls_server_name,
        "insecure-skip-tls-verify": config.accept_invalid_certs.then_some(true),
    });
    json_patch::merge(&mut cluster, &optional);
    kubeconfig::single(cluster, json!({"token": token}))
}

pub async fn unjoin(args: Unjoin) -> Result<()> {
    let (hub, name) = (args.access.client()?, &args.name);
    let member = access::get::<MemberCluster>(&hub, name).await?;
    let (uid, reference) = (member.uid().unwrap_or_default(), &member.spec.kubeconfig_secret);
    let installations = access::list::<ControllerInstallation>(&hub).await?;
    let there = installations.iter().filter(|object| object["spec"]["cluster"] == *name);
    let users = some_of(there.map(|object| object["metadata"]["name"].text()), 10, ", ");
    if !users.is_empty() {
        let remedy = "delete them, or take it out of their fleets' placement";
        return Err(Problem::invalid(format!("{name} still has installations: {users}; {remedy}")));
    }
    let (members, secrets): (MetaApi<MemberCluster>, MetaApi<Secret>) =
        (hub.api(), hub.api().constrain(&args.access.namespace));
    let (secret, options) = (secrets.get_opt(&reference.name).await?, &DeleteParams::default());
    let joined =
        secret.is_some_and(|secret| secret.labels().get(JOINED) == Some(name) && reference.namespace.is_none());
    if joined
        && !args.keep_account
        && let Err(error) = remove_account(&args.access.member(&hub, &member).await?, name).await
    {
        let why = format!("cannot remove the account from {name}: {error}; use --keep-account to go on without");
        return Err(Problem::invalid(why));
    }
    members.delete_opt(name, options).await?;
    if joined {
        secrets.delete_opt(&reference.name, options).await?;
    }
    // A watch that breaks is opened again.
    let gone = || await_condition(members.clone(), name, is_deleted(&uid));
    let waited = tokio::time::timeout(PATIENCE, gone.retry(ConstantBuilder::new().with_max_times(10))).await;
    let waited =
        waited.map_err(|_| Problem::invalid("the MemberCluster is still there; is the controller running?"))?;
    waited.map_err(|error| Problem::unavailable(error.to_string()))?;
    output::show(&format!("{name} unjoined\n"))
}
