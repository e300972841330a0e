//! Nothing that Windlass shows depends on a secret value, however a chart derives it.

use super::*;

fn from_secret(lab: &Lab, spec: &Value, values: Value) -> Value {
    lab.apply(secret("$-sys/values", json!({"values.yaml": values.to_string()})));
    helm_with(spec, json!({"valuesFrom": [{"secret": {"name": "values"}}]}))
}

/// The plan for a spec in both forms, with these values in its Secret.
fn plans(lab: &Lab, spec: &Value, values: Option<Value>) -> String {
    let values = values.map(|values| secret("$-sys/values", json!({"values.yaml": values.to_string()})));
    let input = stream([lab.manifest("$", spec.clone())].into_iter().chain(values));
    let outputs = ["plan -f - --verbose", "plan -f - -o json"].map(|line| lab.cli(line, &input));
    outputs.map(|ran| ran.stdout + &ran.stderr).concat()
}

/// Status, Events and the log.
fn reports(lab: &Lab) -> String {
    let events =
        lab.send("GET", "event default/", &lab.fill("?fieldSelector=involvedObject.name=$"), "json", &Value::Null);
    format!("{}{}{}", lab.get("cinst $")["status"], events.unwrap(), lab.running().log())
}

#[track_caller]
fn assert_lacks(shown: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!shown.contains(part), "{part:?} is in: {shown}"));
}

#[test]
fn a_plan_hides_every_field_that_is_derived_from_a_secret() {
    let (mut lab, repository) = (Lab::new("derived"), Repository::start());
    let template = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  auth: {{ printf "robot1:%s" .Values.password | b64enc }}
  json: {{ toJson .Values.password | quote }}
  start: {{ .Values.password | upper | trunc 3 | quote }}
  pin: {{ quote .Values.pin }}
  plain: {{ .Values.plain | default "before" }}"#;
    let spec = chart(&repository, &lab, "1.0.0", template);
    let spec = from_secret(&lab, &spec, json!({"password": "qzx&Hs61pWq3", "pin": 83920174}));
    lab.install("$", spec.clone());
    let forms = [base64("robot1:qzx&Hs61pWq3"), base64("robot1:wvk'Jt72")];
    for has_inventory in [true, false] {
        let shown = plans(
            &lab,
            &valued(&spec, json!({"plain": "after"})),
            Some(json!({"password": "wvk'Jt72", "pin": 71629385})),
        );
        assert_lacks(&shown, &[&forms[0], &forms[1], "Hs61", "Jt72", "QZX", "WVK", "3920174", "1629385"]);
        assert_has(&shown, &["data.auth", "(hidden)", "before", "after"]);
        if has_inventory {
            lab.process = None;
            lab.delete("secret $-sys/windlass.inventory.$");
        }
    }
}

#[test]
fn a_made_up_or_looked_up_value_is_hidden_wherever_it_flows() {
    let (lab, repository) = (Lab::new("flows"), Repository::start());
    lab.apply(secret("$-sys/theirs", json!({"token": "tK93mQz7Lw"})));
    let template = r#"{{ $$word := randAlphaNum 16 }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ quote $$word }} } }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  url: postgres://app:{{ $$word }}@{{ .Values.host }}
  token: {{ (lookup "v1" "Secret" "$-sys" "theirs").data.token | b64dec | upper }}@{{ .Values.host }}"#;
    let spec = chart(&repository, &lab, "1.0.0", template);
    lab.install("$", valued(&spec, json!({"host": "one"})));
    let shown = plans(&lab, &valued(&spec, json!({"host": "two"})), None);
    assert_lacks(&shown, &[&value_of(&lab, "db", "password"), "TK93MQZ7LW"]);
    assert_has(&shown, &["data.url", "data.token"]);
}

