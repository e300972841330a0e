//! The commands of the daily loop and of an incident.

mod history;
mod owner;
mod plan;
mod plan_prune;
mod prune;
mod status;
mod switches;
mod uninstall;
mod update;

use crate::support::*;

const NEW: [&str; 9] = ["suspend", "resume", "unpin", "retry", "uninstall", "undelete", "owner", "prune", "import"];

#[test]
fn each_command_has_an_example_and_a_shell_completes_the_clusters_names() {
    let lab = Lab::stopped(Plane::main(), "tabbed");
    lab.declare("$-one", json!({}));
    let script = lab.write("completion", lab.cli("completions bash", "").ok());
    let offered = |line: &str| {
        let (words, last) = (line.split(' ').count(), line.rsplit(' ').next().unwrap());
        let test = format!(
            "source {script}; COMP_WORDS=({line}); COMP_CWORD={}; _clap_complete_windlass windlass {last}; echo ${{COMPREPLY[@]}}",
            words - 1
        );
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_windlass")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut shell = std::process::Command::new("bash");
        run(shell.args(["-c", &test]).env("PATH", path).env("KUBECONFIG", "/dev/null").env("NO_PROXY", "*"), "").ok()
    };
    assert_eq!(offered("windlass rollb"), "rollback\n");
    let kubeconfig = lab.plane.folder.join("kubeconfig");
    for command in ["status", "approve", "history", "rollback"].iter().chain(&NEW) {
        assert_has(&lab.cli(&format!("{command} --help"), "").ok(), &["Example", &format!("\n  windlass {command} ")]);
        if !["owner", "import"].contains(command) {
            assert_eq!(
                offered(&format!("windlass {command} --kubeconfig {} tabb", kubeconfig.display())),
                "tabbed-one\n"
            );
        }
    }
    assert_eq!(offered("windlass status tabb"), "\n", "without a cluster there are no names, and no error");
}

#[test]
fn common_slips_are_named() {
    let lab = Lab::new("slips");
    let chart = gzip(&tar(&[("widgets/Chart.yaml", b"name: widgets\n")]));
    lab.write("folder/templates/a.yaml", "{{ if .Values.a }}");
    let folder = lab.write("folder/Chart.yaml", "name: widgets\n").replace("/Chart.yaml", "");
    for path in [lab.write("widgets-1.0.0.tgz", &chart), lab.write("widgets.tar.gz", &chart), folder] {
        lab.cli(&format!("import $ -f {path} -n $"), "").fails("--chart CHART --repository URL");
    }

    let spec = inline([config_map("a", json!({}))]);
    lab.install("$-one", spec.clone());
    let hint = "-n names Windlass's own namespace, which is slips-sys rather than slips, where the operator runs";
    for line in ["status -n $", "status $-one -n $"] {
        assert_has(&lab.cli(line, "").stderr, &[hint, "use `-n slips-sys`"]);
    }
    lab.cli("uninstall $-one -n $ --yes", "").fails(hint);
    lab.cli("plan -f - -n $", &lab.manifest("$-one", spec).to_string()).fails(hint);
    lab.cli("status $", "").fails("that is the namespace of slips-one");
}
