//! `plan --prune`.

use crate::support::*;

#[test]
fn what_the_input_lacks_is_planned_as_its_uninstall_and_a_rename_deletes_nothing() {
    let lab = Lab::new("lacking");
    let spec = |name: &str| inline([config_map(name, json!({}))]);
    for name in ["old", "kept", "gone"] {
        lab.install(&format!("$-{name}"), spec(name));
    }
    let input = stream([lab.manifest("$-kept", spec("kept")), lab.manifest("$-new", spec("old"))]);
    let plans = |input: &str| {
        let ran = lab.cli("plan -f - --prune lab=$ -o json --detailed-exitcode", input);
        assert_eq!(ran.code, 3, "{}", ran.stderr);
        let deletions = |plan: &Value| {
            let deleted = step_lines(plan).into_iter().filter(|step| step.starts_with("Delete"));
            (text(&plan["name"]).to_owned(), json!([plan["notices"][0]["reason"], Vec::from_iter(deleted)]))
        };
        Value::from_iter(
            items(&serde_json::from_str::<Value>(&ran.stdout).unwrap()["installations"]).iter().map(deletions),
        )
    };
    let gone = json!(["Pruned", ["Delete ConfigMap gone"]]);
    let expected = json!({"$-kept": [null, []], "$-new": [null, []], "$-old": ["Pruned", []], "$-gone": gone});
    assert_eq!(plans(&input), lab.filled(&expected));
    assert_eq!(plans("")["lacking-old"], json!(["Pruned", ["Delete ConfigMap old"]]));
    assert!(!lab.cli("plan -f - --prune lab=nobody", &input).ok().contains("lacking-gone"));
    let spared = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}});
    lab.merge_as("admin", "cinst $-gone", spared);
    assert_eq!(plans(&input).get("lacking-gone"), None);
    lab.cli("plan -f - --prune lab=(", &input).fails("--prune");
    lab.cli("plan -f -", "").fails("no Kubernetes object");
}
