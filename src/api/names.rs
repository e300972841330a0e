//! Labels, annotations and other names that Windlass leaves in a cluster. Released names never change.

use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// On every object that Windlass manages.
pub const MANAGED: &str = "windlass.dev/managed";
/// Followed by an installation's name, on each of its objects.
pub const OWNER_PREFIX: &str = "owner.windlass.dev/";
/// On the shared role and account of a set; the value is the set's name.
pub const SET: &str = "windlass.dev/set";
/// On a member's role; the shared role aggregates by it.
pub const MEMBER_OF: &str = "windlass.dev/member-of";
/// On a fleet's installations, its record and its copies; the value is the fleet's name.
pub const FLEET: &str = "windlass.dev/fleet";
/// On an installation that was made for a dependency. Remove it to keep the installation.
pub const AUTO_INSTALLED: &str = "windlass.dev/auto-installed";
/// On stored records and imported ConfigMaps; the value is the installation's name.
pub const INSTALLATION: &str = "windlass.dev/installation";
/// On a stored revision.
pub const REVISION: &str = "windlass.dev/revision";
/// On what `windlass join` makes, so that nothing else is renewed or removed. The value is the member's name.
pub const JOINED: &str = "windlass.dev/joined";
/// On the Secrets of a snapshot; the value is the installation's name.
pub const SNAPSHOT_OF: &str = "windlass.dev/snapshot-of";
/// On what the revisions of a fleet have in common, and on those revisions; the value is the fleet's name.
pub const SHARED: &str = "windlass.dev/shared";
/// On a leader's Lease, with the value `true`. An annotation of the same name has its `--selector`, or is empty.
pub const SELECTOR: &str = "windlass.dev/selector";
/// On a scratch CRD; the value says which process made it.
pub const SCRATCH: &str = "windlass.dev/scratch";

/// The digest of an object as declared, so that metadata alone tells whether it is up to date.
pub const DIGEST: &str = "windlass.dev/digest";
/// The installation that last applied an object, its member, and a hash of the object's name, which no copy shares.
pub const APPLIED_BY: &str = "windlass.dev/applied-by";
/// Followed by an installation's name. The value is the digest that it is waiting to give a shared object.
pub const WANTS_PREFIX: &str = "wants.windlass.dev/";
/// On the object of a hook; the value tells one run of the hook from another.
pub const HOOK_RUN: &str = "windlass.dev/hook-run";
/// Followed by an installation's name, on a namespace that it runs in and does not manage.
pub const GUARDED_PREFIX: &str = "guarded.windlass.dev/";
/// Yours to set, on a CRD or a namespace: with the value `true`, the guard lets the object be deleted, until you remove this.
pub const CONFIRM_DELETE: &str = "windlass.dev/confirm-delete";
/// On a CRD that someone deleted and Windlass created again, until a restore. Remove it to dismiss the message.
pub const DATA_LOST: &str = "windlass.dev/data-lost";
/// On an installation: when a snapshot of it was last written to a file.
pub const SNAPSHOT_SAVED: &str = "windlass.dev/snapshot-saved";
/// On the record that `windlass eject` writes for Helm; the value is the revision.
pub const EJECTED: &str = "windlass.dev/ejected";
/// Yours to set: any value but `false` makes an object data, which no upgrade deletes.
pub const KEEP: &str = "windlass.dev/keep";
/// On a Secret: the keys whose values the chart made up, with commas between them.
pub const MADE_UP: &str = "windlass.dev/made-up";
/// On a Secret with made-up values: a digest of each text in `regenerate` that has been acted on.
pub const REGENERATED: &str = "windlass.dev/regenerated";
/// On a Secret: the made-up authority of its certificate, in base64, if no Secret has that.
pub const ISSUER: &str = "windlass.dev/issuer";
/// On a pod template; it changes when a made-up value that the pods read is renewed, which restarts them.
pub const RENEWED: &str = "windlass.dev/renewed";
/// The options against pruning by Argo CD or Flux that Windlass has added to an object. They do not make it data.
pub const SHIELD: &str = "windlass.dev/shield";
/// On a CRD that someone else created.
pub const ADOPTED: &str = "windlass.dev/adopted";
/// On an installation that `windlass uninstall` deletes, which then starts without delay. The value is its UID.
pub const UNINSTALL_NOW: &str = "windlass.dev/uninstall-now";
/// Yours to set, on an installation. Each new value has it tried again at once.
pub const RETRY: &str = "windlass.dev/retry";
/// Ends that value if the post hooks are to run again too.
pub const RETRY_HOOKS: &str = " hooks";
/// On an installation that is suspended because its fleet is.
pub const SUSPENDED_WITH_FLEET: &str = "windlass.dev/suspended-with-fleet";
/// On a fleet's installation whose deletionPolicy `windlass uninstall` has set. The template's then does not replace it.
pub const OWN_DELETION_POLICY: &str = "windlass.dev/own-deletion-policy";
/// On a fleet's installation: the revision that it ran under each of the fleet's earlier releases, as JSON.
pub const RAN: &str = "windlass.dev/ran";
/// On an inventory, while `windlass undelete` makes its installation anew.
pub const UNDELETION: &str = "windlass.dev/reprieve";
/// On a member's kubeconfig: how long each of its tokens is to last.
pub const TOKEN_LIFETIME: &str = "windlass.dev/token-lifetime";
/// On a member's kubeconfig: when its token was issued. Without it, the token is renewed at once.
pub const TOKEN_RENEWED: &str = "windlass.dev/token-renewed";
/// On a pod template; it changes with the serving certificate, which restarts the pods.
pub const CERTIFICATE: &str = "windlass.dev/certificate";

