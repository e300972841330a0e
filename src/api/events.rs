//! The reasons of the Events about an installation.

use super::Phase;
use derive_more::Display;

#[derive(Clone, Copy, Debug, Display)]
pub enum EventReason {
    // Its reason is the phase's name.
    #[display("{_0}")]
    Entered(Phase),
    /// The API server gave a warning, such as for a deprecated API.
    AppliedWithWarnings,
    /// A bundle has a flaw that is tolerated, or is deprecated.
    BundleWarning,
    /// A CRD that the release has dropped stays.
    CRDKept,
    /// A CRD's objects cannot be listed before an upgrade, or a chart has no tests to run.
    CheckSkipped,
    /// The installation starts afresh, or is deleted, in another cluster than it was installed in.
    ClusterChanged,
    /// A CRD that stays loses its conversion webhook, and serves only its storage version.
    ConversionRemoved,
    /// Someone has deleted a CRD that had objects, or may have had.
    DataLost,
    /// An installation is made for a required package.
    DependencyInstalled,
    /// Dependents that may hold data are detached from a deleted object.
    DependentKept,
    /// An API did not answer when Windlass looked for what depends on an object that it deletes. Mend its APIService.
    DependentsUnknown,
    /// An object is restored. The message names the fields, and who changed them.
    DriftRepaired,
    /// A revision starts although it harms objects, since `forceRevision` names it.
    FindingsAccepted,
    /// An object passes to another installation.
    HandedOver,
    /// A Helm hook is left out, or `skipHooks`, `regenerate` or `exclude` names something that the release lacks.
    HookSkipped,
    /// A hook's Job or Pod has finished.
    HookSucceeded,
    /// Some APIs did not answer while an inventory was rebuilt, or some objects may be copies.
    InventoryIncomplete,
    /// Windlass's list of the objects was lost or out of date, and is rebuilt from their labels.
    InventoryRebuilt,
    /// A rollback cannot take a CRD or a custom resource back, and goes on.
    LeftBehind,
    /// Someone else's value for a namespace's label or annotation stays.
    NamespaceLabelKept,
    /// A prune or an uninstall leaves an object in the cluster.
    Released,
    /// An object is deleted and created again, since it cannot be updated.
    Replaced,
    /// A part of a retry cannot be done.
    RetryIncomplete,
    /// A retry begins.
    Retrying,
    /// A step goes ahead without a snapshot.
    SnapshotSkipped,
    /// A snapshot is stored.
    SnapshotTaken,
    /// A revision starts although objects lose fields under `status`.
    StatusFieldsPruned,
    /// A CRD's objects have moved to its storage version.
    StorageMigrated,
    /// The operator's own webhook is down, and is made to fail open.
    WebhookOpened,
}
