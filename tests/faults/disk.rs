//! A small file system for the state folder, which can be filled or made read-only without root.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::Run;

const SIZE: usize = 256 << 10;

pub struct Disk {
    /// Keeps alive the mount namespace that has the file system.
    holder: Run,
    mount_point: PathBuf,
}

impl Disk {
    pub fn mount(mount_point: &Path) -> Disk {
        fs::create_dir(mount_point).unwrap();
        let script = format!(
            r#"mount -t tmpfs -o size={SIZE} tmpfs "$0" && echo mounted && exec sleep infinity"#
        );
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", &script]).arg(mount_point);
        let mut holder = Run::spawn(command);
        holder.wait_for_output("mounted");
        Disk {
            holder,
            mount_point: mount_point.into(),
        }
    }

    /// How processes outside the namespace reach the file system.
    pub fn path(&self) -> PathBuf {
        format!(
            "/proc/{}/root{}",
            self.holder.id(),
            self.mount_point.display()
        )
        .into()
    }

    pub fn fill(&self) {
        let error = fs::write(self.path().join("ballast"), vec![1; SIZE + 1]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }

    /// `mode` is `ro` or `rw`. The kernel refuses `ro` while a file is open for writing.
    pub fn remount(&self, mode: &str) {
        let mut command = Command::new("nsenter");
        command.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.holder.id().to_string(),
        ]);
        command
            .args(["mount", "-o", &format!("remount,bind,{mode}")])
            .arg(&self.mount_point);
        Run::spawn(command).expect_exit(0);
    }
}
