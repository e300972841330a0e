//! The order in which objects go in and come out.

use crate::manifest::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Foundations,
    Roles,
    Configuration,
    /// Custom resources of other operators.
    ForeignResources,
    Workloads,
    Registrations,
    CustomResources,
}

impl Stage {
    pub fn of(class: Class) -> Self {
        match class {
            Class::Namespace | Class::Crd => Self::Foundations,
            Class::Account | Class::Role => Self::Roles,
            Class::Binding | Class::Secret | Class::Service | Class::Volume | Class::Configuration => {
                Self::Configuration
            }
            Class::Workload | Class::CronJob => Self::Workloads,
            Class::Webhook | Class::ApiService => Self::Registrations,
            Class::Custom => Self::CustomResources,
        }
    }
}

/// Custom resources go first, while the controller that runs their finalizers still has its rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Teardown {
    CustomResources,
    Crds,
    Registrations,
    Workloads,
    /// These go before the roles that feed them, so that no aggregation into them is under way.
    AggregatedRoles,
    Rest,
}

impl Teardown {
    pub const ALL: [Self; 6] =
        [Self::CustomResources, Self::Crds, Self::Registrations, Self::Workloads, Self::AggregatedRoles, Self::Rest];

    pub fn of(class: Class) -> Self {
        match Stage::of(class) {
            Stage::CustomResources | Stage::ForeignResources => Self::CustomResources,
            Stage::Foundations if class == Class::Crd => Self::Crds,
            Stage::Registrations => Self::Registrations,
            Stage::Workloads => Self::Workloads,
            Stage::Foundations | Stage::Roles | Stage::Configuration => Self::Rest,
        }
    }
}
