//! `windlass plan` leaves nothing behind, however it ends.

use crate::support::*;
use std::process::Stdio;

#[test]
fn a_plan_that_is_interrupted_or_killed_leaves_no_scratch_crd_for_long() {
    let lab = Lab::on(Plane::start(), "killed");
    lab.install("$", inline([crd("Widget")]));
    // Judging a value of the wrong type takes a POST, which the API server holds for two seconds on a new CRD.
    lab.apply(widget("one", json!({"colour": "red"})));
    let narrow = crd_of("Widget", [version("v1", true, json!({"properties": {"colour": {"type": "integer"}}}))]);
    let file = lab.write("next.json", lab.filled(&lab.manifest("$", inline([narrow]))).to_string());
    let copies = || lab.list("crd", "windlass.dev/scratch").len();
    for signal in ["INT", "TERM", "KILL"] {
        let mut command = lab.client_command();
        let mut child =
            command.args(["plan", "-f", &file]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        until("the plan has made a copy", || copies() > 0);
        run(std::process::Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]), "").ok();
        child.wait().unwrap();
        until(&format!("the copies are gone after SIG{signal}"), || copies() == 0);
        let by_controller = lab.requests(0).iter().any(|request| request == "delete customresourcedefinitions");
        assert!(signal == "KILL" || !by_controller, "SIG{signal} left the copy to the controller");
    }
    until("the controller has deleted a copy", || lab.requests(0).contains(&"delete customresourcedefinitions".into()));
}
