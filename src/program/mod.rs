//! Running `helm` and `kustomize` on content that may be hostile. They get no environment, and a cap on time and memory.

#[cfg_attr(not(target_os = "linux"), path = "unconfined.rs")]
mod confinement;
mod folder;

pub use folder::{Folder, Task, no_folder, remove_abandoned};

use crate::{
    api::Reason,
    problem::{Problem, Result, clip},
    version,
};
use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::OnceCell,
};

/// How long a program may take, unless `--render-timeout` says otherwise.
pub const TIMEOUT: Duration = Duration::from_secs(60);

const MAX_MEMORY: u64 = 256 << 20;
const MAX_PRINTED_BYTES: u64 = 1 << 20;
const THREADS: u64 = 2;
const SIGNS_OF_STARVING: [&str; 5] =
    ["out of memory", "cannot allocate memory", "failed to allocate", "stack overflow", "pthread_create failed"];

pub struct Program {
    name: &'static str,
    oldest_major: u64,
    tells_version: &'static [&'static str],
    /// What needs it, to go before its version in a message.
    need: &'static str,
    found: OnceCell<PathBuf>,
}

/// Helm 3's `template` does not take `.Capabilities` from the cluster.
pub static HELM: Program = Program {
    name: "helm",
    oldest_major: 4,
    tells_version: &["version", "--template={{.Version}}"],
    need: "charts need Helm",
    found: OnceCell::const_new(),
};

pub static KUSTOMIZE: Program = Program {
    name: "kustomize",
    oldest_major: 5,
    tells_version: &["version"],
    need: "kustomizations need kustomize",
    found: OnceCell::const_new(),
};

pub struct Run<'r> {
    pub folder: &'r Path,
    pub arguments: &'r [&'r str],
    pub input: &'r str,
    /// On Linux, the program then cannot open a socket.
    pub offline: bool,
    pub timeout: Duration,
}

impl Program {
    /// Returns the beginning of what the program has printed.
    ///
    /// The caller holds a `memory::program_turn`. Dropping the future kills the program.
    /// A failure is `InvalidManifest`, with the program's own message.
    pub async fn run(&self, Run { folder, arguments, input, offline, timeout }: Run<'_>) -> Result<String> {
        let cannot_run = |error| self.cannot_run(error);
        let mut command = bare(self.path().await?, folder);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = if offline { confinement::spawn_offline(&mut command) } else { command.spawn() };
        let mut child = spawned.map_err(cannot_run)?;
        confinement::limit(&child, MAX_MEMORY, THREADS * (timeout.as_secs() + 1)).map_err(cannot_run)?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // If it has ended early, its complaint says why.
                drop(stdin.write_all(input.as_bytes()).await);
            }
        };
        let listen = async {
            let (report, complaint) = tokio::try_join!(beginning(stdout), beginning(stderr))?;
            Ok((report, complaint, child.wait().await?))
        };
        let (name, limit) = (self.name, humantime::format_duration(timeout));
        let too_slow = |_| Problem::invalid(format!("{name} was stopped after {limit}, the limit for rendering"));
        let both = tokio::time::timeout(timeout, async { tokio::join!(feed, listen).1 });
        let (report, complaint, status) = both.await.map_err(too_slow)?.map_err(cannot_run)?;
        if status.success() {
            return Ok(report);
        }
        let message = self.explain(&complaint);
        Err(Problem::invalid(message.unwrap_or_else(|| format!("{name} has ended with {status}"))))
    }

    /// The program's own message, without its log lines and its advice on flags.
    fn explain(&self, complaint: &str) -> Option<String> {
        let after_logs = complaint.split_once("\nError: ").map(|(_, message)| message);
        if let Some(message) = after_logs.or(complaint.strip_prefix("Error: ")) {
            return Some(message.split("\n\nUse --debug").next().unwrap_or_default().trim().into());
        }
        if SIGNS_OF_STARVING.iter().any(|sign| complaint.contains(sign)) {
            let limit = MAX_MEMORY >> 20;
            return Some(format!("{} was stopped at {limit} MiB of memory, the limit for rendering", self.name));
        }
        complaint.lines().find(|line| !line.starts_with("level=") && !line.starts_with('#')).map(String::from)
    }

    async fn path(&self) -> Result<&PathBuf> {
        let Self { name, oldest_major, need, .. } = self;
        let lacking = |why: String| {
            Problem::new(Reason::RequirementMissing, format!("{why}; {need} {oldest_major} or later on the PATH"))
        };
        let find = || async {
            let path = which::which(name).map_err(|_| lacking(format!("there is no {name} program")))?;
            let path = std::path::absolute(path).map_err(|error| self.cannot_run(error))?;
            let answer = bare(&path, Path::new("/")).args(self.tells_version).output().await;
            let answer = answer.map_err(|error| self.cannot_run(error))?;
            let said = String::from_utf8_lossy(if answer.status.success() { &answer.stdout } else { &answer.stderr });
            let why = match version::parse(&said) {
                Some(version) if version.major >= *oldest_major => return Ok(path),
                Some(version) => format!("is version {version}"),
                None => format!("does not tell its version: {}", clip(said.trim(), 200)),
            };
            Err(lacking(format!("{} {why}", path.display())))
        };
        self.found.get_or_try_init(find).await
    }

    fn cannot_run(&self, error: std::io::Error) -> Problem {
        Problem::new(Reason::ApplyFailed, format!("cannot run {}: {error}", self.name))
    }
}

/// Reads a pipe to its end, and keeps what is within the limit.
async fn beginning(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(MAX_PRINTED_BYTES).read_to_end(&mut kept).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(String::from_utf8_lossy(&kept).into_owned())
}

/// The variables keep Go's runtime within the limits. Far below those, it need not collect garbage often.
fn bare(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("GOMEMLIMIT", (MAX_MEMORY / 2).to_string())
        .env("GOGC", "400")
        .env("GOMAXPROCS", THREADS.to_string());
    command.current_dir(folder).kill_on_drop(true);
    command
}
