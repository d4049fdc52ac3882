//! Running `systemctl` and `journalctl`, each with a deadline.

use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};
use serde_json::Value;
use tokio::process::Command;

use super::pod_logs::Line;
use crate::json::Lenient;
use crate::{duration, text};

const DEADLINE: Duration = Duration::from_secs(15);
const JOURNAL_LINES: &str = "--lines=20000";

/// Returns once the start is queued, as a unit may take the whole bootstrap to become active.
pub async fn start_unit(unit: &str) -> Result<(), String> {
    run("systemctl", &["start", "--no-block", "--", unit], DEADLINE).await?;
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
    run("journalctl", &arguments, DEADLINE).await
}

#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    /// Such as `active`, `failed` or `activating`.
    pub state: String,
    /// Such as `running` or `auto-restart`.
    pub detail: String,
    /// How often systemd has started it again by itself.
    pub restarts: u32,
    /// A job is queued, such as a start that waits for another unit.
    pub has_job: bool,
    /// Since its main process was last started.
    pub uptime: Option<Duration>,
}

/// Those of the units that are installed. None where systemd does not run.
pub async fn units(names: &[&str], deadline: Duration) -> Result<Vec<Unit>, String> {
    const PROPERTIES: &str = "--property=Id,LoadState,ActiveState,SubState,NRestarts,Job,\
        ExecMainStartTimestampMonotonic";
    if !sd_notify::booted().unwrap_or(false) {
        return Ok(Vec::new());
    }
    let arguments = [&["show", PROPERTIES, "--"], names].concat();
    let listing = run("systemctl", &arguments, deadline).await?;
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map_err(|error| error.to_string())?;
    Ok(installed_units(&listing, now.into()))
}

fn installed_units(listing: &str, now: Duration) -> Vec<Unit> {
    let unit = |block: &str| {
        let property = |key: &str| block.lines().find_map(|line| line.strip_prefix(key));
        let number = |key| property(key)?.parse::<u64>().ok().filter(|n| *n > 0);
        property("LoadState=").filter(|state| *state != "not-found")?;
        let started = number("ExecMainStartTimestampMonotonic=").map(Duration::from_micros);
        Some(Unit {
            name: property("Id=")?.into(),
            state: property("ActiveState=")?.into(),
            detail: property("SubState=")?.into(),
            restarts: number("NRestarts=").map_or(0, |count| count as u32),
            has_job: number("Job=").is_some(),
            uptime: started.map(|started| now.saturating_sub(started)),
        })
    };
    listing.split("\n\n").filter_map(unit).collect()
}

/// The last lines of a unit, with those of systemd about it.
pub async fn recent_lines(unit: &str, deadline: Duration) -> Result<Vec<Line>, String> {
    // No filter by priority: klog writes to stderr, which is filed as information. Nor by
    // boot: where systemd runs in a container, a sandboxed unit sees another boot ID than journald.
    let arguments = [
        "--no-pager",
        "--quiet",
        "--all",
        "--lines=600",
        "--output=json",
        "--output-fields=MESSAGE",
        &format!("--unit={unit}"),
    ];
    let entries = run("journalctl", &arguments, deadline).await?;
    Ok(entries.lines().filter_map(line_of).collect())
}

fn line_of(entry: &str) -> Option<Line> {
    let mut entry: Value = serde_json::from_str(entry).ok()?;
    let microseconds = entry["__REALTIME_TIMESTAMP"].text().parse().ok();
    // A message with control characters comes as an array of bytes.
    let text = match entry.get_mut("MESSAGE")?.take() {
        Value::String(text) => text,
        bytes => String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(bytes).ok()?).into(),
    };
    Some(Line {
        at: microseconds.and_then(|at| Timestamp::from_microsecond(at).ok()),
        text,
    })
}

async fn run(program: &str, arguments: &[&str], deadline: Duration) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    let output = tokio::time::timeout(deadline, command.kill_on_drop(true).output())
        .await
        .map_err(|_| format!("{program} did not end within {}", duration::show(deadline)))?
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_that_are_not_installed_are_left_out() {
        let listing = "Id=crio.service\nLoadState=not-found\nActiveState=inactive\nSubState=dead\n\n\
            Id=kubelet.service\nLoadState=loaded\nActiveState=activating\nSubState=auto-restart\n\
            NRestarts=4\nJob=\nExecMainStartTimestampMonotonic=7000000\n";
        let units = installed_units(listing, Duration::from_secs(9));
        assert_eq!(units.len(), 1);
        assert_eq!(units[0].name, "kubelet.service");
        assert_eq!(units[0].detail, "auto-restart");
        assert_eq!((units[0].restarts, units[0].has_job), (4, false));
        assert_eq!(units[0].uptime, Some(Duration::from_secs(2)));
    }

    #[test]
    fn a_message_is_text_or_bytes() {
        let line = line_of(r#"{"MESSAGE": [27, 104], "__REALTIME_TIMESTAMP": "2000000"}"#).unwrap();
        assert_eq!((line.at.unwrap().as_second(), &*line.text), (2, "\x1bh"));
        assert_eq!(line_of(r#"{"MESSAGE": "a"}"#).unwrap().at, None);
        assert_eq!(line_of(r#"{"MESSAGE": null}"#), None);
    }
}
