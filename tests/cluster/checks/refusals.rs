//! What makes no sense is refused by the API server, in an installation and in a fleet's template.

use super::*;

#[test]
fn nonsense_is_refused_when_it_is_applied_and_the_field_is_named() {
    let lab = Lab::stopped(Plane::main(), "nonsense");
    let checks = |list: Value| json!({"checks": list});
    let query = |fields: Value| checks(json!([query_check(fields)]));
    let freeze = |from, until| json!({"freezes": [{"from": from, "until": until}]});
    let (tests, smoke) = (|name| json!({"name": name, "helmTests": true}), job_check("smoke", "s:1"));
    for (fields, field) in [
        (checks(json!([{"name": "a"}])), "checks[0]: "),
        (checks(json!([{"name": "a", "helmTests": false}])), "checks[0]: "),
        (
            checks(json!([with(smoke.clone(), json!({"prometheus": query_check(json!({}))["prometheus"]}))])),
            "checks[0]: ",
        ),
        (checks(json!([smoke, smoke])), "checks: "),
        (checks(json!([job_check("Smoke Test", "s:1")])), "checks[0].name"),
        (checks(json!([{"name": "a", "job": {"template": {}}}])), "checks[0].job.template.spec"),
        (checks(json!([job_check("a", "")])), "checks[0].job.template.spec.containers[0].image"),
        (checks(json!([tests("a")])), "checks: "),
        (with(checks(json!([tests("a"), tests("b")])), json!({"hooks": "Run"})), "checks: "),
        (query(json!({"query": " "})), "checks[0].prometheus.query"),
        (query(json!({"for": "5 minutes"})), "checks[0].prometheus.for"),
        (query(json!({"url": "https://a.test"})), "checks[0].prometheus: "),
        (query(json!({"service": null})), "checks[0].prometheus: "),
        (query(json!({"secret": "login"})), "checks[0].prometheus: "),
        (query(json!({"service": null, "url": "a.test:9090"})), "checks[0].prometheus.url"),
        (query(json!({"service": {"port": 70000}})), "checks[0].prometheus.service.port"),
        (query(json!({"service": {"name": "a/../b"}})), "checks[0].prometheus.service.name"),
        (scoped(query(json!({"service": null, "url": "https://a.test"}))), "checks: "),
        (json!({"resources": {"tolerate": "110%"}}), "resources.tolerate"),
        (json!({"resources": {"tolerate": -1}}), "resources.tolerate"),
        (json!({"resources": {"settle": "soon"}}), "resources.settle"),
        (json!({"claims": ["cilium"]}), "claims[0]"),
        (json!({"claims": ["cilium.io/v2"]}), "claims[0]"),
        (json!({"claims": ["*.crossplane.io"]}), "claims[0]"),
        (json!({"claims": ["windlass.dev"]}), "claims: "),
        (json!({"claims": ["networking.k8s.io"]}), "claims: "),
        (freeze("2027-12-01T00:00:00Z", "2027-11-24T00:00:00Z"), "freezes[0].until"),
        (freeze("2027-12-01T01:00:00+01:00", "2027-12-01T00:00:00Z"), "freezes[0].until"),
        (freeze("2027-11-24", "2027-12-01T00:00:00Z"), "freezes[0].from"),
        (freeze("2027-11-24T00:00:00", "2027-12-01T00:00:00Z"), "freezes[0].from"),
    ] {
        let installation = lab.manifest("$", with(inline([blank("a")]), fields));
        let fleet = json!({"template": installation["spec"], "placement": {"clusters": ["a"]}});
        for (object, root) in [(lab.resource("FleetInstallation", "$", fleet), "spec.template"), (installation, "spec")]
        {
            let refusal = lab.try_apply(&object).expect_err(field);
            assert_has(&refusal, &["422", &format!("{root}.{field}")]);
        }
    }
}
