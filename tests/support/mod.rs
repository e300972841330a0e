//! What the tests stand on: control planes, a Windlass process for each test, and servers on loopback.

mod charts;
mod fixtures;
mod helm_upgrade;
pub mod hook_order;
mod installers;
mod lab;
mod plane;
mod prometheus;
mod proxy;
mod registry;
mod server;
mod shop;
mod trap;

pub use charts::*;
pub use fixtures::*;
pub use helm_upgrade::*;
pub use installers::*;
pub use lab::*;
pub use plane::*;
pub use prometheus::*;
pub use proxy::*;
pub use registry::*;
pub use serde_json::{Value, json};
pub use server::*;
pub use shop::*;
pub use trap::*;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the provider that Windlass itself uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Runtime::new().unwrap()
});

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folder of the pinned programs, which are installed on first use.
static TOOLS: LazyLock<PathBuf> =
    LazyLock::new(|| run(&mut Command::new(project("scripts/tools")), "").ok().trim().into());

pub fn tool(name: &str) -> Command {
    Command::new(TOOLS.join(name))
}

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_windlass");

pub fn windlass() -> Command {
    windlass_at(Path::new(PROGRAM))
}

pub fn windlass_at(program: &Path) -> Command {
    let mut command = Command::new(program);
    // Tests look for whole sentences. Those of the layout take this away.
    command.env("COLUMNS", "100000");
    command.env_remove("WINDLASS_NAMESPACE").env("KUBECONFIG", "/dev/null").env("PATH", &*TOOLS);
    command
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts exit status 1 and this complaint, and returns what was printed all the same.
    #[track_caller]
    pub fn fails(self, complaint: &str) -> String {
        assert!(
            self.code == 1 && self.stderr.contains(complaint),
            "status {}: {}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

/// Waits until `look` succeeds. Its last error is the failure's message.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let patience = std::env::var("WINDLASS_TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap());
    let started = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(last) if started.elapsed().as_secs() > patience => panic!("timed out: {last}"),
            Err(_) => {
                std::thread::sleep((started.elapsed() / 5).clamp(Duration::from_millis(30), Duration::from_millis(500)))
            }
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or_else(|| what.to_owned()));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// `base` with a JSON merge patch.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A digest as text shows it.
pub fn short(digest: &Value) -> &str {
    &text(digest)[..10]
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, bytes)
}

pub fn unbase64(value: &Value) -> Vec<u8> {
    base64::Engine::decode(&base64::engine::general_purpose::STANDARD, text(value)).unwrap()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let options = serde_saphyr::options! { budget: None, emit_comments: false };
    serde_saphyr::read_with_options(&mut yaml.as_bytes(), options).map(Result::unwrap).collect()
}

/// The folder of real input that a variable names. build.rs has the tests ignored that lack theirs.
pub fn folder_in(variable: &str) -> PathBuf {
    project("")
        .join(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; see docs/development.md")))
}
