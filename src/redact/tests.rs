use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;

const VALUE: &str = "hunter2-xyzzy";

fn redacted(mut document: Value) -> (String, Redactor) {
    let mut redactor = Redactor::default();
    redactor.hide(&mut document);
    redactor.scrub(&mut document);
    (document.to_string(), redactor)
}

#[test]
fn a_value_is_hidden_in_its_place_and_then_known_elsewhere() {
    let encoded = BASE64_STANDARD.encode(VALUE);
    let login = BASE64_STANDARD.encode(format!("me:{VALUE}"));
    let secret = json!({"kind": "Secret", "data": {"a": encoded}});
    let documents = [
        secret.clone(),
        json!({"kind": "Secret", "dtaa": {"a": VALUE}}),
        json!({"apiVersion": "v1", "kind": "Secert", "data": {"a": encoded}}),
        json!({"kind": "SecretList", "items": [{"data": {"a": encoded}}]}),
        json!({"kind": "Template", "objects": [secret]}),
        json!({"annotations": {"last-applied": secret.to_string()}}),
        json!({"config": format!("a: 1\npullSecret: '{}'", json!({"auths": {"r": {"auth": login}}}))}),
        json!({"config": format!("kind: Secret\nstringData:\n  a: {VALUE}\n\t[")}),
        json!({"env": [{"name": "DB_PASS", "value": VALUE}]}),
        json!({"args": ["--password", VALUE]}),
        json!({"args": [format!("--client-secret={VALUE}")]}),
        json!({"proxy": format!("http://me:{VALUE}@proxy:3128")}),
        json!({"source": format!("data:;base64,{encoded}")}),
        json!({"source": format!("data:,password%3D{VALUE}%0Aa%3Db")}),
        json!({"users": [{"user": {"token": VALUE}}]}),
    ];
    for document in documents {
        let (text, redactor) = redacted(document.clone());
        for form in [VALUE, &encoded, &login] {
            assert!(!text.contains(form), "{text}");
        }
        let echo = redactor.scrub_text(&format!("saw {VALUE}."));
        assert_eq!(echo, "saw [redacted].", "{document}");
    }
}

#[test]
fn text_loses_what_looks_secret() {
    let cases = [
        ("x token=abc y", "x token=[redacted] y"),
        ("password: two words\nb: c", "password: [redacted]\nb: c"),
        (
            r#"{"apiKey":"a\"b","c":1}"#,
            r#"{"apiKey":"[redacted]","c":1}"#,
        ),
        (
            r#"got \"token\":\"é\" ok"#,
            r#"got \"token\":\"[redacted]\" ok"#,
        ),
        (
            "sent Authorization: Bearer abc",
            "sent Authorization: Bearer [redacted]",
        ),
        ("x token='abc\nit's kept", "x token='[redacted]\nit's kept"),
        ("join abcdef.0123456789abcdef.", "join [redacted]"),
        (
            "a -----BEGIN KEY-----\nb\n-----END KEY----- c",
            "a [redacted] c",
        ),
        (
            r#"bad {"data":{"a":"b"},"kind":"Secret"}"#,
            "bad [redacted]",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(Redactor::default().hide_in_text(text), expected);
    }
}

#[test]
fn evidence_is_kept() {
    let document = json!({
        "args": ["--tls-private-key=/etc/tls/a.key", "--enable-bootstrap-token-auth=true"],
        "image": format!("quay.io/a/b@sha256:{}", "0a".repeat(32)),
        "tolerations": [{"key": "node-role.kubernetes.io/master"}],
        "volumes": [{"secret": {"secretName": "serving"}}],
        "gates": ["GranularMaxSnapshotsPerBlockVolumeInVSAN"],
        "files": [{"path": "/etc/a", "user": {"name": "root"}}],
        "config": "# why\nreplicas: 3\n",
        "properties": {"apiVersion": {"type": "string"}, "stringData": {"type": "object"}},
    });
    assert_eq!(redacted(document.clone()).0, document.to_string());
}

#[test]
fn a_known_value_is_found_at_any_offset_in_base64() {
    let mut redactor = Redactor::default();
    redactor.learn_secret(VALUE.as_bytes());
    for prefix in ["", "a", "ab"] {
        let echo = BASE64_STANDARD.encode(format!("{prefix}{VALUE}!"));
        assert!(redactor.scrub_text(&echo).contains(REDACTED), "{prefix:?}");
    }
}

#[test]
fn a_short_value_counts_only_as_a_word() {
    let mut redactor = Redactor::default();
    redactor.learn_secret(b"admin");
    let text = redactor.scrub_text("admin administers");
    assert_eq!(text, "[redacted] administers");
}

#[test]
fn no_mixture_of_fragments_panics() {
    let fragments = "token|=|:|\"|\\|'| |\n|é|data:|,|://|@|-----BEGIN |-----END |-----|{|}|kind|\
                     Secret|stringData|--|Bearer|eyJ|QUJD|;base64|%|\u{1f511}|abc12345";
    let fragments: Vec<&str> = fragments.split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..24))
            .map(|_| fragments[random.usize(..fragments.len())])
            .collect();
        let document = json!({"a": text, "token": format!("{VALUE}{text}")});
        assert!(!redacted(document).0.contains(VALUE), "{text:?}");
        assert!(!quote_line(&text).contains(char::is_control), "{text:?}");
    }
}

#[test]
fn a_quoted_line_keeps_its_cause_and_loses_its_secrets() {
    let key = "0a".repeat(32);
    let kept = [
        "Error: unknown flag: --enable-token-cache",
        "cannot get a token: connection refused",
        "cannot use the pull secret: unauthorized: authentication required",
        "open --tls-private-key-file=/secrets/a.key: no such file",
        &format!("cannot pull quay.io/a/b@sha256:{key}"),
    ];
    for line in kept {
        assert_eq!(quote_line(line), line);
    }
    let changed = [
        ("a\x1b[2J\nREADY=1\r", r"a\u{1b}[2J\nREADY=1"),
        ("the password: swordfish", "the password: [redacted]"),
        ("bad token: abc123", "bad token: [redacted]"),
        ("x DB_PASSWORD_PROD=a y", "x DB_PASSWORD_PROD=[redacted] y"),
        (&key, "[redacted]"),
        (
            &format!("join --certificate-key {key} -v"),
            "join --certificate-key [redacted] -v",
        ),
        (
            "container &Container{Name:a,Command:[b],Env:[]EnvVar{{Value:c}},} start failed: why",
            "container &Container{Name:a,[redacted]} start failed: why",
        ),
    ];
    for (line, expected) in changed {
        assert_eq!(quote_line(line), expected);
    }
    let long = format!("{} https://me:{}@host", "é".repeat(380), VALUE.repeat(9));
    assert!(quote_line(&long).chars().count() <= 400 && !quote_line(&long).contains("hunt"));
}

#[test]
fn a_path_with_random_folders_stays_and_encoded_data_in_a_path_does_not() {
    let path = "/tmp/tmp-QXEZAF/tYAEBK0/assets/manifests/typo.yaml";
    assert_eq!(super::quote_line(path), path);
    let encoded = "/manifests/QUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVphYmNk";
    assert!(!super::quote_line(encoded).contains("QUJD"));
}
