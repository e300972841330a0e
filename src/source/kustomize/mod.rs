//! Building a kustomization with the real `kustomize` program, which is given only the files that it names.

mod references;

pub use references::{NAMES, Project, gather, join};

use super::Budget;
use crate::{
    blocking::Threads,
    manifest::{
        Json,
        text::{files::File, yaml},
    },
    memory,
    problem::{Problem, Result, clip},
    program::{self, Folder, KUSTOMIZE, Run, Task, no_folder},
};
use serde_json::Value;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

/// In the folder that `kustomize` runs in.
const INPUT: &str = "input";
const OUTPUT: &str = "built.yaml";

static WRITING: Threads = Threads::new(2);

/// Flux has a kind of the same name, whose objects are installed like any others.
pub fn is_kustomization(bytes: &[u8]) -> bool {
    let mut is_object = false;
    let read = yaml::each("", bytes, |document| {
        let api = document.value["apiVersion"].text();
        is_object |= !api.is_empty() && !api.starts_with("kustomize.config.k8s.io/");
        Ok(())
    });
    read.is_err() || !is_object
}

/// Builds a folder of this machine.
pub async fn build_folder(folder: &Path) -> Result<File> {
    let start = folder.canonicalize().map_err(|error| Problem::invalid(format!("{}: {error}", folder.display())))?;
    let mut budget = Budget::INSTALLATION;
    let read = |path: &str| read_file(&Path::new("/").join(path), &mut budget);
    let project = gather(start.to_string_lossy().trim_start_matches('/'), "the file system", read)?;
    project.build(program::TIMEOUT, &mut { Budget::INSTALLATION }).await
}

fn read_file(path: &Path, budget: &mut Budget) -> Result<Option<Vec<u8>>> {
    let failed = |error| Problem::invalid(format!("{}: {error}", path.display()));
    path.is_file().then(|| budget.read(std::fs::File::open(path).map_err(failed)?, failed)).transpose()
}

/// Passes objects through a kustomization. It lies at the top of the file system, and can name only what is `within` these folders.
pub async fn build_objects(objects: &[Value], kustomization: &Value, within: &[PathBuf]) -> Result<File> {
    const OBJECTS: &str = "objects.yaml";
    let (mut kustomization, mut budget) = (kustomization.clone(), Budget::INSTALLATION);
    kustomization.put(&["resources"], vec![OBJECTS]);
    let content = |name: &str| match name {
        OBJECTS => objects.iter().map(yaml::write).collect::<Result<String>>().map(|text| Some(text.into())),
        _ if name == NAMES[0] => Ok(Some(kustomization.to_string().into())),
        _ => match Path::new("/").join(name).canonicalize() {
            Ok(path) if within.iter().any(|folder| path.starts_with(folder)) => read_file(&path, &mut budget),
            _ => Ok(None),
        },
    };
    gather("", "the patches", content)?.build(program::TIMEOUT, &mut { Budget::INSTALLATION }).await
}

impl Project {
    pub async fn build(self, timeout: Duration, budget: &mut Budget) -> Result<File> {
        let (Self { folder, files }, _turn) = (self, memory::program_turn().await);
        let scratch = Folder::new(Task::Kustomize)?;
        let write = move |_| {
            for (name, bytes) in files {
                let path = scratch.path().join(INPUT).join(name);
                std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
                std::fs::write(path, bytes)?;
            }
            Ok(scratch)
        };
        let scratch = WRITING.run(write).await?.map_err(no_folder)?;
        let arguments = ["build", "--output", OUTPUT, &format!("./{INPUT}/{folder}")];
        let run = Run { folder: scratch.path(), arguments: &arguments, input: "", offline: true, timeout };
        // The temporary folder's name would make each try's message a new one.
        let root = format!("{}/{INPUT}/", scratch.path().display());
        KUSTOMIZE.run(run).await.map_err(|problem| {
            Problem::new(problem.reason, clip(&problem.message.replace(&root, ""), 4000)).about("kustomize")
        })?;
        let built = std::fs::File::open(scratch.path().join(OUTPUT)).map_err(no_folder)?;
        let bytes = budget.unpack(move |budget| budget.read(built, no_folder)).await?;
        Ok(File { name: "the output of kustomize".into(), bytes })
    }
}
