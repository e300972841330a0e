//! The questions that a plan asks of a tool's rules.

use crate::{
    chart::Sight,
    manifest::{Moment, ObjectId, Resource},
    problem::Problem,
};
use serde_json::Value;

pub trait Tool {
    fn start(&self) -> &Start;

    /// What is done with an object of the new release.
    fn treat(&self, object: &Wanted, old: Option<&Value>, live: Option<&Value>) -> Treatment;

    /// Why an object stays that only the running release has.
    fn spares(&self, id: &ObjectId, old: &Value, live: &Value) -> Option<&'static str>;
}

/// What runs, and how the tool sets out from there.
pub struct Start {
    pub version: Option<String>,
    /// Those that Helm has recorded.
    pub values: Option<Value>,
    /// The objects of the running release, as the tool remembers them. Argo CD remembers only their names.
    pub objects: Vec<Value>,
    /// Where those are that name no namespace.
    pub namespace: String,
    /// The new `.Release.Revision`. An install has 1.
    pub number: u32,
    pub sight: Sight,
    pub manager: &'static str,
    pub creates_namespace: bool,
    /// The release is a Helm release. Helm looks up the kinds of the old and the new objects before it writes any.
    pub is_helms: bool,
    /// What the new release drops is deleted at once, and not only when someone asks for that.
    pub prunes: bool,
    pub warning: Option<String>,
    /// Why nothing at all would be done.
    pub refusal: Option<Problem>,
}

/// An object of the new release.
pub struct Wanted {
    pub id: ObjectId,
    /// `None` if its kind is not served.
    pub resource: Option<Resource>,
    pub body: Value,
    pub is_in_crds_folder: bool,
}

#[derive(Debug, PartialEq)]
pub enum Treatment {
    Write(Write),
    /// It is deleted and made anew, for this reason.
    Recreate(&'static str),
    Hook {
        runs: Vec<(Moment, String)>,
        deletes_first: bool,
    },
    /// It is part of the chart, but is not written, for this reason.
    Leave(&'static str),
    Ignore,
    Refuse(Problem),
}

#[derive(Debug, PartialEq)]
pub struct Write {
    pub method: Method,
    /// With the tool's own marks.
    pub body: Value,
    /// What the tool has last declared, if it knows.
    pub old: Option<Value>,
    /// It is taken over from whoever has made it.
    pub adopts: bool,
    /// If the write is refused as invalid, the object is deleted and made anew.
    pub may_recreate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Server-side, and refused if another manager holds a field that changes.
    Apply,
    ForcedApply,
    /// A patch of what differs from the live object, and of what has been dropped since the old one.
    ThreeWay,
    /// A patch of what differs from the old one.
    TwoWay,
    Replace,
}

impl Method {
    pub fn is_server_side(self) -> bool {
        matches!(self, Self::Apply | Self::ForcedApply)
    }
}
