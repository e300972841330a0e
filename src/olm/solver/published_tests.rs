//! The catalogs in a checkout of an operator repository, from the folder that WINDLASS_BUNDLES names.

use super::*;
use crate::{
    manifest::text::{
        files::{File, is_manifest},
        limits::{Allowance, Meter},
    },
    olm::{
        catalog::index::{Bundle, Edge, PackageListing},
        format::catalog,
    },
    version,
};
use std::path::Path;
use walkdir::WalkDir;

fn reduced_files(folder: &Path) -> Vec<File> {
    let names = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().path().display().to_string());
    let reduce = |name: String| {
        let (mut bytes, file, meter) =
            (Vec::new(), std::fs::File::open(&name).unwrap(), Meter::new(Allowance::CATALOG));
        let keep = |line: &str| {
            bytes.extend(line.as_bytes());
            Ok(())
        };
        catalog::reduce(&name, file, &meter, |error| panic!("{error}"), keep).unwrap();
        File { name, bytes }
    };
    names.filter(|name| is_manifest(name)).map(reduce).collect()
}

/// The entries from which edges that do not go down lead to the head. As in opm, that is the entry which no other names.
fn with_path_to_head<'l>(listing: &'l PackageListing, edges: &'l [Edge]) -> Vec<&'l Bundle> {
    let bundle = |edge: &Edge| listing.bundle(&edge.bundle).unwrap();
    let head = edges.iter().find(|edge| edges.iter().all(|other| !other.from.contains(&edge.bundle))).unwrap();
    let (mut found, mut done) = (vec![head], 0);
    while let Some(&later) = found.get(done) {
        let skips =
            |edge: &Edge| later.skip_range.iter().any(|it| version::satisfies(&bundle(edge).version.to_string(), it));
        for edge in edges.iter().filter(|edge| later.from.contains(&edge.bundle) || skips(edge)) {
            if bundle(edge).version <= bundle(later).version && found.iter().all(|known| known.bundle != edge.bundle) {
                found.push(edge);
            }
        }
        done += 1;
    }
    found.into_iter().map(bundle).collect()
}

/// The bundle at which an installation rests. Its dependencies are taken to be met, since they may be in other catalogs.
fn resting_place(catalogs: &Catalogs, wanted: &PackageSource, start: &Bundle, most_steps: usize) -> Package {
    let mut installed = start.as_release_of(&wanted.name);
    for _ in 0..most_steps {
        let request = SolverRequest::alone(wanted, Some(&installed));
        let next = graph::Graph::new(&request, catalogs).own_releases().unwrap().remove(0).package;
        if next == installed {
            return installed;
        }
        installed = next;
    }
    panic!("{wanted:?} does not rest from {}", start.name);
}

#[test]
#[cfg_attr(not(bundles), ignore = "needs WINDLASS_BUNDLES")]
fn every_channel_leads_to_its_head_and_rests() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join(std::env::var_os("WINDLASS_BUNDLES").unwrap());
    let (mut channels, mut starts, mut astray) = (0, 0, BTreeSet::new());
    for folder in std::fs::read_dir(repository.join("catalogs")).unwrap() {
        let catalogs = tests::load(&reduced_files(&folder.unwrap().path()));
        for (name, listing) in catalogs["only"].as_ref().unwrap().packages.iter() {
            for (channel, edges) in &listing.channels {
                let wanted = PackageSource { name: name.clone(), channel: Some(channel.clone()), ..Default::default() };
                let with_path = with_path_to_head(listing, edges);
                for start in edges.iter().map(|edge| listing.bundle(&edge.bundle).unwrap()) {
                    let end = resting_place(&catalogs, &wanted, start, edges.len());
                    if with_path.iter().any(|it| it.name == start.name) && end.bundle != *with_path[0].name {
                        astray.insert(format!("{name}/{channel} rests at {}, not {}", end.bundle, with_path[0].name));
                    }
                }
                if with_path.len() < edges.len() {
                    println!("{name}/{channel}: {} of {} entries have a path", with_path.len(), edges.len());
                }
                (channels, starts) = (channels + 1, starts + with_path.len());
            }
        }
    }
    println!("{starts} entries with a path, in {channels} channels");
    assert!(starts > 0 && astray.is_empty(), "{astray:#?}");
}
