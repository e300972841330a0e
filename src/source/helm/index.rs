//! Reading a Helm repository's index, which can be tens of megabytes.
//!
//! The index is kept compressed and read as a stream, so only one release is ever parsed at a time.

use crate::{
    problem::{Problem, Result, clip, some_of},
    source::{
        Budget,
        files::archive::{RATION, Rationed},
        net::http::{Server, failed},
    },
    version,
};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use reqwest::{Response, Url};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy};
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::{BufRead, BufReader, Read, Write},
    sync::Arc,
};
use tokio_util::sync::CancellationToken;

const MAX_INDEX_BYTES: usize = 128 << 20;
/// The YAML parser remembers each key of a map, so these bound its memory.
const MAX_CHARTS: usize = 50_000;
const MAX_NAME_BYTES: usize = 253;
const MAX_VERSIONS: usize = 50_000;
const MAX_VERSION_BYTES: usize = 128;
/// How many other versions a message offers.
const OFFERED: usize = 5;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct IndexEntry {
    pub version: String,
    pub digest: Option<String>,
    pub urls: Option<Vec<String>>,
}

/// Versions by chart, within the limit.
#[derive(Default)]
pub struct Versions {
    by_chart: BTreeMap<String, Vec<Box<str>>>,
    count: usize,
}

impl Versions {
    /// Skips what is no version.
    pub fn add(&mut self, chart: &str, text: &str) -> Result<()> {
        if text.len() <= MAX_VERSION_BYTES && version::parse(text).is_some() {
            self.by_chart.entry(chart.into()).or_default().push(text.into());
            self.count += 1;
        }
        if self.count > MAX_VERSIONS {
            return Err(Problem::invalid(format!("more than {MAX_VERSIONS} versions, the limit")));
        }
        Ok(())
    }

    pub fn take(&mut self, chart: &str) -> Arc<[Box<str>]> {
        self.by_chart.remove(chart).unwrap_or_default().into()
    }
}

pub fn address(server: &Server) -> Url {
    let mut address = server.address().clone();
    address.set_path(&format!("{}/index.yaml", address.path().trim_end_matches('/')));
    address
}

pub async fn find(response: Response, chart: &str, version: &str, budget: &mut Budget) -> Result<IndexEntry> {
    let (chart, version) = (chart.to_owned(), version.to_owned());
    read(response, budget, move |index, cancellation| search(index, &chart, &version, cancellation)).await
}

pub async fn versions(response: Response, charts: BTreeSet<String>, budget: &mut Budget) -> Result<Versions> {
    let collect = move |index: &mut dyn Read, cancellation| {
        let (mut versions, mut outcome) = (Versions::default(), Ok(()));
        let mut visit = |chart: &str, release: IndexEntry| {
            outcome = versions.add(chart, &release.version);
            outcome.is_ok()
        };
        scan(index, charts, &mut visit, cancellation).and(outcome).map(|()| versions)
    };
    read(response, budget, collect).await
}

async fn read<T: Send + 'static>(
    mut response: Response,
    budget: &mut Budget,
    parse: impl FnOnce(&mut dyn Read, CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let broken = |error: std::io::Error| Problem::unavailable(error.to_string());
    let (mut encoder, mut packed, mut size) = (GzEncoder::new(Vec::new(), Compression::fast()), Vec::new(), 0);
    while let Some(chunk) = budget.wait_for(response.chunk()).await?.map_err(failed)? {
        size += chunk.len();
        if size > MAX_INDEX_BYTES {
            return Err(Problem::invalid(format!("more than {} MiB, the limit", MAX_INDEX_BYTES >> 20)));
        }
        encoder.write_all(&chunk).map_err(broken)?;
        budget.receive(&mut packed, &std::mem::take(encoder.get_mut()))?;
    }
    budget.receive(&mut packed, &encoder.finish().map_err(broken)?)?;
    let parsed = budget.unpack(move |budget| parse(&mut GzDecoder::new(&packed[..]), budget.cancellation())).await?;
    budget.hold_download(0).map(|()| parsed)
}

/// As with Helm, `1.4.0` finds `v1.4.0` unless the index has that very text.
fn search(index: impl Read, chart: &str, version: &str, cancellation: CancellationToken) -> Result<IndexEntry> {
    // The first of the chart's other versions are the newest.
    let (mut found, mut others) = (None, Vec::new());
    let mut consider = |_: &str, release: IndexEntry| {
        let is_exact = release.version == version;
        if is_exact || found.is_none() && version::names(version, &release.version) {
            found = Some(release);
        } else if others.len() < OFFERED {
            others.push(clip(&release.version, 128));
        }
        !is_exact
    };
    scan(index, [chart.to_owned()].into(), &mut consider, cancellation)?;
    found.ok_or_else(|| {
        Problem::unavailable(match some_of(others, OFFERED, ", ") {
            others if others.is_empty() => "it lists no chart of this name".into(),
            others => format!("no such version; it lists {others}"),
        })
    })
}

