//! Renewing made-up certificates. Each keeps its key, and what was trusted stays so until it expires.

use super::x509::{self, Certificate, Key};
use jiff::Timestamp;
use rcgen::Error;
use std::collections::BTreeSet;

/// One that lives for less could be due again before its renewal has rolled out.
const SHORTEST_LIFE: i64 = 3600;

pub struct Renewal<'r> {
    /// As the chart would make them now.
    pub fresh: &'r [String],
    pub values: &'r mut [String],
    /// Whether a value is the cluster's, and not new.
    pub is_live: &'r dyn Fn(usize) -> bool,
    /// A value as the chart made it for the revision before.
    pub former: &'r dyn Fn(usize) -> Option<&'r String>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Renewed {
    pub numbers: BTreeSet<usize>,
    /// When the next one is due.
    pub next: Option<Timestamp>,
}

impl Renewal<'_> {
    pub fn run(mut self) -> Result<Renewed, Error> {
        let (before, mut next) = (self.values.to_vec(), None);
        let roots =
            (0..self.fresh.len()).filter(|number| x509::is_signed_by(&self.fresh[*number], &self.fresh[*number]));
        for root in Vec::from_iter(roots) {
            let is_below = |leaf: &usize| *leaf != root && x509::is_signed_by(&self.fresh[*leaf], &self.fresh[root]);
            let leaves = Vec::from_iter((0..self.fresh.len()).filter(is_below));
            self.renew_family(root, &leaves)?;
            let looked_after = leaves.iter().chain([&root]).filter(|number| self.is_the_charts(**number));
            let dues = looked_after.filter_map(|number| Some(Certificate::parse(&self.values[*number])?.due()));
            next = dues.filter(|due| *due > self.now).chain(next).min();
        }
        let numbers = (0..before.len()).filter(|number| before[*number] != self.values[*number]).collect();
        Ok(Renewed { numbers, next })
    }

    fn renew_family(&mut self, root: usize, leaves: &[usize]) -> Result<(), Error> {
        let (Some(wanted), root_key) = (Certificate::parse(&self.fresh[root]), self.key_of(root)) else {
            return Ok(());
        };
        // The certificates below it name it, so an authority keeps its subject.
        let renewed_root = Certificate::parse(&self.values[root]).filter(|_| wanted.is_authority).unwrap_or(wanted);
        let is_root_due = self.is_due(root);
        if let Some(key) = root_key.as_ref().filter(|_| is_root_due) {
            self.trust(root, &renewed_root.self_signed(key, key.id.clone(), self.now)?);
        }
        let (mut stand_in, mut due) = (None, Vec::new());
        for &leaf in leaves {
            let is_new_pair = (self.is_live)(leaf) != (self.is_live)(root);
            let is_untrusted = is_new_pair && !x509::is_signed_by(&self.values[leaf], &self.values[root]);
            if self.is_the_charts(leaf) && (self.is_due(leaf) || is_untrusted || is_root_due && root_key.is_none()) {
                due.push(leaf);
            } else if is_untrusted {
                let chain = self.values[leaf].clone();
                self.values[root] = chain + &self.values[root];
            }
        }
        for leaf in due {
            let Some((wanted, key)) = Certificate::parse(&self.fresh[leaf]).zip(self.key_of(leaf)) else { continue };
            self.values[leaf] = match (&root_key, &mut stand_in) {
                (Some(root_key), _) => wanted.signed(&key, &self.values[root], root_key, self.now)?,
                (None, Some(stand_in)) => wanted.signed(&key, &self.values[root], stand_in, self.now)?,
                // Most charts keep no authority's key, so a new authority is trusted beside the old.
                (None, unmade) => {
                    let stand_in = unmade.insert(rcgen::KeyPair::generate()?);
                    let authority = Certificate::parse(&self.fresh[root]).ok_or(Error::CouldNotParseCertificate)?;
                    self.trust(root, &authority.self_signed(stand_in, None, self.now)?);
                    wanted.signed(&key, &self.values[root], stand_in, self.now)?
                }
            };
        }
        Ok(())
    }

    /// Puts a new certificate at the head of a value, before those that have yet to expire.
    fn trust(&mut self, number: usize, new: &str) {
        let is_valid = |old: &String| Certificate::parse(old).is_some_and(|old| old.expires > self.now.as_second());
        self.values[number] = x509::split(new).chain(x509::split(&self.values[number]).filter(is_valid)).collect();
    }

    fn key_of(&self, number: usize) -> Option<Key> {
        let certificate = Certificate::parse(&self.values[number])?;
        self.values.iter().filter(|value| value.contains("PRIVATE KEY")).find_map(|pem| certificate.key(pem))
    }

    /// One that a person has put in its place has another issuer, and is left alone.
    fn is_the_charts(&self, number: usize) -> bool {
        let Some(live) = Certificate::parse(&self.values[number]) else { return false };
        let made = [Some(&self.fresh[number]), (self.former)(number)].into_iter().flatten();
        made.filter_map(|pem| Certificate::parse(pem))
            .any(|made| made.issuer == live.issuer && made.life >= SHORTEST_LIFE)
    }

    fn is_due(&self, number: usize) -> bool {
        let parsed = Certificate::parse(&self.values[number]).zip(Certificate::parse(&self.fresh[number]));
        let Some((live, wanted)) = parsed.filter(|_| self.is_the_charts(number)) else { return false };
        let differs = |other: &Certificate| (&other.subject, &other.names) != (&wanted.subject, &wanted.names);
        let former = (self.former)(number).and_then(|pem| Certificate::parse(pem));
        let is_renamed = !wanted.is_authority && differs(&live) && former.as_ref().is_none_or(differs);
        is_renamed || live.due() <= self.now
    }
}
