//! Looks at the host without changing it: disks, sockets, processes, units and names.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::statvfs::{FsFlags, statvfs};
use tokio::time::timeout;

pub struct Disk {
    /// The folder that was asked about, or its nearest ancestor that exists.
    pub folder: PathBuf,
    pub device: u64,
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub is_out_of_inodes: bool,
}

/// The file system that `path` is or would be on. `None` if it is read-only or has no size.
pub fn disk(path: &Path) -> std::io::Result<Option<Disk>> {
    let folder = path.ancestors().find(|folder| folder.exists());
    let folder = folder.unwrap_or(Path::new("."));
    let usage = statvfs(folder)?;
    if usage.blocks() == 0 || usage.flags().contains(FsFlags::ST_RDONLY) {
        return Ok(None);
    }
    let bytes = |blocks: u64| blocks.saturating_mul(usage.fragment_size());
    Ok(Some(Disk {
        folder: folder.into(),
        device: folder.metadata()?.dev(),
        total_bytes: bytes(usage.blocks()),
        free_bytes: bytes(usage.blocks_available()),
        is_out_of_inodes: usage.files() > 0 && usage.files_available() == 0,
    }))
}

pub struct Process {
    pub id: u32,
    /// As the kernel keeps it: at most 15 bytes.
    pub name: String,
}

impl Process {
    pub fn arguments(&self) -> Vec<String> {
        let line = read_text(format!("/proc/{}/cmdline", self.id));
        line.split_terminator('\0').map(String::from).collect()
    }

    fn has_open(&self, targets: &[PathBuf]) -> bool {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id));
        let descriptors = descriptors.into_iter().flatten().flatten();
        descriptors
            .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
            .any(|target| targets.contains(&target))
    }
}

pub fn processes() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let name = read_text(entry.path().join("comm")).trim_end().into();
        Some(Process { id, name })
    })
}

/// The proxy that a process was started with, without its credentials.
pub fn https_proxy_of(process_id: u32) -> Option<String> {
    let environment = read_text(format!("/proc/{process_id}/environ"));
    let mut variables = environment
        .split('\0')
        .filter_map(|entry| entry.split_once('='));
    let (_, url) = variables
        .find(|(name, url)| name.eq_ignore_ascii_case("HTTPS_PROXY") && !url.is_empty())?;
    Some(super::proxy::without_credentials(url))
}

pub enum Port {
    Free,
    /// Only root sees the sockets of other users' processes.
    Taken(Option<Process>),
}

pub fn port(number: u16) -> Port {
    let tables = read_text("/proc/net/tcp") + &read_text("/proc/net/tcp6");
    let sockets = listening_sockets(&tables, number);
    if sockets.is_empty() {
        return Port::Free;
    }
    Port::Taken(processes().find(|process| process.has_open(&sockets)))
}

/// As the links under /proc/PID/fd name them.
fn listening_sockets(tables: &str, port: u16) -> Vec<PathBuf> {
    const LISTEN: &str = "0A";
    let suffix = format!(":{port:04X}");
    let socket = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&suffix) => {
            Some(format!("socket:[{inode}]").into())
        }
        _ => None,
    };
    tables.lines().filter_map(socket).collect()
}

/// The paths of the Unix sockets that accept connections. A dead server leaves its file behind.
pub fn unix_listeners() -> std::io::Result<Vec<PathBuf>> {
    const ACCEPTING: &str = "00010000";
    let table = fs::read("/proc/net/unix")?;
    let path = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, ACCEPTING, _, _, _, path] => Some(path.into()),
        _ => None,
    };
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(path).collect())
}

pub struct Unit {
    pub name: String,
    /// Such as `active`, `failed` or `activating`.
    pub state: String,
    /// Such as `running` or `auto-restart`.
    pub detail: String,
}

/// Those of the units that are installed. None where systemd does not run or does not answer.
pub async fn units(names: &[&str], deadline: Duration) -> Vec<Unit> {
    if !Path::new("/run/systemd/system").is_dir() {
        return Vec::new();
    }
    let mut command = tokio::process::Command::new("systemctl");
    command
        .args(["show", "--property=Id,LoadState,ActiveState,SubState", "--"])
        .args(names)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    match timeout(deadline, command.output()).await {
        Ok(Ok(output)) => installed_units(&String::from_utf8_lossy(&output.stdout)),
        _ => Vec::new(),
    }
}

fn installed_units(listing: &str) -> Vec<Unit> {
    let unit = |block: &str| {
        let property = |key: &str| block.lines().find_map(|line| line.strip_prefix(key));
        property("LoadState=").filter(|state| *state != "not-found")?;
        Some(Unit {
            name: property("Id=")?.into(),
            state: property("ActiveState=")?.into(),
            detail: property("SubState=")?.into(),
        })
    };
    listing.split("\n\n").filter_map(unit).collect()
}

pub enum Lookup {
    Found,
    Failed(String),
    TimedOut,
}

pub async fn look_up(name: &str, deadline: Duration) -> Lookup {
    match timeout(deadline, tokio::net::lookup_host((name, 0))).await {
        Ok(Ok(_)) => Lookup::Found,
        Ok(Err(error)) => {
            let text = error.to_string();
            Lookup::Failed(text.rsplit(": ").next().unwrap_or_default().into())
        }
        Err(_) => Lookup::TimedOut,
    }
}

pub fn name_servers() -> Vec<String> {
    let settings = read_text("/etc/resolv.conf");
    let servers = settings
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver"));
    servers.map(|server| server.trim().into()).collect()
}

/// Whether this user, unlike root, is kept from reading `path`.
pub fn is_forbidden(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::R_OK) == Err(nix::errno::Errno::EACCES)
}

/// Empty if it cannot be read: a process may end at any moment.
fn read_text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_traced_to_its_process() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let found = port(listener.local_addr().unwrap().port());
        assert!(matches!(found, Port::Taken(Some(owner)) if owner.id == std::process::id()));
    }

    #[test]
    fn units_that_are_not_installed_are_left_out() {
        let listing = "Id=crio.service\nLoadState=not-found\nActiveState=inactive\nSubState=dead\n\n\
            Id=kubelet.service\nLoadState=loaded\nActiveState=activating\nSubState=auto-restart\n";
        let units = installed_units(listing);
        assert_eq!(units.len(), 1);
        assert_eq!(units[0].name, "kubelet.service");
        assert_eq!(units[0].detail, "auto-restart");
    }
}
