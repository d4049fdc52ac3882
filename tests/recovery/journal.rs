//! A real systemd-journald, in namespaces of its own.

use lab::{Host, Run, objects};
use serde_json::Value;

use crate::gather::unpack;
use crate::scene::*;

const JOURNALD: &str = r#"
set -e
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
mkdir -p /run/systemd/journald.conf.d
printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\nForwardToWall=no\n' \
    >/run/systemd/journald.conf.d/test.conf
[ ! -e /dev/kmsg ] || mount --bind /dev/null /dev/kmsg
tr -d - </proc/sys/kernel/random/uuid >/run/machine-id
mount --bind /run/machine-id /etc/machine-id
/lib/systemd/systemd-journald &
until [ -S /run/systemd/journal/socket ]; do kill -0 $!; sleep 0.05; done
"#;

fn beside_journald(host: &Host, script: &str) -> Run {
    let script = format!("{JOURNALD}{script}");
    let args = ["-rmpf", "--kill-child", "--mount-proc", "sh", "-c", &script];
    let mut run = Run::spawn(wrapper(host, "unshare", &args));
    run.expect_exit(0);
    run
}

#[test]
fn every_action_is_journalled_and_a_dry_run_is_not() {
    let (host, mut agent) = stuck("journalled");
    agent.kill();
    host.write(
        "new.yaml",
        objects::config_map("default", "journalled-new").to_string(),
    );
    std::fs::remove_file(host.pods.join("api.yaml")).unwrap();
    let script = r#"
        logged() { journalctl --sync; journalctl -q -o json PILOTLIGHT_EVENT=recovery; }
        "$BINARY" recover teardown --dry-run >&2
        logged >dry-run
        for action in retry 'skip bad.yaml' 'skip --undo bad.yaml' restart \
            'reapply assets/new.yaml' teardown
        do
            "$BINARY" recover $action --yes >&2
            logged | wc -l >>counts
        done
        logged"#;
    let log = beside_journald(&host, script).stdout();

    let read = |name| std::fs::read_to_string(host.root().join(name)).unwrap();
    assert_eq!(read("dry-run"), "");
    let counts: Vec<usize> = read("counts").lines().map(|n| n.parse().unwrap()).collect();
    assert!(counts[0] > 0 && counts.is_sorted_by(|a, b| a < b), "{log}");
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert_eq!(entry["MESSAGE_ID"], "3a15836a2e584d68a30f631b6681844b");
    }
    assert!(log.contains("bad.yaml") && log.contains("Created ConfigMap/journalled-new"));
}

#[test]
fn the_gathered_journal_loses_its_secrets() {
    let host = finished();
    host.write_manifest(
        "s.yaml",
        objects::secret("default", "s", "canary in a file"),
    );
    CLUSTER.create(&objects::secret(
        "default",
        "only-live",
        "canary of the cluster",
    ));
    let script = r#"
        systemd-cat -t pilotlight <<END
kept: canary in a file
kept: canary of the cluster
kept: --password=canary3
kept: {"data":{"a":"canary"},"kind":"Secret"}
END
        until [ "$(journalctl -q -t pilotlight | wc -l)" = 4 ]; do sleep 0.1; done
        "$BINARY" gather out.tar.gz"#;
    beside_journald(&host, script);
    let journal = &unpack(&host.root().join("out.tar.gz"))["journal/pilotlight.log"];
    assert_eq!(journal.matches("kept: ").count(), 4, "{journal}");
    assert!(!journal.contains("canary"), "{journal}");
}
