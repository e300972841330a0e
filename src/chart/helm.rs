//! `helm template`.

use crate::{
    problem::Result,
    program::{HELM, Run, no_folder},
};
use std::{path::Path, time::Duration};

/// In the folder that `helm` runs in.
pub const ARCHIVE: &str = "chart.tgz";
pub const OUTPUT: &str = "rendered";

/// Renders `ARCHIVE` into `OUTPUT`. Helm reads its values before it opens the chart, so its limits hold by then.
pub async fn template(folder: &Path, release: &str, flags: &[String], values: &str, timeout: Duration) -> Result<()> {
    let output = folder.join(OUTPUT);
    if output.exists() {
        std::fs::remove_dir_all(&output).map_err(no_folder)?;
    }
    std::fs::create_dir(&output).map_err(no_folder)?;
    // With an output folder, Helm also skips its checks of the objects against the cluster, which are the plan's job.
    let mut arguments = vec!["template", "--include-crds", "--values=-", "--output-dir", OUTPUT];
    arguments.extend(flags.iter().map(String::as_str).chain(["--", release, ARCHIVE]));
    // It reads the cluster through the gateway.
    HELM.run(Run { folder, arguments: &arguments, input: values, offline: false, timeout }).await
}