/// Passes each release of these charts to `visit`, and reads no further than it must.
fn scan(index: impl Read, charts: BTreeSet<String>, visit: &mut Visit, cancellation: CancellationToken) -> Result<()> {
    let left = Cell::new(RATION);
    let mut search = IndexSearch { due: charts, visit, left: &left, cancellation };
    let mut index = BufReader::new(Rationed { reader: index, left: &left });
    // `helm repo index --json` writes JSON, which a YAML parser cannot read as a stream.
    let is_json = index.fill_buf().is_ok_and(|start| start.trim_ascii_start().starts_with(b"{"));
    let root = IndexVisitor { search: &mut search, level: IndexLevel::Root };
    let read = if is_json {
        root.deserialize(&mut serde_json::Deserializer::from_reader(index)).map_err(|error| error.to_string())
    } else {
        serde_saphyr::with_deserializer_from_reader_with_options(index, yaml_options(), |yaml| root.deserialize(yaml))
            .map_err(|error| error.to_string())
    };
    match read {
        Err(_) if search.due.is_empty() => Ok(()),
        Err(_) if left.get() == 0 => {
            Err(Problem::invalid(format!("one release takes more than {} MiB, the limit", RATION >> 20)))
        }
        read => read.map_err(|error| Problem::unavailable(format!("not a valid index: {}", clip(&error, 300)))),
    }
}

fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::FirstWins,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        // A commit such as `48e9317` passes for a number that is too large.
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: MAX_INDEX_BYTES,
            max_nodes: MAX_INDEX_BYTES,
            max_total_scalar_bytes: MAX_INDEX_BYTES,
            max_recorded_anchor_events: 100_000,
            max_recorded_anchor_bytes: 4 << 20,
        },
    }
}

/// Is given a chart's name and one of its releases, and says whether it wants more.
type Visit<'v> = dyn FnMut(&str, IndexEntry) -> bool + 'v;

struct IndexSearch<'s> {
    /// The charts that have yet to be read. Once there are none, the parser is stopped with an error.
    due: BTreeSet<String>,
    visit: &'s mut Visit<'s>,
    /// How much more the parser may read for the present release.
    left: &'s Cell<u64>,
    cancellation: CancellationToken,
}

impl IndexSearch<'_> {
    fn go_on<E: Error>(&self) -> Result<(), E> {
        self.left.set(RATION);
        if self.due.is_empty() || self.cancellation.is_cancelled() { Err(E::custom("stopped")) } else { Ok(()) }
    }
}

struct IndexVisitor<'w, 's> {
    search: &'w mut IndexSearch<'s>,
    level: IndexLevel<'w>,
}

#[derive(Clone, Copy)]
enum IndexLevel<'l> {
    Root,
    Charts,
    WantedReleases(&'l str),
    OtherReleases,
}

impl<'de> DeserializeSeed<'de> for IndexVisitor<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for IndexVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of releases for each chart, under `entries`")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        for _ in 0..MAX_CHARTS {
            let Some(key) = map.next_key::<String>()? else { return Ok(()) };
            if key.len() > MAX_NAME_BYTES {
                return Err(Error::custom(format!("a name is longer than {MAX_NAME_BYTES} bytes, the limit")));
            }
            match self.level {
                IndexLevel::Root if key == "entries" => {
                    map.next_value_seed(IndexVisitor { level: IndexLevel::Charts, search: self.search })?
                }
                IndexLevel::Charts => {
                    let is_due = self.search.due.contains(&key);
                    let level = if is_due { IndexLevel::WantedReleases(&key) } else { IndexLevel::OtherReleases };
                    map.next_value_seed(IndexVisitor { level, search: self.search })?;
                    self.search.due.remove(&key);
                    self.search.go_on()?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Err(Error::custom(format!("more than {MAX_CHARTS} charts, the limit")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut releases: A) -> Result<(), A::Error> {
        loop {
            if let IndexLevel::WantedReleases(chart) = self.level {
                let Some(release) = releases.next_element::<Option<IndexEntry>>()? else { return Ok(()) };
                if !(self.search.visit)(chart, release.unwrap_or_default()) {
                    self.search.due.clear();
                }
            } else if releases.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
            self.search.go_on()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn digest(index: &str, chart: &str, version: &str) -> Result<String, String> {
        let found = search(index.as_bytes(), chart, version, CancellationToken::new());
        found.map(|release| release.digest.unwrap_or_default()).map_err(|problem| problem.message)
    }

    #[test]
    fn a_release_is_found_in_yaml_and_in_json() {
        let release = |version: &str| json!({"version": version, "digest": version, "annotations": {"a": "1e999"}});
        let entries = json!({"empty": null, "other": [release("9.0.0")], "widgets": [release("v2.0.0"), null, release("v1.0.0"), release("1.0.0")]});
        let index = json!({"apiVersion": "v1", "entries": entries});
        let yaml = crate::manifest::text::yaml::write(&index).unwrap();
        for text in [index.to_string(), format!("\u{feff}{}", yaml.replace('\n', "\r\n")), yaml] {
            assert_eq!(digest(&text, "widgets", "1.0.0").unwrap(), "1.0.0");
            assert_eq!(digest(&text, "widgets", "2.0").unwrap(), "v2.0.0");
            assert!(digest(&text, "widgets", "9.0.0").unwrap_err().contains("it lists v2.0.0"));
            assert!(digest(&text, "gadgets", "1.0.0").unwrap_err().contains("no chart of this name"));
        }
    }

    #[test]
    fn a_hostile_index_is_refused_with_the_cause() {
        let charts: String = (0..=MAX_CHARTS).map(|index| format!("  c{index}: []\n")).collect();
        for (index, cause) in [
            (format!("entries:\n  a:\n  - note: {}\n", "x".repeat(2 << 20)), "1 MiB, the limit"),
            (format!("{{\"entries\": {{\"a\": [[{}0]]}}}}", "0,".repeat(1 << 20)), "1 MiB, the limit"),
            (format!("entries:\n{charts}"), "50000 charts"),
            ("<html>Sign in</html>".into(), "not a valid index"),
        ] {
            let message = digest(&index, "widgets", "1.0.0").unwrap_err();
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }
}
