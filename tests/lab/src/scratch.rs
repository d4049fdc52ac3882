//! Temporary folders that go away even if their owner is a `static`, or is killed.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// One folder for the process, and a shell that removes it when our end of its stdin closes.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("lab-")
        .expect("a temporary folder")
        .keep();
    let janitor = Command::new("sh")
        .args([
            "-c",
            r#"read -r _; sleep 1; chmod -R u+w "$0"; rm -rf "$0""#,
        ])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("sh starts");
    (root, janitor)
});

/// A new, empty folder.
pub fn scratch() -> TempDir {
    TempDir::with_prefix_in("t", &ROOT.0).expect("a temporary folder")
}
