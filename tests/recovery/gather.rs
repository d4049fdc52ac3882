use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::objects::{self, with};
use lab::{Host, pki};
use serde_json::{Value, json};

use crate::scene::*;

/// Each entry's text, by its name below the top folder.
pub fn unpack(path: &Path) -> BTreeMap<String, String> {
    let file = flate2::read::GzDecoder::new(fs::File::open(path).unwrap());
    let mut entries = BTreeMap::new();
    for entry in tar::Archive::new(file).entries().unwrap() {
        let (mut entry, mut text) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        let path = entry.path().unwrap();
        let name = path.strip_prefix("pilotlight-gather").unwrap();
        entries.insert(name.display().to_string(), text);
    }
    entries
}

fn gather(host: &Host, flags: &[&str]) -> BTreeMap<String, String> {
    let output = run(
        host,
        &[&["gather", "out.tar.gz", "--pod-logs-dir=pod-logs"], flags].concat(),
        0,
    );
    assert_fits(&output.stdout());
    unpack(&host.root().join("out.tar.gz"))
}

/// As the runtime writes it. Returns its name in the archive.
fn write_container_log(host: &Host, restarts: u32, text: &str) -> String {
    let name = format!("kube-system_api-host_0123/kube-apiserver/{restarts}.log");
    let path = host.root().join("pod-logs").join(&name);
    let line = |line| format!("2026-01-02T03:04:05.678901234Z stderr F {line}\n");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.lines().map(line).collect::<String>()).unwrap();
    format!("containers/{name}")
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn config_map(name: &str, data: Value) -> Value {
    with(objects::config_map("default", name), json!({"data": data}))
}

