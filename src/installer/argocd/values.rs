//! An Application's values, from the weakest to the strongest: files, inline values, parameters and files as parameters.

use crate::{
    chart::values::{
        self,
        assignment::{self, ValuePath},
    },
    installer::{
        Inputs, WantedChart,
        fields::{cannot_follow, given, text_of},
        inputs::read_file,
    },
    manifest::{
        Json,
        text::limits::{Allowance, Meter},
    },
    problem::{Problem, Result},
};
use serde_json::Value;

pub async fn add(
    inputs: &Inputs<'_>,
    application: &Value,
    source: &Value,
    at: &str,
    chart: &mut WantedChart,
) -> Result<()> {
    let (helm, meter, at) = (&source["helm"], Meter::new(Allowance::VALUES), format!("{at}.helm"));
    let environment = Environment { application, source };
    for (index, name) in helm["valueFiles"].strings().enumerate() {
        let at = format!("{at}.valueFiles[{index}]");
        match environment.file(inputs, chart, name, &at).await? {
            Some(bytes) => chart.merge(values::parse(&meter, name, &bytes).map_err(|problem| problem.about(&at))?),
            None if helm["ignoreMissingValueFiles"] == true => {}
            None => return Err(missing(&at, name)),
        }
    }
    let inline = format!("{at}.values");
    chart.merge(match &helm["valuesObject"] {
        object @ Value::Object(_) => object.clone(),
        _ => values::parse(&meter, &inline, text_of(&helm["values"], &inline)?.unwrap_or_default().as_bytes())?,
    });
    let mut parameters = Vec::from_iter(helm["parameters"].items().iter().enumerate());
    parameters.sort_by_key(|(_, parameter)| parameter["forceString"] == true);
    for (index, parameter) in parameters {
        let at = format!("{at}.parameters[{index}]");
        let value = environment.expand(text_of(&parameter["value"], &format!("{at}.value"))?.unwrap_or_default());
        let parse = if parameter["forceString"] == true { assignment::parse_as_text } else { assignment::parse };
        let assigned = parse(&format!("{}={}", parameter["name"].text(), escaped(&value)));
        assigned.map_err(|problem| problem.about(&at))?.into_iter().for_each(|(path, value)| chart.set(&path, value));
    }
    for (index, parameter) in helm["fileParameters"].items().iter().enumerate() {
        let (at, name) = (format!("{at}.fileParameters[{index}]"), parameter["path"].text());
        let bytes = environment.file(inputs, chart, name, &at).await?.ok_or_else(|| missing(&at, name))?;
        let path = ValuePath::parse(parameter["name"].text()).map_err(|problem| problem.about(&at))?;
        chart.set(&path, String::from_utf8_lossy(&bytes).into());
    }
    Ok(())
}

fn missing(at: &str, name: &str) -> Problem {
    match name.starts_with('$') {
        true => cannot_follow(at, &format!("there is no {name} here; run this in a checkout of that repository")),
        false => Problem::invalid(format!("{at}: the chart has no file {name}")),
    }
}

/// A comma belongs to the value, unless that is a list in braces.
fn escaped(value: &str) -> String {
    match value.starts_with('{') && value.ends_with('}') {
        true => value.into(),
        false => value.replace("\\,", ",").replace(',', "\\,"),
    }
}

struct Environment<'e> {
    application: &'e Value,
    source: &'e Value,
}

impl Environment<'_> {
    /// A file of the chart, or with `$NAME/` one of the repository that another source has under that name.
    async fn file(&self, inputs: &Inputs<'_>, chart: &WantedChart, name: &str, at: &str) -> Result<Option<Vec<u8>>> {
        if name.contains("://") || name.contains(['*', '?', '[']) {
            return Err(cannot_follow(at, "Windlass reads files by their paths, and no address or pattern"));
        }
        let is_named =
            |reference: &str| self.application["spec"]["sources"].items().iter().any(|it| it["ref"] == reference);
        match name.strip_prefix('$').and_then(|rest| rest.split_once('/')).filter(|(first, _)| is_named(first)) {
            Some((_, path)) => {
                inputs.in_checkout(&self.expand(path)).map(|path| Ok(read_file(&path)?.bytes)).transpose()
            }
            None => Ok(chart.archive(inputs.fetcher).await?.file(&self.expand(name)).map(Vec::from)),
        }
    }

    fn variable(&self, name: &str) -> &str {
        let spec = &self.application["spec"];
        let value = match name.strip_prefix("ARGOCD_APP_") {
            Some("NAME") => &self.application["metadata"]["name"],
            Some("NAMESPACE") => &spec["destination"]["namespace"],
            Some("PROJECT_NAME") => &spec["project"],
            Some("SOURCE_REPO_URL") => &self.source["repoURL"],
            Some("SOURCE_PATH") => &self.source["path"],
            Some("REVISION" | "SOURCE_TARGET_REVISION") => &self.source["targetRevision"],
            _ => &Value::Null,
        };
        given(value).unwrap_or_default()
    }

    /// `$NAME` and `${NAME}` are replaced, by nothing if Argo CD has no such variable. `$$` is a dollar sign.
    fn expand(&self, mut rest: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            let length = match after.starts_with(|first: char| first.is_ascii_digit() || "*#$@!?-".contains(first)) {
                true => 1,
                false => {
                    after.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(after.len())
                }
            };
            let name;
            (name, rest) = after.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(after.split_at(length));
            expanded.extend([before, if name.is_empty() || name == "$" { "$" } else { self.variable(name) }]);
        }
        expanded + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_parameter_is_expanded_and_keeps_its_commas() {
        let application = json!({"metadata": {"name": "web"}, "spec": {"destination": {"namespace": "apps"}}});
        let environment = Environment { application: &application, source: &Value::Null };
        for (written, expected) in [
            ("$ARGOCD_APP_NAME.${ARGOCD_APP_NAMESPACE}.svc", "web.apps.svc"),
            ("a$HOME-$$b $ $2a$", "a-$b $ a$"),
            ("a,b\\,c", "a\\,b\\,c"),
            ("{a,b}", "{a,b}"),
        ] {
            assert_eq!(escaped(&environment.expand(written)), expected);
        }
    }
}
