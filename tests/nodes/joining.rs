//! Good nodes get in.

use std::time::Duration;

use lab::Host;
use lab::objects::{object, with};
use lab::process::Signal;
use serde_json::json;

use crate::BINARY;
use crate::clusters::{self, approve, grant};
use crate::kubelet::{Ask, CSRS, is_approved, is_issued, is_pending, report};

#[test]
fn a_good_node_gets_both_certificates() {
    let cluster = clusters::signing();
    let host = Host::new(BINARY, cluster);
    let mut run = approve(&host, &["--node=good", "--serving-grace=1h"]);
    run.wait_for_output("Node good: no request");

    Ask::client("good").send(cluster, "good-client");
    run.until("the client certificate is issued", || {
        is_issued(cluster, "good-client")
    });
    report(cluster, "good", "worker", false, &["good", "192.0.2.1"]);
    Ask::serving("good", &["good", "192.0.2.1"]).send(cluster, "good-serving");
    run.until("the serving certificate is issued", || {
        is_issued(cluster, "good-serving")
    });
    run.wait_for_output("Node good: NotReady");
    assert!(run.is_running());

    report(cluster, "good", "worker", true, &["good", "192.0.2.1"]);
    run.expect_exit(0);
    assert_eq!(run.lines_with("Approved").len(), 2, "{}", run.output());
    let requests = cluster.requests_by(&host.user);
    assert_eq!(
        requests.iter().filter(|request| request.is_write()).count(),
        2
    );
}

#[test]
fn a_node_that_asks_for_no_serving_certificate_is_not_held_up_by_strangers() {
    let cluster = clusters::signing();
    let host = Host::new(BINARY, cluster);
    let with_token = Ask::client("plain").but(|ask| {
        ask.requestor = "system:bootstrap:abcdef".into();
        ask.groups = vec!["system:bootstrappers", "system:bootstrappers:kubeadm"];
        ask.usages.reverse();
    });
    with_token.send(cluster, "plain-client");
    let forged = Ask::serving("plain", &["plain"]).but(|ask| ask.requestor = "stranger".into());
    forged.send(cluster, "plain-forged");

    let mut run = approve(&host, &["--node=plain", "--serving-grace=1s"]);
    run.until("the client certificate is issued", || {
        is_issued(cluster, "plain-client")
    });
    report(cluster, "plain", "worker", true, &["plain"]);
    run.expect_exit(0).assert_said(&["no serving request"]);
    assert!(is_pending(cluster, "plain-forged"));
}

#[test]
fn a_serving_request_is_judged_again_when_the_node_changes() {
    let cluster = clusters::signing();
    let host = Host::new(BINARY, cluster);
    Ask::serving("late", &["late", "192.0.2.2"]).send(cluster, "late-serving");
    let mut run = approve(&host, &["--node=late", "--serving-grace=0"]);
    run.wait_for_output("late stays pending: the node has not registered yet");

    report(cluster, "late", "worker", true, &["late"]);
    run.wait_for_output("\"192.0.2.2\" is not among the node's addresses");
    assert!(run.is_running() && is_pending(cluster, "late-serving"));

    report(cluster, "late", "worker", true, &["late", "192.0.2.2"]);
    run.expect_exit(0);
    assert!(is_issued(cluster, "late-serving"));
}

#[test]
fn nothing_is_asked_of_the_api_while_nothing_happens() {
    let cluster = clusters::exclusive();
    let host = Host::new(BINARY, &cluster);
    Ask::client("other").send(&cluster, "other");
    let mut run = approve(&host, &["--node=idle"]);
    run.wait_for_output("Node idle: no request");

    // A server whose caches are still filling turns watches away at first.
    let requests = || cluster.requests_by(&host.user);
    // Kubernetes 1.22 logs a quiet watch only when it ends.
    let last_verb = if cluster.minor_version() > 22 {
        "watch"
    } else {
        "list"
    };
    for resource in [
        "certificatesigningrequests",
        "nodes",
        "services",
        "customresourcedefinitions",
    ] {
        run.until(&format!("it watches {resource}"), || {
            let latest = requests()
                .into_iter()
                .rfind(|request| request.resource == resource);
            latest.is_some_and(|request| request.verb == last_verb && request.code == 200)
        });
    }
    let (asked, said) = (requests().len(), run.output());
    lab::holds_for(Duration::from_secs(3), "it asks nothing more", || {
        requests().len() == asked
    });
    assert_eq!(run.output(), said);
}

