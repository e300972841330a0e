//! Each command, with its flags and examples.

use super::table;
use clap::{Arg, Command};

pub fn page() -> String {
    let mut grammar = crate::cli::grammar();
    grammar.build();
    let commands = Vec::from_iter(grammar.get_subcommands().filter(|command| command.get_name() != "help").cloned());
    let row = |command: &Command| [format!("[`{0}`](#{0})", command.get_name()), text(command.get_about())];
    let index = table(["Command", "Does"], commands.iter().map(row));
    format!("\n{}\n{index}{}", text(grammar.get_after_help()), String::from_iter(commands.into_iter().map(section)))
}

fn text(styled: Option<&clap::builder::StyledStr>) -> String {
    styled.map(ToString::to_string).unwrap_or_default()
}

fn section(mut command: Command) -> String {
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let mut section = format!("\n## {}\n\n{}.\n\n`{usage}`\n", command.get_name(), text(command.get_about()));
    let examples = text(command.get_after_help());
    if !examples.is_empty() {
        section += &format!("\n```sh\n{}\n```\n", Vec::from_iter(examples.lines().skip(1).map(str::trim)).join("\n"));
    }
    let rows = Vec::from_iter(command.get_arguments().filter(|argument| argument.get_id() != "help").map(row));
    if rows.is_empty() { section } else { section + &table(["Argument", "Meaning"], rows) }
}

fn row(argument: &Arg) -> [String; 2] {
    let help = text(argument.get_long_help().or(argument.get_help()));
    assert!(!help.is_empty(), "{argument} has no help");
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let mut meaning = Vec::from_iter(help.split("\n\n").map(|part| part.trim_end_matches('.').to_owned()));
    if argument.get_action().takes_values() {
        let choices =
            Vec::from_iter(argument.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())));
        meaning.extend((!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))));
        meaning.extend(argument.get_env().map(|name| format!("Also read from `{}`", name.display())));
        meaning
            .extend(argument.get_default_values().first().map(|value| format!("The default is `{}`", value.display())));
    }
    [format!("{short}`{argument}`"), meaning.join(". ") + "."]
}