#[test]
fn a_complaint_of_helm_shows_no_part_of_a_secret() {
    let (lab, repository) = (Lab::new("complaints"), Repository::start());
    let schema = r#"{"properties": {"checked": {"pattern": "^[a-z]+$$"}}}"#;
    let template = r#"{{ with .Values.failing }}{{ fail (print "no " (b64enc (print "x" .))) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  unquoted: {{ .Values.unquoted | default "a" }}
  run: {{ tpl (.Values.run | default "a") . | quote }}"#;
    let spec = repository.publish(&lab, "1.0.0", &[("values.schema.json", schema), ("templates/all.yaml", template)]);
    for (key, value, part, cause) in [
        ("checked", "a'Vd83hQp1x", "Vd83hQp1x", "does not match"),
        ("unquoted", "*Lm27cRt9k", "Lm27cRt9k", "unknown anchor"),
        ("run", "a{{Zp48nXw2", "Zp48nXw2", "not defined"),
        ("failing", "Hq59bYv3", &base64("xHq59bYv3"), "execution error"),
    ] {
        let spec = from_secret(&lab, &spec, json!({key: value}));
        lab.declare("$", spec.clone());
        lab.reaches("$", "Failed InvalidManifest", &[cause, "(hidden)"]);
        assert_lacks(&(reports(&lab) + &plans(&lab, &spec, None)), &[part]);
    }
}

#[test]
fn a_password_stays_hidden_through_rotations_that_overtake_each_other() {
    let (lab, repository) = (Lab::new("overtaking"), Repository::start());
    let env = json!({"containers": [{"name": "app", "image": "a:1", "env": [{"name": "A", "value": "{{ .Values.password }}"}]}]});
    let hold = "{{ .Values.hold }}";
    let app = annotated(app_with("a:1", env), "note", hold);
    let app =
        stream([app]).replace(r#""note""#, r#""{{ ternary `simulator.windlass.dev/hold` `note` .Values.hold }}""#);
    let check = stream([hook(job("check", "{{ .Values.check }}"), "pre-upgrade", None)]);
    let spec = chart(&repository, &lab, "1.0.0", &format!("{app}{check}"));
    let values = |password: &str| json!({"password": password});
    let rotate =
        |password: &str, plain: Value| lab.declare("$", valued(&from_secret(&lab, &spec, values(password)), plain));
    rotate("first-Qz47", json!({"hold": false, "check": "j:1"}));
    lab.ready("$");
    rotate("second-Qz47", json!({"hold": true, "check": "j:1"}));
    lab.await_field("deploy $/app", "/spec/template/spec/containers/0/env/0/value", json!("second-Qz47"));
    let last = json!({"hold": false, "check": "broken"});
    rotate("third-Qz47", last.clone());
    lab.reaches("$", "Failed HookFailed", &[]);
    let spec = valued(&from_secret(&lab, &spec, values("third-Qz47")), last);
    let shown = plans(&lab, &spec, None) + &plans(&lab, &spec, Some(values("fourth-Qz47")));
    assert_has(&shown, &["(hidden)"]);
    assert_lacks(&(shown + &reports(&lab)), &["Qz47"]);
}

#[test]
fn a_key_or_a_name_that_is_made_of_a_secret_is_hidden() {
    let (lab, repository) = (Lab::new("secretkey"), Repository::start());
    let word = "{{ lower .Values.password }}";
    let objects = [config_map("keyed", json!({word: "x"})), blank(&format!("u-{word}"))];
    let spec = from_secret(&lab, &repository.publish_objects(&lab, "1.0.0", objects), json!({"password": "zebraOne"}));
    let mut shown = plans(&lab, &spec, None);
    lab.install("$", spec);
    lab.merge_as("kubectl-patch", "cm $/keyed", json!({"data": {"zebraone": "y"}}));
    lab.await_event("$", "DriftRepaired", "keyed");
    shown += &lab.cli("status $", "").ok();
    assert_lacks(&(shown + &reports(&lab)), &["zebra"]);
}
