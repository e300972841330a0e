//! The commands that move operators over to Windlass, and retire their installers without deleting an object.

use super::ImportArgs;
use crate::{
    cli::shell::output::printable,
    installer::{argocd, flux},
    manifest::{Json, ObjectId, tracking},
    problem::{Problem, Result},
    survey::{Operator, Origin},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct Script {
    pub text: String,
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
        let text = "#!/bin/sh\nset -e\n\n# Nothing is moved unless Windlass would accept all of it.\n".into();
        let mut script = Self { text, folder: absolute(folder)?, cluster, namespace: args.windlass_namespace.clone() };
        script.windlass(&["plan", "-f", &script.folder.to_string_lossy().into_owned()])?;
        Ok(script)
    }

    fn line(&mut self, words: &[&str]) -> Result<()> {
        let words = words.iter().copied().chain(self.cluster.iter().map(String::as_str));
        self.text += &(shlex::try_join(words).map_err(|error| Problem::invalid(error.to_string()))? + "\n");
        Ok(())
    }

    fn windlass(&mut self, words: &[&str]) -> Result<()> {
        self.line(&[&["windlass"], words, &["-n", &self.namespace.clone()]].concat())
    }

    fn kubectl(&mut self, namespace: &str, words: &[&str]) -> Result<()> {
        self.line(&[&["kubectl", "-n", namespace], words].concat())
    }

    fn comment(&mut self, text: &str) {
        self.text += &format!("# {}\n", printable(text));
    }

    pub fn add<'f>(&mut self, name: &str, operator: &Operator, files: impl Iterator<Item = &'f str>) -> Result<()> {
        self.text += "\n";
        self.comment(&format!("{name}, from {}", operator.installer));
        // Each patch keeps the tool from writing, and from deleting anything when its own resource goes.
        let (declaration, kind, patch) = match &operator.origin {
            Origin::Flux(_, object) => {
                (Some(object), format!("helmreleases.{}", flux::GROUP), r#"{"spec":{"suspend":true}}"#)
            }
            Origin::ArgoCd(object) => {
                let patch = r#"{"metadata":{"finalizers":null},"spec":{"syncPolicy":{"automated":null}}}"#;
                (Some(object), format!("applications.{}", argocd::GROUP), patch)
            }
            _ => (None, String::new(), ""),
        };
        let id = declaration.map(ObjectId::of);
        if let Some(id) = &id {
            // Flux undoes what kubectl's own field managers have set.
            self.kubectl(
                &id.namespace,
                &["patch", &kind, &id.name, "--field-manager", "windlass-import", "--type", "merge", "-p", patch],
            )?;
        }
        for file in files {
            let path = self.folder.join(file).to_string_lossy().into_owned();
            self.line(&["kubectl", "apply", "--server-side", "-f", &path])?;
        }
        self.windlass(&["status", &format!("installation/{name}"), "--wait"])?;
        if let Some(place) = operator.place() {
            self.kubectl(&place.storage, &["delete", "secret", "-l", &format!("owner=helm,name={}", place.name)])?;
        }
        match id {
            Some(id) if declaration.is_some_and(is_made_from_git) => self.comment(&format!(
                "Now remove {id} from Git, or from whatever makes it. Deleted here, it would come back."
            )),
            Some(id) => self.kubectl(&id.namespace, &["delete", &kind, &id.name])?,
            None => {}
        }
        Ok(())
    }
}

fn is_made_from_git(object: &Value) -> bool {
    let metadata = &object["metadata"];
    !tracking::marks(metadata).is_empty()
        || metadata["labels"].get(tracking::INSTANCE).is_some()
        || !metadata["ownerReferences"].items().is_empty()
}