/// Every planted value holds the word `canary`, and most are echoed where nothing marks them.
fn plant(host: &Host) {
    let secret = |value: &str| objects::secret("default", "s", value);
    let list = |kind, item| json!({"apiVersion": "v1", "kind": kind, "items": [item]});
    let pull_secret =
        |password| json!({"auths": {"quay.io": {"auth": base64(format!("me:{password}"))}}});
    let machine_config = |source: String| {
        let files = json!([{"path": "/etc/a", "contents": {"source": source}}]);
        let users = json!([{"name": "core", "passwordHash": "$6$canary"}]);
        let units = json!([{"contents": "[Service]\nEnvironment=API_TOKEN=canary-unit\n"}]);
        let config = json!({"storage": {"files": files}, "passwd": {"users": users}, "systemd": {"units": units}});
        let object = objects::object(
            "machineconfiguration.openshift.io/v1",
            "MachineConfig",
            "",
            "m",
        );
        with(object, json!({"spec": {"config": config}}))
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"password=canary-gzip-1\n").unwrap();
    let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": secret("canary-applied").to_string()});
    let container = json!({"args": ["--token", "canary-argument"], "env": [{"name": "DB_PASSWORD", "value": "canary-env"}]});
    let install_config = format!(
        "baseDomain: kept.example\nproxy:\n  httpProxy: http://me:canary-proxy-1@proxy\n\
         platform:\n  vsphere:\n    password: canary-vsphere\npullSecret: '{}'\n",
        pull_secret("canary-pull")
    );
    let manifests = [
        ("plain.json", secret("canary-plain")),
        ("list.yaml", list("List", secret("canary-list"))),
        (
            "typed.yaml",
            list("SecretList", json!({"data": {"a": base64("canary-typed")}})),
        ),
        (
            "install.yaml",
            config_map("i", json!({"install-config": install_config})),
        ),
        (
            "applied.yaml",
            with(
                secret("canary-now"),
                json!({"metadata": {"annotations": last_applied}}),
            ),
        ),
        (
            "mc-base64.yaml",
            machine_config(format!("data:;base64,{}", base64("canary-mc-1"))),
        ),
        (
            "mc-percent.yaml",
            machine_config("data:,canary%20percent".into()),
        ),
        (
            "mc-gzip.yaml",
            machine_config(format!("data:;base64,{}", base64(gzip.finish().unwrap()))),
        ),
        (
            "pod.yaml",
            with(
                objects::object("v1", "Pod", "default", "p"),
                json!({"spec": {"containers": [container]}}),
            ),
        ),
        (
            "binary.yaml",
            with(
                config_map("b", json!({})),
                json!({"binaryData": {"a": base64("canary")}}),
            ),
        ),
        (
            "encoded.yaml",
            config_map(
                "e",
                json!({"a": base64(pull_secret("canary-encoded").to_string())}),
            ),
        ),
    ];
    for (name, object) in manifests {
        host.write_manifest(name, object);
    }

    let yaml = |value| {
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  a: {value}\n")
    };
    let utf16 = format!("\u{feff}{}", yaml("canary-utf16"));
    host.write(
        "manifests/utf16.yaml",
        utf16
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    host.write(
        "manifests/latin1.yaml",
        [yaml("canary-latin").as_bytes(), b"# \xe9\n"].concat(),
    );
    host.write_manifest("broken.yaml", yaml("canary-broken") + "\t[");
    host.write_manifest(
        "multi.yaml",
        format!(
            "# canary-comment\n{}\n---\n{}",
            config_map("m", json!({})),
            yaml("canary-multi")
        ),
    );
    host.write_manifest(
        "misspelt.yaml",
        yaml("canary-misspelt").replace("Secret", "Secrt"),
    );
    host.write_manifest("s.yaml.bak", yaml("canary-backup"));
    host.write_manifest(".s.yaml.swp", yaml("canary-swap"));
    host.write("auth/kubeadmin-password", "canary-kubeadmin\n");
    host.write("tls/bearer", "canary-bearer");
    host.write("tokens.csv", "canary-csv-1,admin,1\n");
    host.write("notes.txt", "the password is canary-prose\n");
    host.write("pull.json", pull_secret("canary-file").to_string());
    let user = json!({"token": "canary-kubeconfig", "exec": {"args": ["canary-exec"]}});
    let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "users": [{"user": user}]});
    host.write_manifest("admin.conf", kubeconfig);
    symlink(
        host.assets.join("tls/bearer"),
        host.manifests.join("link.yaml"),
    )
    .unwrap();
    CLUSTER.create(&objects::secret("default", "gathered", "canary-live"));

    let echoes = "plain list typed pull vsphere proxy-1 applied mc-1 gzip-1 argument env encoded utf16 \
                  latin broken multi misspelt backup swap kubeadmin bearer csv-1 file kubeconfig live";
    let echoes = echoes
        .split_whitespace()
        .map(|name| format!("canary-{name}"));
    let echoes: Vec<String> = echoes.flat_map(|value| [base64(&value), value]).collect();
    host.write_manifest(
        "echo.yaml",
        config_map("echo", json!({"seen": echoes.join(" ")})),
    );
    // Unlike a manifest, a log has no allow-list.
    let record = json!([{"phase": "service end", "errorMessage": echoes.join(" ")}]);
    fs::write(host.logs.join("echo.json"), record.to_string()).unwrap();
    write_container_log(host, 0, &echoes.join("\n"));
}

