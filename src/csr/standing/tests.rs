use super::*;
use crate::csr::fixtures::{changed, client, node, serving};

fn check(node: Option<&Node>, requests: &[Request], stage: Stage, words: &str) {
    let reasons = |_: &Request| Some("a rule".to_string());
    let requests: Vec<&Request> = requests.iter().collect();
    let found = of("worker-1", node, &requests, &reasons);
    assert_eq!(found.stage, stage, "{found:?}");
    assert!(found.detail.contains(words), "{found:?}");
}

#[test]
fn before_the_node_registers_its_client_request_tells() {
    let at = |outcome| changed(client("worker-1"), |r| r.outcome = outcome);
    let strangers = changed(client("worker-1"), |r| r.requestor = "eve".into());
    let denied = || at(Outcome::Denied("no".into()));
    let table = [
        (vec![], Stage::NoRequest, "no request"),
        (
            vec![strangers],
            Stage::NoRequest,
            "csr-c is pending: a rule",
        ),
        (
            vec![client("worker-1.lan")],
            Stage::NoRequest,
            "worker-1.lan is asking",
        ),
        (
            vec![client("wroker-1")],
            Stage::NoRequest,
            "wroker-1 is asking",
        ),
        (
            vec![at(Outcome::Pending)],
            Stage::Pending,
            "is pending: a rule",
        ),
        (vec![denied()], Stage::Refused, "was denied: no"),
        (
            vec![at(Outcome::Approved), denied()],
            Stage::Unsigned,
            "not signed",
        ),
        (
            vec![at(Outcome::Issued)],
            Stage::Unregistered,
            "has not registered",
        ),
    ];
    for (requests, stage, words) in table {
        check(None, &requests, stage, words);
    }
}

#[test]
fn afterwards_readiness_and_its_serving_request_tell() {
    let at = |outcome| changed(serving("worker-1", &[]), |r| r.outcome = outcome);
    let strangers = changed(at(Outcome::Pending), |r| r.requestor = "eve".into());
    let predecessors = changed(at(Outcome::Issued), |r| r.created = "2029".into());
    let table = [
        (false, vec![], Stage::NotReady, "NotReady (NoNetwork)"),
        (
            false,
            vec![at(Outcome::Pending)],
            Stage::Pending,
            "(NoNetwork); serving",
        ),
        (
            true,
            vec![client("worker-1"), strangers],
            Stage::ReadyUnasked,
            "Ready",
        ),
        (true, vec![predecessors], Stage::ReadyUnasked, "Ready"),
        (
            true,
            vec![at(Outcome::Approved)],
            Stage::Unsigned,
            "Ready, but",
        ),
        (
            true,
            vec![at(Outcome::Issued), at(Outcome::Pending)],
            Stage::Joined,
            "Ready",
        ),
    ];
    for (ready, requests, stage, words) in table {
        check(Some(&node(ready, &[])), &requests, stage, words);
    }
}
