//! `apply -` and `-n`.

use lab::Run;
use lab::objects::{self, config_map};
use lab::process::wrap;

use crate::support::{CLUSTER, Laptop};

/// `apply` with `flags`, fed by the shell command `source`.
fn piped(laptop: &Laptop, source: &str, flags: &[&str]) -> Run {
    let mut command = laptop.host.command(&["apply"]);
    command.args(flags).env("KUBECONFIG", CLUSTER.kubeconfig());
    let script = format!("{source} | \"$@\"");
    Run::spawn(wrap(&["sh", "-c", &script, "sh"], &command))
}

#[test]
fn the_namespace_flag_places_only_objects_that_name_none() {
    let laptop = Laptop::new("own-namespace");
    let text = "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: piped}\r\n---\r\n\
        {apiVersion: v1, kind: Namespace, metadata: {name: piped}}";
    laptop.write("input", text);

    let flags = ["-", "assets/manifests", "-n", "piped"];
    laptop.expect_stored(&mut piped(&laptop, "cat input", &flags));
    assert!(CLUSTER.has(&objects::namespace("piped")));
    assert!(CLUSTER.has(&config_map("piped", "piped")));
    assert!(!CLUSTER.has(&config_map("default", "piped")));

    piped(&laptop, "cat input", &["-"]).expect_exit(0);
    assert!(CLUSTER.has(&config_map("default", "piped")));
}

#[test]
fn bad_input_from_a_pipe_is_refused_with_its_cause() {
    let laptop = Laptop::new("bad-pipe");
    let table: [(&str, &[&str], i32, &str); 6] = [
        ("true", &["-"], 3, "standard input holds no objects"),
        (
            "echo '# only'",
            &["-"],
            3,
            "standard input holds no objects",
        ),
        ("echo 'a: ['", &["-"], 3, "<stdin>:"),
        ("yes", &["-"], 3, "larger than the limit of 64 MiB"),
        ("true", &["-", "-n", "a/b"], 2, "lower-case letters"),
        ("true", &["-", "--dry-run=client"], 2, "pilotlight check"),
    ];
    for (source, flags, code, words) in table {
        let mut run = piped(&laptop, source, flags);
        run.expect_exit(code).assert_said(&[words]);
    }
}
