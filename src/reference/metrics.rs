//! The metrics, and the alerts on them.

use super::table;
use crate::{manifest::Json, telemetry::metrics};
use serde_json::Value;

pub fn page() -> String {
    let rows = metrics::all().into_iter().flat_map(|metric| metric.desc()).map(|metric| {
        let labels = Vec::from_iter(metric.variable_labels.iter().map(|label| format!("`{label}`")));
        [format!("`{}`", metric.fq_name), labels.join(", "), metric.help.clone()]
    });
    let rules: Value = serde_saphyr::from_str(include_str!("../../deploy/monitoring/rules.yaml")).unwrap();
    let alerts = rules["spec"]["groups"].items().iter().flat_map(|group| group["rules"].items()).map(|rule| {
        let [summary, description] = ["summary", "description"].map(|key| rule["annotations"][key].text());
        let meaning = format!("{summary} {description}").replace("{{ $labels.name }}", "NAME");
        [format!("`{}`", rule["alert"].text()), rule["for"].text().into(), meaning]
    });
    format!(
        "\n## Metrics\n\nThe standard `process_*` metrics come beside these.\n{}\n## Alerts\n{}",
        table(["Metric", "Labels", "Meaning"], rows),
        table(["Alert", "After", "Meaning"], alerts)
    )
}
