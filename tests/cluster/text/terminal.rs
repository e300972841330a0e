//! What a terminal gets, and the help.

use crate::support::*;
use std::process::Command;

#[test]
fn long_work_shows_progress_on_a_terminal_and_takes_it_away_again() {
    let lab = Lab::stopped(Plane::main(), "ticking");
    lab.declare("$", json!({}));
    let (line, own) = (["status", "ticking", "--wait", "--timeout", "3s"], lab.client_command());
    let mut terminal = Command::new("python3");
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", PROGRAM]).args(line);
    terminal.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))).filter(|(name, _)| *name != "PATH"));
    let shown = run(terminal.env("TERM", "xterm").env("NO_COLOR", "1"), "").ok();
    assert_has(&shown, &["\r\x1b[Kwaiting for ticking (", "\r\x1b[Kticking: Unknown\r\n"]);
    assert!(!lab.cli(&line.join(" "), "").stderr.contains("waiting for"), "a log gets none");
}

#[test]
fn each_help_fits_100_columns() {
    let grammar = ::windlass::grammar();
    for command in grammar.get_subcommands().map(clap::Command::get_name).chain(["help"]) {
        let arguments = if command == "help" { vec!["help"] } else { vec![command, "--help"] };
        let help = run(windlass().env_remove("COLUMNS").args(arguments), "").ok();
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
    }
}
