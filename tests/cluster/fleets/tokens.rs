//! A member's token: it ends, and is renewed through whatever happens to the hub.

use super::*;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};

const STORED: &str = "secret $-sys/$-a-kubeconfig";
const MEMBER: &str = "member $-a";

fn join(lab: &Lab, member: &Api, flags: &str) {
    lab.cli(
        &format!("join $-a --member-kubeconfig {}/kubeconfig --label lab=${flags}", member.plane.folder.display()),
        "",
    )
    .ok();
}

fn joined(id: &str) -> (Lab, Api, RwLockReadGuard<'static, [Arc<Plane>; 2]>) {
    let (planes, lab) = (MEMBERS.read(), Lab::stopped(Plane::noisy(), id));
    let member = Api { plane: planes[0].clone(), id: id.into() };
    join(&lab, &member, "");
    (lab, member, planes)
}

/// The hub is its own member, so one proxy can see the writes to both.
fn own_member(id: &str) -> (Lab, Proxy, Api) {
    let lab = Lab::stopped(Plane::start(), id);
    let (proxy, member) = (Proxy::start(&lab), Api { plane: lab.plane.clone(), id: id.into() });
    let mut admin: Value = serde_json::from_slice(&std::fs::read(lab.folder.path().join("proxied")).unwrap()).unwrap();
    admin["users"] = lab.plane.kubeconfig["users"].clone();
    lab.cli(&format!("join $-a --member-kubeconfig {} --label lab=$", lab.write("admin", admin.to_string())), "").ok();
    (lab, proxy, member)
}

fn token_in(secret: &Value) -> String {
    let kubeconfig: Value = serde_json::from_slice(&unbase64(&secret["data"]["value"])).unwrap();
    text(&kubeconfig["users"][0]["user"]["token"]).into()
}

fn token(lab: &Lab) -> String {
    token_in(&lab.get(STORED))
}