/// How the API group of a scratch CRD ends.
pub const SCRATCH_GROUP: &str = ".scratch.windlass.dev";
/// The finalizer of installations, fleets and members.
pub const FINALIZER: &str = "windlass.dev/uninstall";
/// Keeps the garbage collector from the dependents of a deleted object until those that must stay are detached.
pub const HOLD_FINALIZER: &str = "windlass.dev/spare-dependents";
pub const FIELD_MANAGER: &str = "windlass";
pub const RESTORE_MANAGER: &str = "windlass-restore";
pub const DEFAULT_NAMESPACE: &str = "windlass-system";
pub const DEFAULT_SET: &str = "windlass-common";

pub fn owner_label(installation: &str) -> String {
    format!("{OWNER_PREFIX}{installation}")
}

/// Whether a label or annotation is one that Windlass keeps on the objects that it manages.
pub fn is_bookkeeping(key: &str) -> bool {
    [MANAGED, DIGEST, APPLIED_BY, HOOK_RUN, DATA_LOST].contains(&key)
        || key.starts_with(OWNER_PREFIX)
        || key.starts_with(WANTS_PREFIX)
}

/// A valid name for an installation that Windlass makes. One that has to be changed or cut gets a hash.
pub fn fit(name: &str) -> String {
    let clean: String = name
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' })
        .collect();
    if clean == name && name.len() <= 63 && name.trim_matches('-') == name {
        return clean;
    }
    let hash = hex::encode(&Sha256::digest(name)[..5]);
    format!("{}-{hash}", clean[..clean.len().min(52)].trim_matches('-')).trim_start_matches('-').to_owned()
}

/// The labels that an installation made on another's behalf gets from it, so that both are in one shard.
///
/// Those by which GitOps tools know their own objects are left out, or they would prune it.
pub fn inheritable(labels: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let tracking = [
        "app.kubernetes.io/instance",
        "app.kubernetes.io/managed-by",
        "argocd.argoproj.io/",
        "toolkit.fluxcd.io/",
        "applyset.kubernetes.io/",
        OWNER_PREFIX,
    ];
    let inherited =
        |key: &str| ![FLEET, AUTO_INSTALLED, MANAGED].contains(&key) && !tracking.iter().any(|mark| key.contains(mark));
    labels.iter().filter(|(key, _)| inherited(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}
