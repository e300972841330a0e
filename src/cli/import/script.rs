//! The commands that move operators over to Windlass, and retire their installers without deleting an object.

use super::ImportArgs;
use crate::{
    chart::record::{HelmRecord, Place},
    cli::shell::layout::printable,
    installer::{argocd, flux},
    manifest::{HelmMarks, Json, ObjectId, marks::tracking},
    problem::{Problem, Result},
    survey::{Operator, Origin},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

const START: &str = r#"#!/bin/sh
set -e

# Whether a chart is still to be moved. The script stops if the command does not print what it did at the import.
is_due() {
  before=$1
  shift
  now=$("$@") || exit
  test -n "$now" || return 1
  test "$now" = "$before" && return
  echo "This is another cluster, or the release has changed since the import: $*" >&2
  exit 1
}

# Nothing is moved unless Windlass would accept all of it.
"#;

/// Argo CD puts back the finalizers that run a chart's uninstall hooks, unless it is told to skip the Application.
const STOP_ARGO: &str = r#"{"metadata":{"finalizers":null,"annotations":{"argocd.argoproj.io/skip-reconcile":"true"}},"spec":{"syncPolicy":{"automated":null}}}"#;
const STOP_FLUX: &str = r#"{"spec":{"suspend":true}}"#;

/// What tells a release, as it was read, from any other and from a later one. It is the last thing that its move deletes.
pub struct State {
    /// The arguments of a `kubectl get`.
    query: Vec<String>,
    answer: String,
}

impl State {
    pub fn of(origin: &Origin, record: Option<&HelmRecord>) -> Self {
        let (query, answer) = match (declaration(origin), record) {
            (Some((object, kind, _)), _) => {
                let (id, history) = (ObjectId::of(object), object["status"]["history"].items());
                // Flux numbers its releases, and Argo CD its syncs.
                let key = if matches!(origin, Origin::Flux(..)) { "version" } else { "id" };
                let numbers = Vec::from_iter(history.iter().filter_map(|entry| Some(entry.get(key)?.to_string())));
                let shown = format!("-o=jsonpath={{.metadata.uid}}{{.status.history[*].{key}}}");
                let answer = format!("{}{}", object["metadata"]["uid"].text(), numbers.join(" "));
                (["-n", &id.namespace, &kind, &id.name, "--ignore-not-found", &shown].map(String::from), answer)
            }
            (None, Some(record)) => {
                let Place { storage, name, .. } = record.place();
                let newest = format!("owner=helm,name={name},version>{}", record.number.saturating_sub(1));
                let query = ["-n", &storage, "secret", "-l", &newest, "-o=jsonpath={.items[*].metadata.uid}"];
                (query.map(String::from), record.uid.clone())
            }
            (None, None) => Default::default(),
        };
        Self { query: query.into(), answer }
    }
}

pub struct Script {
    pub text: String,
    indent: &'static str,
    folder: PathBuf,
    /// The flags that choose the cluster.
    cluster: Vec<String>,
    /// Windlass's own.
    namespace: String,
}

impl Script {
    pub fn new(args: &ImportArgs, folder: &Path) -> Result<Self> {
        let absolute = |path: &Path| std::path::absolute(path).map_err(|error| Problem::invalid(error.to_string()));
        let (connection, mut cluster) = (&args.helm.connection, Vec::new());
        if let Some(file) = &connection.kubeconfig {
            cluster.push(format!("--kubeconfig={}", absolute(file)?.display()));
        }
        cluster.extend(connection.context.iter().map(|context| format!("--context={context}")));
        let mut script = Self {
            text: START.into(),
            indent: "",
            folder: absolute(folder)?,
            cluster,
            namespace: args.windlass_namespace.clone(),
        };
        script.windlass(&["plan", "-f", &absolute(folder)?.to_string_lossy()])?;
        Ok(script)
    }

    fn command(&self, words: &[&str]) -> Result<String> {
        let words = words.iter().copied().chain(self.cluster.iter().map(String::as_str));
        shlex::try_join(words).map_err(|error| Problem::invalid(error.to_string()))
    }

    fn line(&mut self, words: &[&str]) -> Result<()> {
        self.text += &format!("{}{}\n", self.indent, self.command(words)?);
        Ok(())
    }

    fn windlass(&mut self, words: &[&str]) -> Result<()> {
        self.line(&[&["windlass"], words, &["-n", &self.namespace.clone()]].concat())
    }

    fn kubectl(&mut self, namespace: &str, words: &[&str]) -> Result<()> {
        self.line(&[&["kubectl", "-n", namespace], words].concat())
    }

    fn comment(&mut self, text: &str) {
        self.text += &format!("{}# {}\n", self.indent, printable(text));
    }

    pub fn add<'f>(
        &mut self,
        name: &str,
        operator: &Operator,
        state: &State,
        files: impl Iterator<Item = &'f str>,
    ) -> Result<()> {
        self.text += "\n";
        self.comment(&format!("{name}, from {}", operator.installer));
        let check =
            ["is_due", &state.answer, "kubectl", "get"].into_iter().chain(state.query.iter().map(String::as_str));
        self.text += &format!("if {}; then\n", self.command(&Vec::from_iter(check))?);
        self.indent = "  ";
        self.stop_installer(&operator.origin)?;
        for file in files {
            let path = self.folder.join(file).to_string_lossy().into_owned();
            self.line(&["kubectl", "apply", "--server-side", "-f", &path])?;
        }
        self.windlass(&["status", &format!("installation/{name}"), "--wait"])?;
        if let Some(place) = operator.place() {
            self.kubectl(&place.storage, &["delete", "secret", "-l", &format!("owner=helm,name={}", place.name)])?;
        }
        if let Some((object, kind, _)) = declaration(&operator.origin) {
            // It may have been at work on the object when it was stopped.
            self.stop_installer(&operator.origin)?;
            let id = ObjectId::of(object);
            match is_made_by_tool(object) {
                true => self.comment(&format!(
                    "Now remove {id} from Git, or from whatever makes it. Deleted here, it would come back."
                )),
                false => self.kubectl(&id.namespace, &["delete", &kind, &id.name])?,
            }
        }
        self.indent = "";
        self.text += "fi\n";
        Ok(())
    }

    fn stop_installer(&mut self, origin: &Origin) -> Result<()> {
        let Some((object, kind, patch)) = declaration(origin) else { return Ok(()) };
        let ObjectId { namespace, name, .. } = ObjectId::of(object);
        // Flux undoes what kubectl's own field managers have set.
        self.kubectl(
            &namespace,
            &["patch", &kind, &name, "--field-manager", "windlass-import", "--type", "merge", "-p", patch],
        )
    }
}

/// The installer's own resource, its kind, and the patch that keeps the tool from writing and from deleting when that goes.
fn declaration(origin: &Origin) -> Option<(&Value, String, &'static str)> {
    match origin {
        Origin::Flux(_, object) => Some((object, format!("helmreleases.{}", flux::GROUP), STOP_FLUX)),
        Origin::ArgoCd(object) => Some((object, format!("applications.{}", argocd::GROUP), STOP_ARGO)),
        Origin::Helm(_) | Origin::Other => None,
    }
}

fn is_made_by_tool(object: &Value) -> bool {
    let metadata = &object["metadata"];
    !tracking::marks(metadata).is_empty()
        || HelmMarks::on(object).is_some()
        || metadata["labels"].get(tracking::INSTANCE).is_some()
        || !metadata["ownerReferences"].items().is_empty()
}