#[test]
fn max_nodes_survives_the_loss_of_either_record() {
    let cluster = clusters::exclusive();
    let flags = ["--node-pattern=cap-[0-9]", "--max-nodes=2"];
    let refusal = "cap-3 stays pending: --max-nodes 2 is reached";
    let host = Host::new(BINARY, &cluster);
    for name in ["cap-1", "cap-2", "cap-3"] {
        Ask::client(name).send(&cluster, name);
    }
    approve(&host, &flags).wait_for_output(refusal);
    assert!(is_approved(&cluster, "cap-1") && is_approved(&cluster, "cap-2"));

    let without_the_file = Host::new(BINARY, &cluster);
    approve(&without_the_file, &flags).wait_for_output(refusal);

    for name in ["cap-1", "cap-2"] {
        cluster
            .request("DELETE", &format!("{CSRS}/{name}"), None)
            .success();
    }
    let mut run = approve(&host, &flags);
    run.wait_for_output(refusal);
    Ask::client("cap-1").send(&cluster, "again");
    run.until("a counted node is let in again", || {
        is_approved(&cluster, "again")
    });
    assert!(is_pending(&cluster, "cap-3"));
}

#[test]
fn an_unusable_state_folder_is_a_warning_and_the_limit_still_holds() {
    let cluster = clusters::exclusive();
    let host = Host::new(BINARY, &cluster);
    host.write("file", "");
    for name in ["w-1", "w-2"] {
        Ask::client(name).send(&cluster, name);
    }
    let flags = [
        "--any-node",
        "--max-nodes=1",
        "--state-dir=assets/file/state",
    ];
    let mut run = approve(&host, &flags);
    run.wait_for_output("w-2 stays pending: --max-nodes 1 is reached");
    assert!(is_approved(&cluster, "w-1"));
    assert_eq!(run.lines_with("--state-dir").len(), 1, "{}", run.output());
}

#[test]
fn missing_permissions_are_named_and_approval_follows_once_they_are_given() {
    let cluster = clusters::exclusive();
    let host = Host::new(BINARY, &cluster);
    let user = cluster
        .authority
        .issue(&lab::pki::Subject::named("limited"));
    host.write(
        "auth/kubeconfig-loopback",
        cluster.authority.kubeconfig(cluster.url(), &user),
    );
    let allow = |name: &str, rules| {
        let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", name);
        cluster.create(&with(role, json!({"rules": rules})));
        grant(&cluster, name, "User", "limited");
    };
    Ask::client("w-1").send(&cluster, "w-1");
    let mut run = approve(&host, &["--any-node"]);
    run.wait_for_output("cannot list resource \"nodes\"");
    assert!(is_pending(&cluster, "w-1"));

    let read = ["get", "list", "watch"];
    allow(
        "reader",
        json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": read}]),
    );
    run.wait_for_output("the approval cannot be written");
    let group = ["certificates.k8s.io"];
    allow(
        "approver",
        json!([
            {"apiGroups": group, "resources": ["signers"], "verbs": ["approve"]},
            {"apiGroups": group, "resources": ["certificatesigningrequests/approval"], "verbs": ["update"]},
        ]),
    );
    run.until("it is approved", || is_approved(&cluster, "w-1"));
    assert_eq!(
        run.lines_with("cannot be written").len(),
        1,
        "{}",
        run.output()
    );
}

#[test]
fn start_lets_any_node_in_on_its_way_to_hand_off() {
    let cluster = clusters::exclusive();
    let host = Host::new(BINARY, &cluster);
    let mut run = host.start(&["--approve-csrs", "--masters=1", "--probe-masters=off"]);
    Ask::client("first").send(&cluster, "first-client");
    run.until("it is approved", || is_approved(&cluster, "first-client"));
    report(&cluster, "first", "master", false, &["first"]);

    // The serving request and the open gate arrive together, and teardown must not win.
    run.signal(Signal::SIGSTOP);
    Ask::serving("first", &["first"]).send(&cluster, "first-serving");
    report(&cluster, "first", "master", true, &["first"]);
    run.signal(Signal::SIGCONT);
    run.expect_exit(0);
    assert!(is_approved(&cluster, "first-serving"), "{}", run.output());
}

#[test]
fn start_approves_only_when_asked_and_only_whom_it_is_told() {
    let cluster = clusters::exclusive();
    for name in ["wanted", "unwanted"] {
        Ask::client(name).send(&cluster, name);
    }
    let start = |flags| {
        let host = Host::new(BINARY, &cluster);
        host.start(flags).expect_exit(0);
    };
    start(&["--required-pods="]);
    assert!(is_pending(&cluster, "wanted"));
    start(&["--required-pods=", "--approve-csrs", "--node=wanted"]);
    assert!(is_approved(&cluster, "wanted") && is_pending(&cluster, "unwanted"));
}
