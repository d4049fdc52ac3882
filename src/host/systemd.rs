//! Running `systemctl` and `journalctl`, each with a deadline.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::{duration, text};

const DEADLINE: Duration = Duration::from_secs(15);
const JOURNAL_LINES: &str = "--lines=20000";

/// Returns once the start is queued, as a unit may take the whole bootstrap to become active.
pub async fn start_unit(unit: &str) -> Result<(), String> {
    run("systemctl", &["start", "--no-block", "--", unit]).await?;
    Ok(())
}

/// The latest entries that pilotlight wrote, in whatever unit or shell it ran.
pub async fn own_journal() -> Result<String, String> {
    journal("--identifier=pilotlight").await
}

/// The latest entries of a unit, and those of systemd about it.
pub async fn unit_journal(unit: &str) -> Result<String, String> {
    journal(&format!("--unit={unit}")).await
}

async fn journal(filter: &str) -> Result<String, String> {
    let format = "--output=short-iso-precise";
    let arguments = [
        "--no-pager",
        "--quiet",
        "--all",
        format,
        JOURNAL_LINES,
        filter,
    ];
    run("journalctl", &arguments).await
}

async fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    let output = tokio::time::timeout(DEADLINE, command.kill_on_drop(true).output())
        .await
        .map_err(|_| format!("{program} did not end within {}", duration::show(DEADLINE)))?
        .map_err(|error| format!("cannot run {program}: {}", text::root_cause(&error)))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(match complaint.lines().next() {
        Some(line) => format!("{program} failed: {line}"),
        None => format!("{program} failed ({})", output.status),
    })
}
