//! Generated input that Helm and Windlass must make the same of. Neither has a cluster.

mod values;
mod versions;

use crate::{
    seeds::{self, pick},
    support::*,
};
use fastrand::Rng;
use std::{path::Path, process::Command};

const SEEDS: [u64; 3] = [1, 2, 3];

/// A chart whose one ConfigMap has these lines for its data.
fn chart(version: &str, data: &str, more: &[(&str, &[u8])]) -> Vec<u8> {
    let description = format!("{{apiVersion: v2, name: widgets, version: '{version}'}}");
    let seen = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: seen}}\ndata:\n{data}");
    let own = [("widgets/Chart.yaml", description.as_bytes()), ("widgets/templates/seen.yaml", seen.as_bytes())];
    gzip(&tar(&[&own, more].concat()))
}

/// Helm with `folder` for its home, trusting the test's servers.
fn helm_in(folder: &Path) -> Command {
    in_folder(tool("helm"), folder)
}

fn in_folder(mut command: Command, folder: &Path) -> Command {
    std::fs::write(folder.join("authority.pem"), &IDENTITY.0).unwrap();
    command.current_dir(folder).env("HOME", folder).env_remove("XDG_CACHE_HOME").env("KUBECONFIG", "/dev/null");
    command.env("SSL_CERT_FILE", folder.join("authority.pem")).env("NO_PROXY", "*");
    command
}

/// The data of the chart's ConfigMap, or the complaint.
fn seen(ran: Ran) -> Result<Value, String> {
    let is_seen = |object: &Value| object["metadata"]["name"] == "seen";
    if ran.code == 0 {
        Ok(documents(&ran.stdout).into_iter().find(is_seen).unwrap()["data"].take())
    } else {
        Err(ran.stderr)
    }
}
