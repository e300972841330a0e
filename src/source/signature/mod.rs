//! The public keys that `verify` names, and what they must have signed. No transparency log is asked.

mod cosign;

use super::{Budget, oci::registry::Registry};
use crate::{
    api::Reason,
    memory,
    problem::{Problem, Result, clip},
    program::{Folder, HELM, Run, Task, no_folder},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use cosign::{PublicKey, Signing};
use rustls::pki_types::pem::PemObject;
use std::time::Duration;

const PGP_BLOCK: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
/// Each is tried on each signature.
const MAX_KEYS: usize = 16;

pub struct Keys {
    /// Where they are, for messages.
    place: String,
    kind: KeyKind,
}

enum KeyKind {
    Cosign(Vec<PublicKey>),
    /// A binary keyring, the only form that Helm reads.
    Pgp(Vec<u8>),
}

impl Keys {
    pub fn read(place: String, bytes: &[u8]) -> Result<Self> {
        let unusable = |why: &str| refusal(format!("{place} {why}"));
        let kind = match str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')) {
            Ok(text) if text.contains("PRIVATE KEY") => {
                return Err(unusable("holds a private key; give the public one"));
            }
            Ok(text) if text.contains(PGP_BLOCK) => {
                KeyKind::Pgp(dearmor(text).ok_or_else(|| unusable("holds a damaged PGP key"))?)
            }
            // Each packet of PGP starts with this bit.
            Err(_) if bytes[0] & 0x80 != 0 && bytes[0] < 0xfe => KeyKind::Pgp(bytes.into()),
            text => {
                // `cat` runs two files together if the first lacks its last line break.
                let text = text.unwrap_or_default().replace("-----BEGIN", "\n-----BEGIN");
                let keys = PublicKey::pem_slice_iter(text.as_bytes());
                let keys = keys.collect::<Result<Vec<_>, _>>().ok().filter(|keys| !keys.is_empty());
                let keys =
                    keys.ok_or_else(|| unusable("holds neither a cosign public key nor what `gpg --export` prints"))?;
                if keys.len() > MAX_KEYS {
                    return Err(unusable(&format!("holds more than {MAX_KEYS} keys, the limit")));
                }
                KeyKind::Cosign(keys)
            }
        };
        Ok(Self { place, kind })
    }

    pub fn is_pgp(&self) -> bool {
        matches!(self.kind, KeyKind::Pgp(_))
    }

    pub async fn check_artifact(&self, registry: &mut Registry, digest: &str, budget: &mut Budget) -> Result<()> {
        let place = &self.place;
        let KeyKind::Cosign(keys) = &self.kind else {
            return Err(refusal(format!("{place} holds a PGP key, which only a chart's provenance file can have")));
        };
        Err(refusal(match cosign::check(keys, registry, digest, budget).await? {
            Signing::Signed => return Ok(()),
            Signing::Unsigned => format!("{digest} has no cosign signature"),
            Signing::OtherKey => format!("{digest} is not signed by a key in {place}"),
            Signing::OtherContent => format!("the signature of {digest} by the key in {place} is for other content"),
        }))
    }

    /// The same for the digest that a tag had once. Whoever checks the tag with cosign would be puzzled if that has moved.
    pub async fn check_tagged(&self, registry: &mut Registry, digest: &str, budget: &mut Budget) -> Result<()> {
        let Err(problem) = self.check_artifact(registry, digest, budget).await else { return Ok(()) };
        let moved = registry.digest(None, budget).await.ok().filter(|now| now != digest);
        let Some(now) = moved else { return Err(problem) };
        let message = format!("{problem}; its tag has moved since, which `@{now}` in the reference would follow");
        Err(Problem::new(problem.reason, message))
    }

    /// `name` is the file that the provenance must vouch for, so a signed chart cannot pass for another version.
    pub async fn check_chart(
        &self,
        name: &str,
        archive: &[u8],
        provenance: Option<&[u8]>,
        timeout: Duration,
    ) -> Result<()> {
        let place = &self.place;
        let KeyKind::Pgp(keyring) = &self.kind else {
            return Err(refusal(format!("{place} holds a cosign key, which only a chart in a registry can have")));
        };
        let provenance = provenance.ok_or_else(|| refusal("it has no provenance file".into()))?;
        let (_turn, folder) = (memory::program_turn().await, Folder::new(Task::Verify)?);
        let name = name.rsplit('/').next().unwrap_or_default();
        for (file, bytes) in [(name, archive), (&format!("{name}.prov"), provenance), ("keyring", keyring)] {
            std::fs::write(folder.path().join(file), bytes).map_err(no_folder)?;
        }
        let arguments = ["verify", "--keyring=keyring", "--", name];
        let run = Run { folder: folder.path(), arguments: &arguments, input: "", offline: true, timeout };
        HELM.run(run).await.map(drop).map_err(|problem| match problem.reason {
            Reason::InvalidManifest => {
                refusal(format!("its provenance fails with {place}: {}", clip(&problem.message, 500)))
            }
            _ => problem,
        })
    }
}

pub fn refusal(message: String) -> Problem {
    Problem::new(Reason::VerificationFailed, message)
}

/// Between its markers, a block has headers, base64, and a checksum that starts with `=`.
fn dearmor(text: &str) -> Option<Vec<u8>> {
    let decode = |block: &str| {
        let lines = block.lines().map(str::trim).take_while(|line| !line.starts_with(['-', '=']));
        STANDARD.decode(String::from_iter(lines.filter(|line| !line.contains(':')))).ok()
    };
    text.split(PGP_BLOCK).skip(1).map(decode).collect::<Option<Vec<_>>>().map(|blocks| blocks.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_people_save_them() {
        let pem = rcgen::KeyPair::generate().unwrap().public_key_pem();
        let armored = format!("{PGP_BLOCK}\nComment: ours\n\nmQ\nE=\n=abcd\n-----END PGP PUBLIC KEY BLOCK-----\n");
        let described = |bytes: &[u8]| match Keys::read("it".into(), bytes).map(|keys| keys.kind) {
            Ok(KeyKind::Cosign(keys)) => format!("{} for cosign", keys.len()),
            Ok(KeyKind::Pgp(keyring)) => hex::encode(keyring),
            Err(problem) => problem.message,
        };
        for (text, expected) in [
            (pem.clone(), "1 for cosign"),
            (format!("{pem}# next\n{pem}"), "2 for cosign"),
            (armored.repeat(2), "99019901"),
        ] {
            for saved in [text.trim().to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
                assert_eq!(described(saved.as_bytes()), expected);
            }
        }
        assert_eq!(described(&[0x99, 1]), "9901");
        assert!(described(b"").contains("neither") && described(&[0xff, 0xfe, b'-', 0]).contains("neither"));
        assert!(described(rcgen::KeyPair::generate().unwrap().serialize_pem().as_bytes()).contains("private key"));
    }
}
