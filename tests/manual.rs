//! The help texts, the man page and the completions.

#![allow(clippy::unwrap_used)]

use std::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_pilotlight");
const COMMANDS: &[&str] = &[
    "start", "apply", "approve", "check", "status", "wait", "doctor", "recover", "gather",
    "ignition", "extract", "cluster", "kubeadm",
];

fn stdout(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_help_has_examples_and_fits_80_columns() {
    for &command in COMMANDS {
        let help = stdout(BINARY, &[command, "--help"]);
        let (_, examples) = help.split_once("\nExamples:\n").unwrap();
        assert!(
            examples.contains(&format!("pilotlight {command}")),
            "{help}"
        );
        assert!(
            help.lines().all(|line| line.chars().count() <= 80),
            "{help}"
        );
    }
}

#[test]
fn the_man_page_covers_every_command_and_action() {
    let page = stdout(BINARY, &["man"]);
    for command in COMMANDS.iter().copied().chain(["recover skip"]) {
        let heading = format!(".SH \"PILOTLIGHT {}\"", command.to_uppercase());
        assert!(page.contains(&heading), "{heading} is missing");
    }
    assert!(page.contains(r"\-\-tear\-down\-delay"));
}

#[test]
fn bash_completes_a_flag() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(pilotlight start --asset-d) COMP_CWORD=2
        _pilotlight pilotlight --asset-d start
        echo "${COMPREPLY[@]}""#;
    assert_eq!(stdout("bash", &["-c", script, BINARY]), "--asset-dir\n");
}
