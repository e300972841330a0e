//! Gauges with a series for each resource, which goes when its labels change and when the resource does.
//!
//! The `prometheus` crate keeps most of a kilobyte for a series, so those are made only for a scrape.

use crate::manifest::Name;
use parking_lot::Mutex;
use prometheus::{
    IntGaugeVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};
use std::sync::{Arc, Weak};

#[derive(Clone)]
pub struct Gauge {
    /// Empty between scrapes.
    scraped: IntGaugeVec,
    samples: Arc<Mutex<Vec<Weak<Sample>>>>,
}

struct Sample {
    labels: Box<[Name]>,
    value: i64,
}

impl Gauge {
    pub(super) fn new(name: &str, help: &str, labels: &[&str]) -> prometheus::Result<Self> {
        Ok(Self { scraped: IntGaugeVec::new(Opts::new(name, help), labels)?, samples: Arc::default() })
    }
}

impl Collector for Gauge {
    fn desc(&self) -> Vec<&Desc> {
        self.scraped.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (samples, scraped) = (self.samples.lock(), &self.scraped);
        for sample in samples.iter().filter_map(Weak::upgrade) {
            let labels = Vec::from_iter(sample.labels.iter().map(Name::as_str));
            scraped.with_label_values(&labels).set(sample.value);
        }
        let families = scraped.collect();
        scraped.reset();
        families
    }
}

#[derive(Default)]
pub struct Series(Option<Arc<Sample>>);

impl Series {
    pub fn show(&mut self, gauge: &Gauge, labels: &[&str], value: i64) {
        let labels: Box<[Name]> = labels.iter().copied().map(Name::from).collect();
        if self.0.as_ref().is_some_and(|shown| (&shown.labels, shown.value) == (&labels, value)) {
            return;
        }
        let mut samples = gauge.samples.lock();
        let sample = self.0.insert(Arc::new(Sample { labels, value }));
        if samples.len() == samples.capacity() {
            samples.retain(|sample| sample.strong_count() > 0);
        }
        samples.push(Arc::downgrade(sample));
    }

    /// 1 while something holds, and no series otherwise.
    pub fn show_if(&mut self, holds: bool, gauge: &Gauge, labels: &[&str]) {
        if holds { self.show(gauge, labels, 1) } else { *self = Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use prometheus::TextEncoder;

    #[test]
    fn a_scrape_has_what_each_resource_showed_last() {
        let gauge = Gauge::new("phase", "Help.", &["name", "phase"]).unwrap();
        let [mut stays, mut goes, mut ends] = [(); 3].map(|()| Series::default());
        for round in 0..100 {
            stays.show(&gauge, &["stays", &format!("p{}", round / 2)], round);
            goes.show(&gauge, &["goes", "p"], 1);
            ends.show_if(round < 99, &gauge, &["ends", "p"]);
            gauge.collect();
        }
        drop(goes);
        let text = TextEncoder::new().encode_to_string(&gauge.collect()).unwrap();
        assert_eq!(Vec::from_iter(text.lines().skip(2)), [r#"phase{name="stays",phase="p49"} 99"#]);
        assert!(gauge.samples.lock().len() < 10);
    }
}
