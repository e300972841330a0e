//! What an installation of the model can declare, and the objects that the docs promise for it.

use super::objects::custom_resource;
use crate::support::*;
use std::collections::BTreeMap;

pub const INSTALLATIONS: [&str; 3] = ["$-a", "$-b", "$-c"];
pub const SETS: [&str; 2] = ["$-red", "$-blue"];

/// An object that any installation may declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shared {
    WidgetCrd,
    GadgetCrd,
    Settings,
    Limits,
    Service,
    /// A custom resource. It is only declared together with its CRD.
    Widget,
}

/// One of the contents that a shared object can have.
pub type Edition = usize;
pub const EDITIONS: Edition = 3;

impl Shared {
    pub const ALL: [Self; 6] =
        [Self::WidgetCrd, Self::GadgetCrd, Self::Settings, Self::Limits, Self::Service, Self::Widget];
    pub const CRDS: [Self; 2] = [Self::WidgetCrd, Self::GadgetCrd];

    pub fn manifest(self, edition: Edition) -> Value {
        // Each edition has a key of its own, which must go when the edition does.
        let data = json!({"value": edition.to_string(), format!("only-{edition}"): "yes"});
        match self {
            Self::WidgetCrd => crd_edition("Widget", edition),
            Self::GadgetCrd => crd_edition("Gadget", edition),
            Self::Settings => config_map("$/settings", data),
            Self::Limits => config_map("$/limits", data),
            Self::Service => service("$/web", 80 + edition as u16),
            Self::Widget => custom_resource("Widget", "$/declared", edition),
        }
    }

    pub fn reference(self) -> String {
        reference(&self.manifest(0))
    }

    fn content(self, edition: Edition) -> Content {
        let field = |pointer, edition| {
            let manifest = self.manifest(edition);
            manifest.pointer(pointer).unwrap().clone()
        };
        let exactly = |pointer| vec![(pointer, vec![field(pointer, edition)])];
        match self {
            // A CRD that another owner has left wider is used as it is.
            Self::WidgetCrd | Self::GadgetCrd => {
                vec![("/spec/versions", (edition..EDITIONS).map(|wider| field("/spec/versions", wider)).collect())]
            }
            Self::Settings | Self::Limits => exactly("/data"),
            Self::Service => exactly("/spec/ports/0/port"),
            Self::Widget => exactly("/spec"),
        }
    }
}

/// Each edition covers the one before. Going down tightens the schema, so it takes a data check; to or from the last
/// edition the stored objects migrate. Sizes up to 9 are valid in all.
fn crd_edition(kind: &str, edition: Edition) -> Value {
    let narrow = with(sized(), json!({"properties": {"size": {"maximum": 9}}}));
    let wide = with(sized(), json!({"properties": {"weight": {"type": "integer"}}}));
    match edition {
        0 => crd_of(kind, [version("v1", true, narrow)]),
        1 => crd_of(kind, [version("v1", true, wide)]),
        _ => crd_of(kind, [version("v1", false, wide.clone()), version("v2", true, wide)]),
    }
}

/// JSON pointers into an object, each with the values that are right there.
pub type Content = Vec<(&'static str, Vec<Value>)>;

/// The part of a spec that makes a revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub image: usize,
    pub set: &'static str,
    pub shared: BTreeMap<Shared, Edition>,
}

impl Release {
    /// Declares a shared object, or drops it. The Widget brings its CRD, and goes with it.
    pub fn put(&mut self, object: Shared, edition: Option<Edition>) {
        match edition {
            Some(edition) => self.shared.insert(object, edition),
            None => self.shared.remove(&object),
        };
        match (object, edition) {
            (Shared::Widget, Some(_)) => drop(self.shared.entry(Shared::WidgetCrd).or_default()),
            (Shared::WidgetCrd, None) => drop(self.shared.remove(&Shared::Widget)),
            _ => {}
        }
    }

    pub fn spec(&self, name: &str) -> Value {
        let manifests = self.shared.iter().map(|(object, edition)| object.manifest(*edition));
        let (crds, others): (Vec<Value>, Vec<Value>) =
            manifests.partition(|manifest| manifest["kind"] == "CustomResourceDefinition");
        let sources = if others.is_empty() { json!([]) } else { json!([{"inline": others}]) };
        let controller = json!({"name": name, "image": format!("app:{}", self.image)});
        json!({"crds": crds, "sources": sources, "controllers": [controller], "rbac": {"set": self.set}})
    }

    /// Every object of installation `name`, by reference.
    pub fn objects(&self, name: &str) -> BTreeMap<String, Content> {
        let (set, image) = (self.set, format!("app:{}", self.image));
        let is = |pointer, value: Value| (pointer, vec![value]);
        let selector = json!([{"matchLabels": {"windlass.dev/member-of": set}}]);
        let deployment = vec![
            is("/spec/replicas", json!(1)),
            is("/spec/template/spec/containers/0/image", json!(image)),
            is("/spec/template/spec/serviceAccountName", json!(set)),
            is("/spec/template/spec/nodeSelector", Value::Null),
        ];
        let binding = vec![is("/roleRef/name", json!(set)), is("/subjects/0/name", json!(set))];
        let rendered = [
            ("ns $".to_owned(), vec![]),
            (format!("sa $/{set}"), vec![]),
            (format!("cr {set}"), vec![is("/aggregationRule/clusterRoleSelectors", selector)]),
            (format!("cr windlass:{name}"), vec![is("/metadata/labels/windlass.dev~1member-of", json!(set))]),
            (format!("crb windlass:{name}"), binding),
            (format!("role $/windlass:{name}"), vec![is("/rules/0/resources", json!(["leases"]))]),
            (format!("rb $/windlass:{name}"), vec![is("/subjects/0/name", json!(set))]),
            (format!("deploy $/{name}"), deployment),
        ];
        let shared = self.shared.iter().map(|(object, edition)| (object.reference(), object.content(*edition)));
        rendered.into_iter().chain(shared).collect()
    }
}

/// The references of all objects that any release of any installation has.
pub fn every_object() -> std::collections::BTreeSet<String> {
    let shared = BTreeMap::from(Shared::ALL.map(|object| (object, 0)));
    let releases = SETS.map(|set| Release { image: 0, set, shared: shared.clone() });
    releases.iter().flat_map(|release| INSTALLATIONS.map(|name| release.objects(name).into_keys())).flatten().collect()
}
