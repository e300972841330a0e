//! Catalogs of packages, with their bundles in a registry.

use super::*;

pub struct Shop {
    pub lab: Lab,
    pub registry: Registry,
}

impl Shop {
    pub fn open(id: &str) -> Self {
        Self { lab: Lab::on(Plane::noisy(), id), registry: Registry::start() }
    }

    /// Pushes a bundle, and returns its entry for a catalog.
    pub fn bundle(&self, package: &str, version: &str, crd_kind: Option<&str>, mut properties: Vec<Value>) -> Value {
        let objects = self.lab.fill(&stream([csv(package, version)].into_iter().chain(crd_kind.map(crd))));
        let image = self.registry.push_bundle(
            &self.lab.fill(&format!("{package}:{version}")),
            &self.lab.fill(package),
            &objects,
        );
        properties.push(json!({"type": "olm.package", "value": {"packageName": package, "version": version}}));
        properties.extend(crd_kind.map(|kind| api_property("olm.gvk", kind)));
        json!({"schema": "olm.bundle", "package": package, "name": format!("{package}.v{version}"), "image": image, "properties": properties})
    }

    /// Each bundle replaces the one of its package before it.
    pub fn content(&self, bundles: &[&Value]) -> String {
        let mut packages: std::collections::BTreeMap<&str, Vec<Value>> = Default::default();
        for bundle in bundles {
            let entries = packages.entry(text(&bundle["package"])).or_default();
            entries.push(with(
                json!({"name": bundle["name"]}),
                json!({"replaces": entries.last().map(|entry| &entry["name"])}),
            ));
        }
        let described = packages.into_iter().flat_map(|(name, entries)| {
            [
                json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
                json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}),
            ]
        });
        self.lab.fill(&stream(described.chain(bundles.iter().copied().cloned())))
    }

    #[track_caller]
    pub fn stock(&self, name: &str, priority: i32, bundles: &[&Value]) {
        let content = self.content(bundles);
        self.lab.apply(config_map(&format!("$-sys/{name}"), json!({"catalog.yaml": content})));
        self.lab.apply(self.lab.resource(
            "Catalog",
            name,
            json!({"source": {"configMap": {"name": name}}, "priority": priority, "bundles": {"plainHTTP": true}}),
        ));
        self.lab.await_field(
            &format!("catalog {name}"),
            "/status/digest",
            format!("sha256:{}", sha256(content.as_bytes())).into(),
        );
    }

    #[track_caller]
    pub fn await_version(&self, name: &str, version: &str) -> Value {
        self.lab.await_field(&format!("cinst {name}"), "/status/version", version.into());
        self.lab.ready(name)
    }
}

pub fn api_property(kind_of_property: &str, kind: &str) -> Value {
    json!({"type": kind_of_property, "value": {"group": "$.test", "version": "v1", "kind": kind}})
}

pub fn needs(package: &str, range: &str) -> Vec<Value> {
    vec![json!({"type": "olm.package.required", "value": {"packageName": package, "versionRange": range}})]
}

pub fn package(source: Value) -> Value {
    json!({"sources": [{"package": source}]})
}
