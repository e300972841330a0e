//! Kubeconfigs that kubectl takes, and so the command line must.

use crate::support::*;

/// The plane's kubeconfig with these changes.
fn kubeconfig(lab: &Lab, cluster: Value, user: Value) -> String {
    let mut config = lab.plane.kubeconfig.clone();
    config["clusters"][0]["cluster"] = with(config["clusters"][0]["cluster"].take(), cluster);
    config["users"][0]["user"] = with(config["users"][0]["user"].take(), user);
    lab.write("changed", config.to_string())
}

fn kubectl(lab: &Lab, paths: &str) -> Ran {
    run(lab.plane.command("kubectl").env("KUBECONFIG", paths).args(["get", "--raw", "/api/v1/namespaces/default"]), "")
}

fn status(lab: &Lab, paths: &str) -> Ran {
    run(lab.client_command().env("KUBECONFIG", paths).arg("status"), "")
}

#[track_caller]
fn both_connect(lab: &Lab, paths: &str) {
    kubectl(lab, paths).ok();
    status(lab, paths).ok();
}

fn openssl(lab: &Lab, line: &str) -> String {
    run(tool("openssl").args(line.split(' ')).current_dir(&lab.folder), "").ok()
}

#[test]
fn a_file_in_kubeconfig_that_does_not_exist_is_passed_over() {
    let lab = Lab::stopped(Plane::main(), "missingfile");
    both_connect(&lab, &format!("missing:{}:", kubeconfig(&lab, json!({}), json!({}))));
    status(&lab, "missing").fails("missing");
}

#[test]
fn a_credential_plugin_runs_once() {
    let lab = Lab::stopped(Plane::main(), "execlogin");
    let (version, log) = ("client.authentication.k8s.io/v1", lab.write("runs", ""));
    let status_of = json!({"token": lab.plane.kubeconfig["users"][0]["user"]["token"], "expirationTimestamp": "2999-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status_of});
    let script = format!("echo >>{log}; echo '{credential}'");
    let exec = json!({"apiVersion": version, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"});
    let path = kubeconfig(&lab, json!({}), json!({"token": null, "exec": exec}));
    for (client, runs) in [(kubectl as fn(&Lab, &str) -> Ran, 1), (status, 2)] {
        client(&lab, &path).ok();
        assert_eq!(std::fs::read(&log).unwrap().len(), runs);
    }
}

#[test]
fn a_client_key_may_be_on_the_curve_p521() {
    let lab = Lab::stopped(Plane::main(), "curves");
    let (plane, key) =
        (lab.plane.folder.display(), "-newkey ec -pkeyopt ec_paramgen_curve:P-521 -noenc -keyout own.key");
    let certificate = openssl(
        &lab,
        &format!(
            "req -x509 -config /dev/null -CA {plane}/client-ca.crt -CAkey {plane}/sa.key {key} -subj /CN=admin/O=system:masters"
        ),
    );
    for form in ["pkey -in own.key", "ec -in own.key"] {
        let user = json!({"token": null, "client-certificate-data": base64(&certificate), "client-key-data": base64(openssl(&lab, form))});
        both_connect(&lab, &kubeconfig(&lab, json!({}), user));
    }
}

#[test]
fn the_authority_may_be_the_servers_own_certificate() {
    let lab = Lab::stopped(Plane::main(), "ownleaf");
    let served = openssl(&lab, &format!("s_client -connect {}", lab.plane.server().trim_start_matches("https://")));
    let own = openssl(&lab, &format!("x509 -in {}", lab.write("served", served)));
    let trusting = |pem: &str| {
        kubeconfig(&lab, json!({"certificate-authority": null, "certificate-authority-data": base64(pem)}), json!({}))
    };
    both_connect(&lab, &trusting(&own));
    status(&lab, &trusting(&IDENTITY.0)).fails("certificate");
}
