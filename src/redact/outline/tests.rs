use serde_json::{Value, json};

use super::*;

/// Its strings that start with `+` are those that may stay.
const VARIED: &str = include_str!("varied.yaml");

fn outlined(mut object: Value) -> (Value, Redactor) {
    let mut redactor = Redactor::default();
    redactor.outline(&mut object);
    redactor.scrub(&mut object);
    (object, redactor)
}

fn command(name: &str, command: &[&str], args: &[&str]) -> String {
    let mut container = json!({"name": name, "command": command, "args": args});
    if command.is_empty() {
        container.as_object_mut().unwrap().remove("command");
    }
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}});
    let container = &outlined(pod).0["spec"]["containers"][0];
    let words = [container["command"].texts(), container["args"].texts()];
    words
        .concat()
        .join(" ")
        .replace("[redacted] ", "#")
        .replace(" bytes", "")
        .replace(" byte", "")
}

#[test]
fn only_the_flags_of_a_control_plane_stay_readable() {
    let flags = ["--v=2", "--feature-gates=A=true,B=false", "--port", "1"];
    let cases: [(&str, &[&str], &[&str], &str); 9] = [
        (
            "a",
            &["/bin/etcd"],
            &flags,
            "/bin/etcd --v=2 --feature-gates=A=true,B=false --port 1",
        ),
        ("etcd", &[], &flags[..1], "--v=2"),
        ("etcd", &["/other"], &flags[..1], "#6 --v=2"),
        ("a", &["curl", "etcd"], &flags[2..], "#4 #4 #6 #1"),
        ("etcd", &["sh", "-c"], &["curl --data=a"], "#2 #2 #13"),
        (
            "etcd",
            &[],
            &[
                "--token=abc",
                "--password",
                "abc",
                "--key-file=/k",
                "--token-auth=true",
            ],
            "--token=#3 --password #3 --key-file=/k --token-auth=true",
        ),
        (
            "etcd",
            &[],
            &["--note=two words", "--url=https://me:pw@host:1/a?b=c"],
            "--note=#9 --url=https://[redacted]@host:1/[redacted]",
        ),
        (
            "a",
            &["bash", "-ec"],
            &["# why\nX=1\nexec nice -n -19 etcd \\\n --name=${NAME} --x=\"a --b\"; curl -u a:b"],
            "#4 #3 #26 etcd --name=${NAME} --x=#5 #11",
        ),
        ("a", &["sh", "-c", "echo etcd --a=b"], &[], "#2 #2 #15"),
    ];
    for (name, program, args, expected) in cases {
        assert_eq!(command(name, program, args), expected);
    }
}

/// Swaps each string but those that choose the rules for a secret of its own.
fn plant(value: &mut Value, planted: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => {
            let secret = format!("planted-{:04}", planted.len());
            planted.push((secret.clone(), std::mem::replace(text, secret)));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| plant(item, planted)),
        Value::Object(fields) => (fields.iter_mut())
            .filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str()))
            .for_each(|(_, field)| plant(field, planted)),
        _ => {}
    }
}

#[test]
fn a_secret_in_every_string_is_left_only_where_it_is_allowed() {
    for document in manifest::documents(VARIED) {
        let (line, mut object) = document.unwrap();
        let mut planted = Vec::new();
        plant(&mut object, &mut planted);
        let (outline, redactor) = outlined(object);
        for (secret, original) in planted {
            let is_allowed = original.starts_with('+');
            let is_left = outline.to_string().contains(&secret);
            assert_eq!(is_left, is_allowed, "line {line}, {original}: {outline:#}");
            let echo = redactor.scrub_text(&format!("saw {secret}."));
            assert_eq!(echo.contains(&secret), is_allowed, "the echo of {original}");
        }
    }
}

#[test]
fn what_is_withheld_leaves_its_length_and_its_type() {
    let data =
        json!({"a": "four", "b": 1234, "c": "", "d": true, "e": null, "pw:x": null, "pw:y": null});
    let (outline, _) = outlined(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}));
    let expected = json!({
        "a": "[redacted] 4 bytes", "b": "[redacted] 4 digits", "c": "", "d": true, "e": null,
        "pw:[redacted]": null, "pw:[redacted] (2)": null,
    });
    assert_eq!(outline["data"], expected);
}

#[test]
fn text_where_a_name_belongs_is_withheld() {
    for text in [
        "A=hunter2",
        "me:hunter2@host/image",
        "a hunter2",
        "/a?t=hunter2",
    ] {
        let (outline, _) = outlined(json!({"metadata": {"name": text}}));
        assert!(!outline.to_string().contains("hunter2"), "{outline}");
    }
}

#[test]
fn no_mutation_of_a_manifest_upsets_the_outline() {
    let pod = VARIED.split("\n---\n").next().unwrap();
    let pod = pod.replace("[shell", "[etcd, --a=b, 'etcd --c \"d\"'");
    crate::mutation::mutate(pod.as_bytes(), 300, |bytes| {
        manifest::single_document(bytes).map(outlined).is_ok()
    });
}
