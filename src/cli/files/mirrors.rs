//! The flags of every command that fetches sources.

use crate::source::{Mirror, Mirrors, Options};

#[derive(clap::Args, Default)]
pub struct MirrorArgs {
    /// Fetch sources whose address starts with FROM from TO instead; may be repeated
    #[arg(long = "mirror", value_name = "FROM=TO", env = "WINDLASS_MIRRORS", value_delimiter = ',', value_parser = Mirror::parse)]
    mirrors: Vec<Mirror>,
    /// A Secret in Windlass's namespace with credentials for the mirrors, used instead of a source's own
    #[arg(long, value_name = "NAME", env = "WINDLASS_MIRROR_SECRET")]
    mirror_secret: Option<String>,
}

impl MirrorArgs {
    pub fn options(&self) -> Options {
        Options {
            mirrors: Mirrors::new(&self.mirrors, self.mirror_secret.clone().filter(|name| !name.is_empty())),
            ..Options::default()
        }
    }
}
