//! The generated files: `docs/reference` and the CRDs. The test fails while one is stale, and `UPDATE_EXPECT=1` rewrites it.

mod api;
mod commands;
mod metrics;
mod names;

use crate::manifest::text::yaml;
use std::path::Path;

#[test]
fn the_generated_files_are_current() {
    let crds = String::from_iter(crate::api::crds().iter().map(|crd| yaml::write(crd).unwrap()));
    let page =
        |title: &str, source: &str, body: String| format!("# {title}\n\nThis page is generated from {source}.\n{body}");
    for (path, text) in [
        ("crds/windlass.yaml", crds),
        ("docs/reference/api.md", page("API", "the CRDs. `kubectl explain` shows the same", api::page())),
        ("docs/reference/cli.md", page("Command line", "the program's help", commands::page())),
        ("docs/reference/metrics.md", page("Metrics and alerts", "the metrics and the alert rules", metrics::page())),
        ("docs/reference/names.md", page("Reasons, Events and labels", "the source", names::page())),
    ] {
        expect_test::expect_file![Path::new(env!("CARGO_MANIFEST_DIR")).join(path)].assert_eq(&text);
    }
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | "))
    };
    format!(
        "\n{}|{}\n{}",
        line(head.map(String::from)),
        "---|".repeat(N),
        String::from_iter(rows.into_iter().map(line))
    )
}