#[test]
fn no_planted_secret_reaches_the_archive() {
    let (host, mut agent) = stuck("gather-secrets");
    // The agent is kept from applying what is planted, which other tests would then meet.
    agent.kill();
    plant(&host);
    let identity = CLUSTER.authority.issue(&pki::Subject::named("odd"));
    let key_lines: Vec<&str> = identity
        .key
        .lines()
        .filter(|line| !line.starts_with('-'))
        .collect();
    host.write(
        "tls/combined.crt",
        format!("{}{}", identity.certificate, identity.key),
    );
    host.write_manifest("innocent.yaml", &identity.key);
    host.write_manifest(
        "pem.yaml",
        config_map("pem", json!({"a": identity.key, "b": key_lines.join(" ")})),
    );

    let entries = gather(&host, &[]);
    let kubeconfig = fs::read_to_string(&host.kubeconfig).unwrap();
    let credentials = kubeconfig
        .split([' ', '"', '\n'])
        .filter(|word| word.len() > 100);
    // `canary` in base64, at each of the three offsets.
    let mut forbidden = vec!["canary", "Y2FuYXJ5", "NhbmFye", "jYW5hcn", "PRIVATE KEY"];
    forbidden.extend(key_lines.iter().filter(|line| line.len() >= 16));
    forbidden.extend(credentials.map(|word| &word[40..80]));
    for (name, text) in &entries {
        for form in &forbidden {
            assert!(!text.contains(form), "{name} holds {form}:\n{text}");
        }
    }

    assert!(entries["assets/manifests/install.yaml"].contains("kept.example"));
    assert!(entries["assets/manifests/echo.yaml"].contains("[redacted]"));
    assert!(entries["records/echo.json"].contains("[redacted] [redacted]"));
    assert!(entries["assets/tls/combined.crt.json"].contains("CN=odd"));
    assert!(entries["api/secrets.json"].contains("gathered"));
    assert!(entries["files.txt"].contains("broken.yaml (withheld: line "));
}

#[test]
fn the_archive_holds_the_evidence_and_is_private() {
    let (host, _agent) = stuck("gather-evidence");
    let entries = gather(&host, &[]);
    let expected = [
        ("status.txt", "gather-evidence"),
        ("findings.json", "manifest-rejected"),
        ("state/state.json", "finishing"),
        ("state/progress.json", "rejected"),
        ("assets/manifests/bad.yaml", "bad key"),
        ("assets/auth/kubeconfig", CLUSTER.url()),
        ("static-pods/api.yaml", "localhost/api:1"),
        ("api/readyz.json", "[+]etcd ok"),
        ("api/namespaces.json", "kube-system"),
        ("files.txt", "secrets/serving.key (withheld"),
    ];
    for (name, text) in expected {
        assert!(entries[name].contains(text), "{name}: {}", entries[name]);
    }
    for (name, text) in entries.iter().filter(|(name, _)| name.ends_with(".json")) {
        assert!(serde_json::from_str::<Value>(text).is_ok(), "{name}");
    }
    let archive = host.root().join("out.tar.gz");
    assert_eq!(
        archive.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    let bytes = fs::read(&archive).unwrap();
    run(&host, &["gather", "out.tar.gz"], 1).assert_said(&["exists already"]);
    assert_eq!(fs::read(&archive).unwrap(), bytes);
}

#[test]
fn a_damaged_state_and_a_dead_api_are_gaps_and_no_failure() {
    let host = Host::without_cluster(BINARY);
    let authority = pki::Authority::new(&pki::Subject::named("ca"));
    let user = authority.issue(&pki::Subject::named("me"));
    host.write(
        "auth/kubeconfig",
        authority.kubeconfig("https://127.0.0.1:1", &user),
    );
    host.write_manifest("a.yaml", objects::config_map("default", "offline"));
    fs::create_dir(&host.state).unwrap();
    fs::write(host.state.join("state.json"), "{\"vers").unwrap();

    let entries = gather(&host, &["--asset-dir=assets"]);
    assert_eq!(entries["state/state.json"], "{\"vers");
    assert!(entries["assets/manifests/a.yaml"].contains("offline"));
    for gap in ["is damaged", "connection refused"] {
        assert!(entries["gaps.txt"].contains(gap), "{}", entries["gaps.txt"]);
    }
    let summary = run(&host, &["gather", "-o", "json"], 0).json();
    assert!(host.root().join(summary["file"].as_str().unwrap()).exists());
    assert!(summary["gaps"].to_string().contains("--asset-dir"));
}

#[test]
fn a_crash_can_be_read_from_the_flags_the_logs_and_the_records() {
    let host = Host::without_cluster(BINARY);
    let container = json!({
        "name": "kube-apiserver",
        "command": ["kube-apiserver", "--insecure-port=0", "--oidc-client-secret=canary-flag"],
        "env": [{"name": "ANYTHING", "value": "canary-42"}],
    });
    let pod = objects::object("v1", "Pod", "kube-system", "api");
    host.write_static_pod(
        "api.yaml",
        with(pod, json!({"spec": {"containers": [container]}})),
    );
    let usage = "      --some-flag string   What it does.\n".repeat(20_000);
    let end = "with canary-42 and canary-flag\npassword: two canary words\n\x1b[2JError: unknown flag: --insecure-port";
    let oldest = write_container_log(&host, 0, "oldest");
    let crashed = write_container_log(&host, 1, &(usage + end));
    let latest = write_container_log(&host, 2, "starting");
    let records = json!([
        {"phase": "service start", "timestamp": "2026-01-02T03:04:05Z"},
        {"phase": "stage end", "stage": "cb-bootstrap", "result": "failure", "errorMessage": "the cause\nthe fix"},
    ]);
    fs::create_dir_all(&host.logs).unwrap();
    fs::write(host.logs.join("bootkube.json"), records.to_string()).unwrap();

    let entries = gather(&host, &["--asset-dir=assets"]);
    assert!(entries["assets/bootstrap-manifests/api.yaml"].contains("--insecure-port=0"));
    let log = &entries[&crashed];
    assert!(
        log.ends_with("2026-01-02T03:04:05.678Z \\u{1b}[2JError: unknown flag: --insecure-port\n")
    );
    assert!(log.len() < 200_000);
    assert!(entries.contains_key(&latest) && !entries.contains_key(&oldest));
    for (name, text) in &entries {
        assert!(!text.contains("canary"), "{name}");
    }
    // `openshift-install analyze` reads them, on the host or in this archive, as they were.
    let on_host = fs::read_to_string(host.logs.join("bootkube.json")).unwrap();
    for text in [&on_host, &entries["bootstrap/services/bootkube.json"]] {
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), records);
    }
}

