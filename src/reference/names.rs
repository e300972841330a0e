//! The names that Windlass leaves in a cluster, each with its doc comment.

use super::table;
use regex::Regex;

pub fn page() -> String {
    let reasons =
        include_str!("../api/status.rs").split("pub enum Reason {").nth(1).unwrap().split('}').next().unwrap();
    let (variant, constant) = (r"(\w+),", r#"pub const \w+: &str = "([a-z.]*windlass\.dev/[a-z-]*)";"#);
    format!(
        "\n## Reasons\n\nThese are on the `Ready` condition. Later versions may add more.\n{}\n## Events\n\n\
        These are in the namespace `default`, and in the log. A change of phase is an Event too, with the phase as its reason.\n{}\n\
        ## Labels, annotations and finalizers\n{}",
        documented(reasons, variant),
        documented(include_str!("../api/events.rs"), variant),
        documented(include_str!("../api/names.rs"), constant),
    )
}

/// `item` matches the line after a doc comment, and captures the name.
fn documented(source: &str, item: &str) -> String {
    let pattern = Regex::new(&format!(r"/// (.*)\n *{item}")).unwrap();
    let mut rows =
        Vec::from_iter(pattern.captures_iter(source).map(|found| [format!("`{}`", &found[2]), found[1].into()]));
    rows.sort();
    table(["Name", "Meaning"], rows)
}
