//! A HelmRelease's values: each entry of `valuesFrom` in its order, and then `values`.

use super::builder::Builder;
use crate::{
    chart::values::{
        self,
        assignment::{self, ValuePath},
    },
    installer::{
        WantedChart,
        fields::{given, only_known},
    },
    manifest::{
        Json, ObjectId,
        text::limits::{Allowance, Meter},
    },
    problem::{Problem, Result},
    source::value_in,
};
use serde_json::Value;

pub async fn add(builder: &mut Builder<'_>, release: &Value, chart: &mut WantedChart) -> Result<()> {
    let (spec, meter) = (&release["spec"], Meter::new(Allowance::VALUES));
    let own = || Some(spec["values"].clone()).filter(Value::is_object);
    // Flux sets a path in the very lists that it merges last, so there the path wins. Elsewhere `values` do.
    let mut in_lists = Vec::new();
    for (index, from) in spec["valuesFrom"].items().iter().enumerate() {
        let at = format!("spec.valuesFrom[{index}]");
        only_known(from, &at, "kind name valuesKey targetPath optional literal")?;
        let id = ObjectId::new("", from["kind"].text(), release["metadata"]["namespace"].text(), from["name"].text());
        if !id.has_keys() {
            return Err(Problem::invalid(format!("{at}.kind is not ConfigMap or Secret")));
        }
        let key = given(&from["valuesKey"]).unwrap_or("values.yaml");
        let holder = builder.get(&id).await.map_err(|problem| problem.about(&at))?;
        let bytes = match holder.as_ref().map(|holder| value_in(holder, key)) {
            Some(Some(bytes)) => bytes,
            _ if from["optional"] == true => continue,
            Some(None) => return Err(Problem::unavailable(format!("{at}: {id} has no key {key:?}"))),
            None => return Err(builder.inputs.missing(&id).about(&at)),
        };
        // A complaint would quote the content.
        let is_secret = id.kind == "Secret";
        let unreadable = |problem: Problem| match is_secret {
            true => Problem::invalid(format!("{at}: Helm cannot read the key {key:?} of {id} as values")),
            false => problem.about(&at),
        };
        let mut parts = Vec::new();
        if let Some(path) = given(&from["targetPath"]) {
            own().into_iter().for_each(|own| chart.merge(own));
            let text = String::from_utf8_lossy(&bytes);
            for (path, value) in assigned(path, &text, from["literal"] == true).map_err(unreadable)? {
                chart.set(&path, value.clone());
                in_lists.extend(path.has_index().then(|| (path, value.clone())));
                parts.push(value);
            }
        } else {
            let over = values::parse(&meter, &id.to_string(), &bytes).map_err(unreadable)?;
            parts.push(over.clone());
            chart.merge(over);
        }
        parts.iter().filter(|_| is_secret).for_each(|part| values::collect_leaves(part, &mut chart.secret_texts));
    }
    own().into_iter().for_each(|own| chart.merge(own));
    in_lists.into_iter().for_each(|(path, value)| chart.set(&path, value));
    Ok(())
}

/// As `helm --set PATH=TEXT`, or as `--set-string` for a text in quotes.
fn assigned(path: &str, text: &str, is_literal: bool) -> Result<Vec<(ValuePath, Value)>> {
    let is_quoted = ['\'', '"'].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
    match (is_literal, is_quoted) {
        (true, _) => Ok(vec![(ValuePath::parse(path)?, text.into())]),
        (_, true) => assignment::parse_as_text(&format!("{path}={}", text.trim_matches(['\'', '"']))),
        _ => assignment::parse(&format!("{path}={text}")),
    }
}
