//! The addresses of a Service that no other Service in the cluster can have.

use crate::manifest::Json;
use derive_more::Display;
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Address {
    #[display("node port {_0}")]
    NodePort(u64),
    #[display("cluster IP {_0}")]
    ClusterIp(String),
}

impl Address {
    /// Those that a live Service holds, or that a declared one asks for by name.
    pub fn of(service: &Value) -> BTreeSet<Self> {
        let spec = &service["spec"];
        let ports = spec["ports"].items().iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
        ports.chain([&spec["clusterIP"]]).chain(spec["clusterIPs"].items()).filter_map(Self::read).collect()
    }

    fn read(value: &Value) -> Option<Self> {
        match value {
            Value::String(ip) => (!["", "None"].contains(&ip.as_str())).then(|| Self::ClusterIp(ip.clone())),
            port => port.as_u64().filter(|port| *port > 0).map(Self::NodePort),
        }
    }
}

/// Has a Service ask for any address in place of these, for a dry run while their holder is still there.
pub fn leave_out(service: &mut Value, held: &BTreeSet<Address>) {
    let is_held = |value: &Value| Address::read(value).is_some_and(|address| held.contains(&address));
    if is_held(&service["spec"]["clusterIP"]) || service["spec"]["clusterIPs"].items().iter().any(is_held) {
        service.remove_at("/spec", "clusterIP");
        service.remove_at("/spec", "clusterIPs");
    }
    if is_held(&service["spec"]["healthCheckNodePort"]) {
        service.remove_at("/spec", "healthCheckNodePort");
    }
    for port in service.items_mut("/spec/ports").iter_mut().filter(|port| is_held(&port["nodePort"])) {
        port.remove_at("", "nodePort");
    }
}