#[test]
fn a_value_that_a_typo_moved_into_a_key_reaches_no_sink() {
    let host = host();
    let write = |name: &str, kind: &str, rest: &str| {
        let head = format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: typo-{name}}}");
        host.write_manifest(&format!("{name}.yaml"), format!("{head}\n{rest}\n"));
    };
    write("colon", "Secret", "stringData: {password:canary1}");
    write("equals", "Secret", "stringData: {password=canary2}");
    write("comma", "Secret", "stringData: {password: abcd,canary3}");
    write("map", "ConfigMap", "data: {password:canary4}");
    write(
        "unknown",
        "ServiceAccount",
        "secrets: [{name: a, token:canary5}]",
    );
    let container = "{name: a, image: a, env: [{name: PASSWORD=canary6}]}";
    write(
        "variable",
        "PodTemplate",
        &format!("template: {{spec: {{containers: [{container}]}}}}"),
    );

    let mut agent = start_until(&host, "rejected");
    agent.until("each has its outcome", || {
        let objects = &host.state_file("progress.json")["objects"];
        objects["rejected"] == 4 && objects["done"] == 2
    });
    // The progress comes first, and the messages once it has settled.
    for file in ["colon", "equals", "map", "variable"] {
        agent.wait_for_output(&format!("{file}.yaml"));
    }
    let mut sinks = gather(&host, &[]);
    for command in [
        "status --all",
        "doctor -o json",
        "check assets -o json",
        "recover reapply colon.yaml --dry-run",
    ] {
        let mut run = host.run(&command.split(' ').collect::<Vec<_>>());
        run.wait();
        sinks.insert(command.into(), run.stdout() + &run.stderr());
    }
    sinks.insert("start".into(), agent.stdout() + &agent.stderr());
    for folder in [&host.state, &host.logs] {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let text = fs::read_to_string(&path).unwrap_or_default();
            sinks.insert(path.display().to_string(), text);
        }
    }
    assert!(
        sinks["start"].contains("password:[redacted]"),
        "{}",
        sinks["start"]
    );
    for (name, text) in sinks {
        assert!(!text.contains("canary"), "{name}: {text}");
    }
}
