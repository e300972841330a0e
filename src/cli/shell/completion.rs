//! Completion in a shell. The script calls this program for each Tab, so that it can offer the cluster's own names.

use super::{access::Connection, output};
use crate::{
    api::{ControllerInstallation, FleetInstallation},
    cluster::{Detail, Path},
    manifest::{Json, Resource},
    problem::{Problem, Result},
};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, engine, env::Shells};
use std::time::Duration;

const VARIABLE: &str = "WINDLASS_COMPLETE";
/// A cluster that is down must not freeze the shell.
const PATIENCE: Duration = Duration::from_secs(3);

/// Answers and exits if a shell is asking.
pub fn answer(command: fn() -> clap::Command) {
    if is_called("kubectl_complete-windlass") {
        answer_kubectl(command());
    }
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

/// kubectl finds a plugin by its file name, so a link to this program is one.
pub fn is_called(name: &str) -> bool {
    std::env::args_os().next().is_some_and(|program| std::path::Path::new(&program).ends_with(name))
}

/// kubectl passes the words so far. It wants a candidate on each line, and then 4, which tells it to offer no files.
fn answer_kubectl(mut command: clap::Command) -> ! {
    let (words, folder) = (Vec::from_iter(std::env::args_os()), std::env::current_dir().ok());
    let last = words.len() - 1;
    let found = engine::complete(&mut command, words, last, folder.as_deref()).unwrap_or_default();
    let lines = found.iter().map(|candidate| format!("{}\n", candidate.get_value().display()));
    std::process::exit(output::print(&(String::from_iter(lines) + ":4\n")).is_err().into())
}

pub fn print_script(shell: Shell) -> Result<()> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer =
        shells.completer(&shell.to_string()).ok_or_else(|| Problem::invalid(format!("{shell} is not supported")))?;
    let written = completer.write_registration(VARIABLE, "windlass", "windlass", "windlass", &mut script);
    written.map_err(|error| Problem::invalid(error.to_string()))?;
    output::print(&String::from_utf8_lossy(&script))
}

pub fn installations_and_fleets() -> ArgValueCandidates {
    ArgValueCandidates::new(names)
}

fn names() -> Vec<CompletionCandidate> {
    let listed = async {
        let client =
            Connection { kubeconfig: typed("--kubeconfig").map(Into::into), context: typed("--context") }.client()?;
        let installations = client.list(Path::all(&Resource::of::<ControllerInstallation>()), Detail::Metadata).await?;
        let fleets = client.list(Path::all(&Resource::of::<FleetInstallation>()), Detail::Metadata).await?;
        let names = installations.iter().chain(&fleets).map(|object| object["metadata"]["name"].text());
        Result::<_>::Ok(names.map(CompletionCandidate::new).collect())
    };
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return Vec::new() };
    runtime.block_on(async { tokio::time::timeout(PATIENCE, listed).await.ok()?.ok() }).unwrap_or_default()
}

/// The value of a flag in the line that is being completed. Bash makes a word of the `=`.
fn typed(flag: &str) -> Option<String> {
    let words = std::env::args_os().filter_map(|word| word.into_string().ok());
    let words = Vec::from_iter(words.flat_map(|word| match word.split_once('=') {
        Some((name, value)) if name == flag => vec![name.to_owned(), value.to_owned()],
        _ => vec![word],
    }));
    words.into_iter().skip_while(|word| word != flag).skip(1).find(|word| word != "=")
}
