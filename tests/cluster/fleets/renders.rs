//! Rendering a chart for many members: once where that is safe, and never behind a silent one.

use super::*;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, Uri},
};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A way to a member that stops answering, without closing any connection, at the first request whose path ends as given.
struct Link {
    server: Server,
    is_armed: Arc<AtomicBool>,
    unanswered: Arc<AtomicUsize>,
}

impl Link {
    fn to(plane: &Arc<Plane>, ending: &'static str) -> Self {
        let (is_armed, unanswered) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (plane, armed, count) = (plane.clone(), is_armed.clone(), unanswered.clone());
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            if count.load(Ordering::SeqCst) > 0 || armed.load(Ordering::SeqCst) && uri.path().ends_with(ending) {
                count.fetch_add(1, Ordering::SeqCst);
                return std::future::pending().await;
            }
            forward(&plane.http, plane.server(), method, &uri, headers, body).await
        };
        Self { server: Server::start(Router::new().fallback(handler), Some(&IDENTITY)), is_armed, unanswered }
    }

    fn register(&self, lab: &Lab, name: &str, plane: &Plane) {
        let mut kubeconfig = plane.kubeconfig.clone();
        kubeconfig["clusters"][0]["cluster"] = json!({"server": format!("https://{}", self.server.address), "certificate-authority-data": base64(&IDENTITY.0)});
        lab.apply(secret(&format!("$-sys/{name}"), json!({"value": kubeconfig.to_string()})));
        lab.apply(lab.resource("MemberCluster", name, json!({"kubeconfigSecret": {"name": name}})));
        lab.reaches(&format!("member {name}"), "Connected", &[]);
    }
}

fn on(spec: &Value, cluster: &str, namespace: &str) -> Value {
    with(helm_with(spec, json!({"releaseName": "widgets"})), json!({"cluster": cluster, "namespace": namespace}))
}

#[test]
fn members_that_go_silent_before_or_during_a_render_hold_up_no_other_chart() {
    let (planes, mut lab, repository) = (MEMBERS.read(), Lab::stopped(Plane::noisy(), "silent"), Repository::start());
    // No limit on a render frees a turn, so the chart at home can only get one that a silent member gives up.
    lab.flags = vec!["--render-timeout=1h".into()];
    lab.start();
    let looks = r#"{{ $$_ := lookup "v1" "ConfigMap" .Release.Namespace "midway" }}"#;
    let spec =
        repository.publish(&lab, "1.0.0", &[("templates/a.yaml", &format!("{looks}{}", deployment("app", "a:1")))]);
    let links = ["/midway", "/midway", "/version", "/version"].map(|ending| Link::to(&planes[0], ending));
    for (index, link) in links.iter().enumerate() {
        let name = format!("$-{index}");
        link.register(&lab, &name, &planes[0]);
        link.is_armed.store(true, Ordering::SeqCst);
        lab.declare(&name, on(&spec, &name, &name));
        until("it waits for its member", || link.unanswered.load(Ordering::SeqCst) > 0);
    }
    lab.install("$", spec);
    let gave_way = |name: &&str| lab.get(name)["status"].to_string().contains("it has stopped answering");
    until("one that held a turn says why it gave that up", || ["cinst $-0", "cinst $-1"].iter().any(gave_way));
}

#[test]
fn an_installation_whose_member_leaves_a_request_unanswered_says_so() {
    let (planes, lab) = (MEMBERS.read(), Lab::on(Plane::noisy(), "unanswered"));
    let (link, member) =
        (Link::to(&planes[0], "/deployments/app"), Api { plane: planes[0].clone(), id: lab.id.clone() });
    link.register(&lab, "$", &planes[0]);
    lab.install("$", with(app("a:1"), json!({"cluster": "$"})));
    link.is_armed.store(true, Ordering::SeqCst);
    member.delete("deploy $/app");
    lab.reaches("member $", "ClusterUnreachable", &[]);
    lab.reaches("$", "Pending ClusterUnreachable", &[]);
}

#[test]
fn a_cluster_that_is_silent_at_the_start_of_a_release_is_found_before_its_turn() {
    let (planes, lab) = (MEMBERS.read(), Lab::on(Plane::noisy(), "sounded"));
    let links = [0, 1].map(|index| Link::to(&planes[index], "/version"));
    for (index, name) in ["$-a", "$-b"].into_iter().enumerate() {
        links[index].register(&lab, name, &planes[index]);
    }
    declare(&lab, app("a:1"), json!({}));
    lab.ready(FLEET);
    links[1].is_armed.store(true, Ordering::SeqCst);
    // The first cluster keeps the only place, so nothing is sent to the second for the release's sake.
    declare(&lab, with(app("a:2"), json!({"approval": "Manual"})), json!({}));
    lab.reaches("$-$-a", "AwaitingApproval ApprovalRequired", &[]);
    until("it is asked", || links[1].unanswered.load(Ordering::SeqCst) > 0);
    lab.reaches("$-$-b", "Pending ClusterUnreachable", &[]);
}

#[test]
fn clusters_share_a_render_unless_they_answer_otherwise_or_the_chart_makes_something_up() {
    // Other tests' CRDs would change what a shared member serves.
    let (planes, mut lab) = ([Plane::bare(), Plane::bare()], Lab::stopped(Plane::noisy(), "once"));
    let (count, repository) = (count_renders(&mut lab), Repository::start());
    lab.start();
    let members = planes.clone().map(|plane| Api { plane, id: "once".into() });
    for (name, plane) in ["a", "b"].iter().zip(&planes) {
        lab.cli(&format!("join $-{name} --member-kubeconfig {}/kubeconfig --label lab=$", plane.folder.display()), "")
            .ok();
    }
    let roll_out = |version: &str, expression: &str| {
        let seen = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: seen}}, data: {{seen: {{{{ {expression} | quote }}}} }} }}"
        );
        let spec = repository.publish(&lab, version, &[("templates/seen.yaml", &seen)]);
        for name in ["$-a", "$-b"] {
            lab.install(name, on(&spec, name, "$"));
        }
        (count(), members.each_ref().map(|member| text(&member.get("cm $/seen")["data"]["seen"]).to_owned()))
    };
    let both = |a: &str, b: &str| [a.to_owned(), b.to_owned()];
    let site = r#"lookup "v1" "ConfigMap" .Release.Namespace "site" | dig "data" "name" "none""#;
    assert_eq!(roll_out("1.0.0", site), (1, both("none", "none")));
    members[1].apply(config_map("$/site", json!({"name": "b"})));
    assert_eq!(roll_out("2.0.0", site), (2, both("none", "b")));
    let (renders, [a, b]) = roll_out("3.0.0", "randAlpha 20");
    assert!(renders == 2 && a != b, "{renders} renders gave {a} and {b}");

    let served = text(&members[1].apply(crd("Widget"))["spec"]["group"]).to_owned();
    until("it is served", || planes[1].request("GET", &format!("/apis/{served}/v1"), "", &Value::Null).is_ok());
    until("it is listed", || members[1].kubectl("api-versions", "").ok().contains(&served));
    assert_eq!(
        roll_out("4.0.0", &format!(r#".Capabilities.APIVersions.Has "{served}/v1""#)),
        (2, both("false", "true"))
    );
}
