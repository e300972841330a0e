//! `windlass status --grid`: the version of each fleet on each cluster.

use super::view::{phase, view};
use crate::{
    api::{FleetInstallation, MemberCluster},
    cli::shell::{
        Format, access,
        layout::{self, GAP},
        output,
    },
    cluster::Client,
    manifest::Json,
    problem::Result,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// By cluster and fleet, the entry in that fleet's status.
type Grid<'g> = BTreeMap<&'g str, BTreeMap<&'g str, &'g Value>>;

pub(super) async fn show(client: &Client, format: Format) -> Result<()> {
    let fleets = Vec::from_iter(access::list::<FleetInstallation>(client).await?.into_iter().map(view));
    let members = access::list::<MemberCluster>(client).await?;
    let grid = of(&fleets, members.iter().map(|member| member["metadata"]["name"].text()));
    if format == Format::Json {
        let fleets = fleets
            .iter()
            .map(|fleet| json!({"name": fleet["name"], "version": fleet["version"], "phase": phase(fleet)}));
        let clusters = grid.iter().map(|(name, fleets)| json!({"name": name, "fleets": fleets}));
        return output::json(&json!({"fleets": Vec::from_iter(fleets), "clusters": Vec::from_iter(clusters)}));
    }
    if fleets.is_empty() {
        output::tell("No fleets found.");
        return Ok(());
    }
    for fleet in fleets.iter().filter(|fleet| phase(fleet) == "Unknown") {
        output::warn(&format!("the controller has not acted on the latest change of fleet {}", fleet["name"].text()));
    }
    output::show(&text(&fleets, &grid, layout::width()))
}

fn of<'g>(fleets: &'g [Value], members: impl Iterator<Item = &'g str>) -> Grid<'g> {
    let mut grid = Grid::from_iter(members.map(|name| (name, BTreeMap::new())));
    for fleet in fleets {
        for entry in fleet["clusters"].items() {
            grid.entry(entry["name"].text()).or_default().insert(fleet["name"].text(), entry);
        }
    }
    grid
}

/// The version that runs, and what is the matter unless that is Ready on the fleet's release.
fn cell(entry: &Value) -> String {
    let running = entry["version"].as_str().or(entry["revision"].text().get(..10)).unwrap_or("none");
    match (entry["phase"].text(), entry["reason"].text()) {
        _ if entry["message"].is_null() => running.into(),
        (_, "Unplaced") => format!("{running} (Unplaced)"),
        (_, "ClusterUnreachable") => format!("{running} (Unreachable)"),
        ("Ready", _) => format!("{running} (Behind)"),
        (phase, _) => format!("{running} ({phase})"),
    }
}

/// A line for each cluster. The fleets that do not fit beside the others go into a further table.
fn text(fleets: &[Value], grid: &Grid, width: usize) -> String {
    let column = |head: &str, cells: Vec<String>| [vec![head.to_owned()], cells].concat();
    let room = |column: &Vec<String>| column.iter().map(String::len).max().unwrap_or_default() + GAP;
    let names = column("CLUSTER", grid.keys().map(|name| name.to_string()).collect());
    let mut tables: Vec<Vec<Vec<String>>> = Vec::new();
    for fleet in fleets.iter().map(|fleet| fleet["name"].text()) {
        let cells =
            column(fleet, grid.values().map(|row| row.get(fleet).map_or("-".into(), |entry| cell(entry))).collect());
        match tables.last_mut().filter(|table| table.iter().chain([&cells]).map(room).sum::<usize>() <= width + GAP) {
            Some(table) => table.push(cells),
            None => tables.push(vec![names.clone(), cells]),
        }
    }
    let rows = |table: &Vec<Vec<String>>| {
        let rows = (0..names.len()).map(|row| table.iter().map(|column| column[row].clone()).collect());
        layout::columns(width, rows).concat()
    };
    Vec::from_iter(tables.iter().map(rows)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cell_has_the_version_that_runs_and_a_wide_grid_wraps() {
        let entry = |name, version, phase, message: Option<&str>| json!({"name": name, "version": version, "phase": phase, "message": message});
        let dns = [entry("a", "2.0.0", "Ready", None), entry("b", "1.0.0", "Ready", Some("its turn"))];
        let mesh = [entry("a", "0.9.1", "Failed", Some("a pod"))];
        let fleets = [json!({"name": "dns", "clusters": dns}), json!({"name": "mesh", "clusters": mesh})];
        let grid = of(&fleets, ["a", "idle"].into_iter());
        let wide = "\
CLUSTER   dns              mesh
a         2.0.0            0.9.1 (Failed)
b         1.0.0 (Behind)   -
idle      -                -
";
        assert_eq!(text(&fleets, &grid, 41), wide);
        let narrow = text(&fleets, &grid, 40);
        assert!(narrow.starts_with("CLUSTER   dns\n") && narrow.contains("\n\nCLUSTER   mesh\n"), "{narrow}");
    }
}