fn claims(token: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

fn lifetime(token: &str) -> i64 {
    claims(token)["exp"].as_i64().unwrap() - claims(token)["iat"].as_i64().unwrap()
}

fn store_token(lab: &Lab, new: &str) {
    let kubeconfig = String::from_utf8(unbase64(&lab.get(STORED)["data"]["value"])).unwrap().replace(&token(lab), new);
    lab.merge(STORED, json!({"data": {"value": base64(kubeconfig), "spare-token": null}}));
}

fn works(member: &Api, token: &str) -> bool {
    let request = member.plane.http.get(format!("{}/api", member.plane.server())).bearer_auth(token);
    RUNTIME.block_on(async { request.send().await }).unwrap().status().is_success()
}

fn let_a_week_pass(lab: &Lab) {
    let then = Timestamp::now() - SignedDuration::from_hours(7 * 24);
    lab.merge(STORED, json!({"metadata": {"annotations": {"windlass.dev/token-renewed": then}}}));
}

/// Waits until the hub has another token than `old`, and only that one's anchor and the spares' are left.
#[track_caller]
fn await_renewal(lab: &Lab, member: &Api, old: &str) -> String {
    eventually(|| {
        let (new, anchors) = (token(lab), member.list("secret windlass-system/", "windlass.dev/joined=$-a"));
        let anchor = &claims(&new)["kubernetes.io"]["secret"]["name"];
        let is_clean = anchors.len() == 2 && anchors.iter().any(|secret| secret["metadata"]["name"] == *anchor);
        if new != old && is_clean { Ok(new) } else { Err(format!("the member has {}", json!(anchors))) }
    })
}

#[test]
fn a_token_is_renewed_without_a_new_connection_and_the_old_one_is_revoked() {
    let (mut lab, member, _planes) = joined("renewed");
    lab.start();
    let (first, status) = (token(&lab), lab.reaches(MEMBER, "Connected", &[]));
    let end: Timestamp = text(&status["tokenExpiresAt"]).parse().unwrap();
    assert_eq!((lifetime(&first), Some(end.as_second())), (14 * 86_400, claims(&first)["exp"].as_i64()));
    assert_eq!(lab.metric("windlass_member_token_expiry_timestamp_seconds"), end.as_second() as f64);
    lab.install("$", with(app("a:1"), json!({"cluster": "$-a"})));

    let mark = member.plane.audit_end();
    let_a_week_pass(&lab);
    let second = await_renewal(&lab, &member, &first);
    until("the old token is refused", || !works(&member, &first));
    member.delete("deploy $/app");
    member.await_image("$/app", "a:1");
    let requests = lab.requests_on(&member.plane, "system:serviceaccount:windlass-system:windlass-member-$-a", mark);
    assert!(!requests.contains(&"list customresourcedefinitions".into()), "{requests:?}");

    let spare = String::from_utf8(unbase64(&lab.get(STORED)["data"]["spare-token"])).unwrap();
    join(&lab, &member, " --token-lifetime 2h");
    let third = await_renewal(&lab, &member, &second);
    until("joining again revokes the spares too", || !works(&member, &spare));
    let_a_week_pass(&lab);
    assert_eq!(lifetime(&await_renewal(&lab, &member, &third)), 7200);
    lab.ready("$");
}

#[test]
fn a_token_that_never_ends_is_replaced_at_the_first_start() {
    let (mut lab, member, _planes) = joined("lasting-token");
    let metadata = json!({"labels": {"windlass.dev/joined": "$-a"}, "annotations": {"kubernetes.io/service-account.name": "windlass-member-$-a"}});
    let lasting = with(object("v1", "Secret", "windlass-system/windlass-member-$-a"), json!({"metadata": metadata}));
    member.apply(with(lasting, json!({"type": "kubernetes.io/service-account-token"})));
    let issued = || member.get("secret windlass-system/windlass-member-$-a")["data"]["token"].clone();
    until("it is issued", || issued().is_string());
    let old = String::from_utf8(unbase64(&issued())).unwrap();
    store_token(&lab, &old);
    lab.merge(STORED, json!({"metadata": {"annotations": null}}));
    lab.start();
    assert_eq!(lifetime(&await_renewal(&lab, &member, &old)), 14 * 86_400);
    until("the old token is refused", || !works(&member, &old));
    lab.install("$", with(app("a:1"), json!({"cluster": "$-a"})));
}

#[test]
fn a_hub_that_is_restored_with_a_revoked_token_gets_back_in_and_an_expired_one_says_how() {
    let (mut lab, member, _planes) = joined("restoredhub");
    lab.start();
    let backup = lab.get(STORED);
    for _ in 0..2 {
        let old = token(&lab);
        let_a_week_pass(&lab);
        await_renewal(&lab, &member, &old);
    }
    let (old, latest) = (token_in(&backup), token(&lab));
    until("the backup's token is refused", || !works(&member, &old));
    lab.process = None;
    lab.merge(STORED, json!({"data": backup["data"], "metadata": {"annotations": backup["metadata"]["annotations"]}}));
    lab.start();
    await_renewal(&lab, &member, &old);
    lab.install("$", with(app("a:1"), json!({"cluster": "$-a"})));
    until("the lost hub's token is refused", || !works(&member, &latest));

    let expired = URL_SAFE_NO_PAD.encode(with(claims(&old), json!({"iat": 0, "exp": 86_400})).to_string());
    store_token(&lab, &old.replace(old.split('.').nth(1).unwrap(), &expired));
    let parts = ["expired at 1970-01-02", "`windlass join $-a --member-kubeconfig FILE`"];
    lab.reaches(MEMBER, "InvalidKubeconfig", &parts);
    lab.reaches("$", "Pending ClusterUnreachable", &parts);
    join(&lab, &member, "");
    lab.ready("$");
}

#[test]
fn another_cluster_gets_a_members_name_only_when_asked_and_the_former_loses_the_account() {
    let (lab, former, planes) = joined("usurper");
    let (other, stored) = (Api { plane: planes[1].clone(), id: lab.id.clone() }, token(&lab));
    let line = format!("join $-a --member-kubeconfig {}/kubeconfig", other.plane.folder.display());
    lab.cli(&line, "").fails("add --replace");
    let account = "sa windlass-system/windlass-member-$-a";
    assert_eq!((token(&lab), former.exists(account), other.exists(account)), (stored, true, false));
    join(&lab, &other, " --replace");
    assert!(works(&other, &token(&lab)));
    until("the former cluster's account is gone", || !former.exists(account));
}

#[test]
fn a_kill_after_any_write_of_a_renewal_locks_nobody_out() {
    let (mut lab, proxy, member) = own_member("tokenkills");
    proxy.mischief.lock().uncounted = Some(|path| !path.contains("/secrets") && !path.ends_with("/token"));
    // The spare, the anchor, the token, the hub's Secret and the revocation.
    for writes in 1..=5 {
        let (old, faults) = (token(&lab), proxy.mischief.lock().faults);
        let_a_week_pass(&lab);
        proxy.mischief.lock().writes_left = Some(writes);
        lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
        until("the write has gone through", || proxy.mischief.lock().faults > faults);
        lab.process = None;
        assert!(works(&member, &token(&lab)), "after {writes} writes");
        proxy.mischief.lock().writes_left = None;
        start_proxied(&mut lab);
        assert!(works(&member, &await_renewal(&lab, &member, &old)), "after {writes} writes");
        lab.process = None;
    }
}

#[test]
fn a_renewal_that_is_refused_is_told_and_leaves_nothing_and_one_goes_on_though_revoking_is_refused() {
    let (mut lab, proxy, member) = own_member("refusing");
    let no_deletion = proxy.traps.refuse("/secrets/windlass-member-");
    lab.start();
    for _ in 0..2 {
        let old = token(&lab);
        let_a_week_pass(&lab);
        until("it is renewed", || token(&lab) != old);
        lab.reaches(MEMBER, "Connected", &["its former token cannot be revoked"]);
    }
    drop(no_deletion);
    lab.merge(STORED, json!({"immutable": true}));
    let_a_week_pass(&lab);
    lab.reaches(MEMBER, "Connected", &["its token cannot be renewed", "immutable"]);
    await_renewal(&lab, &member, "");
}
