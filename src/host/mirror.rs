//! Files that can be read by their paths, and yet are never on a disk.
//!
//! Each is a link, in a private folder, to anonymous memory of this process. However the process
//! ends, nothing but dangling links can be left.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::files::FileError;

pub struct Mirror {
    root: PathBuf,
    files: Vec<File>,
}

impl Mirror {
    pub fn new() -> Result<Self, FileError> {
        // Every file takes a descriptor, and the usual soft limit is 1024.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let folder = std::env::temp_dir();
        let root = nix::unistd::mkdtemp(&folder.join("pilotlight-XXXXXX"))
            .map_err(|errno| FileError::on("create a folder in", &folder)(errno.into()))?;
        Ok(Self {
            root,
            files: Vec::new(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `name` is relative, and holds no `..`.
    pub fn add(&mut self, name: &Path, bytes: &[u8]) -> io::Result<()> {
        let place = |file: &File| format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut writer = File::from(memfd_create("pilotlight", MFdFlags::MFD_CLOEXEC)?);
        writer.write_all(bytes)?;
        // A file that is open for writing would count as unfinished.
        let reader = File::open(place(&writer))?;
        let link = self.root.join(name);
        fs::create_dir_all(link.parent().unwrap_or(&self.root))?;
        symlink(place(&reader), link)?;
        self.files.push(reader);
        Ok(())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.files.clear();
        let _ = fs::remove_dir_all(&self.root);
    }
}
