//! Checks that ask a real Prometheus.

use super::*;

#[test]
fn a_query_must_pass_throughout_and_a_retry_asks_again() {
    let (mut lab, prometheus) = (Lab::new("queried"), Prometheus::start());
    prometheus.serve_in(&lab);
    let exact = r#"errors{path="/a?b&c=%20#+"} < 1 # &query=vector(1)"#;
    let checked = |image, period| {
        with(app(image, json!([query_check(json!({"query": exact, "for": period}))])), json!({"timeout": "5s"}))
    };
    lab.install("$", checked("a:1", "0s"));

    lab.declare("$", checked("a:2", "1h"));
    let status = lab.reaches("$", "Upgrading Progressing", &["the check errors: it passes, and must do so for 1h"]);
    assert_has(text(&status["plan"]["checks"][0]), &[exact]);
    lab.start();
    let asked = |lab: &Lab| lab.requests(0).iter().filter(|request| *request == "get services").count();
    let before = asked(&lab);
    until("it has outlasted the timeout", || asked(&lab) > before + 2);
    lab.reaches("$", "Upgrading Progressing", &["it passes"]);
    prometheus.set_errors(3);
    lab.reaches("$", "Failed CheckFailed", &["the check errors failed", exact, "stopped returning a sample", "[]"]);

    lab.declare("$", checked("a:2", "1s"));
    lab.reaches("$", "Failed CheckFailed", &["returned no sample within 5s"]);
    prometheus.set_errors(0);
    lab.cli("retry $", "").ok();
    lab.ready("$");
}

#[test]
fn an_error_or_silence_never_passes() {
    let (lab, prometheus) = (Lab::new("unanswered"), Prometheus::start());
    let page = Server::start(axum::Router::new().fallback(async || "<html>Sign in</html>"), None);
    let by_url = |url: String, query| query_check(json!({"service": null, "url": url, "query": query}));
    lab.install("$", app("a:1", json!([by_url(prometheus.url() + "/", "errors < 1")])));
    for (check, timeout, cause) in [
        (by_url(prometheus.url(), "errors <"), "1h", "is refused: invalid parameter \"query\""),
        (by_url(format!("http://{}", page.address), "up"), "2s", "200 OK, with no answer of Prometheus's API"),
        (query_check(json!({})), "2s", "404 Not Found"),
    ] {
        lab.declare("$", with(app("a:1", json!([check])), json!({"timeout": timeout})));
        lab.reaches("$", "Failed CheckFailed", &[cause]);
    }
}

#[test]
fn a_scoped_account_asks_in_its_own_name() {
    let (lab, prometheus) = (namespace_admin("queryrights"), Prometheus::start());
    prometheus.serve_in(&lab);
    let by_name = query_check(json!({"service": {"port": "web"}}));
    lab.declare("$", scoped(app("a:1", json!([by_name]))));
    lab.reaches("$", "Installing Forbidden", &["get services/proxy \"prometheus:web\" in namespace $-monitoring"]);
    let right = with(rule("", &["services/proxy"], &["get"]), json!({"resourceNames": ["prometheus:web"]}));
    lab.apply(role("$-monitoring/ask", json!([right])));
    lab.apply(binding("$-monitoring/ask", "Role", "ask", "$/installer"));
    lab.ready("$");
    let mut asked = lab.plane.audit(&lab.fill(WINDLASS), 0);
    asked.retain(|entry| entry["objectRef"]["subresource"] == "proxy");
    let account = lab.fill("system:serviceaccount:$:installer");
    assert!(
        !asked.is_empty() && asked.iter().all(|entry| entry["impersonatedUser"]["username"] == account),
        "{asked:?}"
    );
}

#[test]
fn a_query_that_can_tell_nothing_starts_no_upgrade() {
    let (lab, prometheus) = (Lab::new("senseless"), Prometheus::start());
    lab.install("$", app("a:1", json!([])));
    prometheus.serve_in(&lab);
    for (query, cause) in [("sum(up", "parse error"), ("scalar(nothing)", "a scalar"), ("errors > bool 3", "`bool`")] {
        let spec = app("a:2", json!([query_check(json!({"query": query}))]));
        // The API server takes a moment to learn of the Service.
        until("a plan fails", || {
            lab.cli("plan -f -", &lab.manifest("$", spec.clone()).to_string()).stderr.contains(cause)
        });
        lab.declare("$", spec);
        lab.reaches("$", "Failed InvalidManifest", &["spec.checks: the query of errors", cause]);
    }
    assert_eq!(lab.image("$/app"), "a:1");
}
