//! Reading with a limit, and writing so that no reader and no crash meets half a file.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::cause::{Exit, Failure, Id};

/// An I/O error that names what was tried, and on which file.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {}", path.display(), crate::text::root_cause(error))]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub error: io::Error,
}

impl FileError {
    /// For `map_err`.
    pub fn on(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_path_buf();
        move |error| Self {
            action,
            path,
            error,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.error.kind() == io::ErrorKind::NotFound
    }

    /// For a file that the user supplies: trying again will not make it readable.
    pub fn into_bad_input(self) -> Failure {
        Failure {
            exit: Exit::NeedsPerson,
            ..self.into()
        }
    }

    pub fn fix(&self) -> &'static str {
        use io::ErrorKind::*;
        match self.error.kind() {
            NotFound | NotADirectory => "check the path",
            PermissionDenied => "run as root, or correct the owner and mode",
            StorageFull | QuotaExceeded => "free some space there",
            ReadOnlyFilesystem => "mount it read-write, or choose another folder",
            IsADirectory | InvalidInput => "put a regular file there",
            FileTooLarge => "split the file, or make it smaller",
            _ => "check the file and its disk",
        }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::failed(&error)
            .with_id(Id::FileUnusable)
            .with_fix(error.fix())
    }
}

/// Reads a regular file of at most `limit` bytes. A pipe or device is refused, not waited on.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    read_and_keep_open(path, limit).map(|(bytes, _)| bytes)
}

pub fn read_and_keep_open(path: &Path, limit: u64) -> Result<(Vec<u8>, File), FileError> {
    let attempt = || {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::new(
                io::ErrorKind::IsADirectory,
                "it is a directory",
            ));
        }
        if !metadata.is_file() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "it is not a regular file",
            ));
        }
        if metadata.len() > limit {
            let cause = format!("it is larger than the limit of {} MiB", limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        (&file).take(limit).read_to_end(&mut bytes)?;
        Ok((bytes, file))
    };
    attempt().map_err(FileError::on("read", path))
}

/// Replaces `path` in one step, and returns once that would survive a power cut.
pub fn write_durably(path: &Path, bytes: &[u8], mode: u32) -> Result<(), FileError> {
    replace(path, bytes, mode, true)
}

/// Replaces `path` in one step without waiting for the disk, for what can be made again.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<(), FileError> {
    replace(path, bytes, mode, false)
}

fn replace(path: &Path, bytes: &[u8], mode: u32, sync: bool) -> Result<(), FileError> {
    let temporary = temporary_sibling(path);
    let attempt = || {
        let _ = fs::remove_file(&temporary);
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&temporary)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(bytes)?;
        if sync {
            file.sync_all()?;
        }
        fs::rename(&temporary, path)?;
        if sync { sync_parent(path) } else { Ok(()) }
    };
    attempt().map_err(|error| {
        let _ = fs::remove_file(&temporary);
        FileError::on("write", path)(error)
    })
}

/// A dotfile, which the kubelet ignores. The name is fixed so that `remove` finds it after a crash.
fn temporary_sibling(path: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(".pilotlight-tmp");
    path.with_file_name(name)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

/// Durably removes a file, if it exists, and what a crash left of an attempt to write it.
pub fn remove(path: &Path) -> Result<(), FileError> {
    for path in [&temporary_sibling(path), path] {
        match fs::remove_file(path).and_then(|()| sync_parent(path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(FileError::on("remove", path)(error));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Durably gives a file another name in its folder.
pub fn rename(path: &Path, to: &Path) -> Result<(), FileError> {
    let renamed = fs::rename(path, to).and_then(|()| sync_parent(to));
    renamed.map_err(FileError::on("rename", path))
}

/// Creates a folder with `mode` unless it exists. Missing parents get the usual mode.
pub fn create_folder(path: &Path, mode: u32) -> Result<(), FileError> {
    if path.is_dir() {
        return Ok(());
    }
    let attempt = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        DirBuilder::new().recursive(true).mode(mode).create(path)?;
        sync_parent(path)
    };
    attempt().map_err(FileError::on("create", path))
}

/// All that lies under a folder.
#[derive(Default)]
pub struct Tree {
    /// Everything that is not a folder, sorted.
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    /// Dotfiles and dot-folders, which are not entered.
    pub hidden: Vec<PathBuf>,
    pub unreadable: Vec<FileError>,
}

/// Walks `root`. It follows links, but enters each folder once, so a loop of links ends.
pub fn tree(root: &Path) -> Tree {
    let mut tree = Tree::default();
    let mut entered = std::collections::HashSet::new();
    let mut pending = std::collections::VecDeque::from([root.to_path_buf()]);
    while let Some(folder) = pending.pop_front() {
        if !entered.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())) {
            continue;
        }
        let mut entries =
            match fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Ok(entries) => entries,
                Err(error) => {
                    tree.unreadable.push(FileError::on("list", &folder)(error));
                    continue;
                }
            };
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                tree.hidden.push(path);
            } else if !entry.file_type().is_ok_and(|kind| kind.is_file()) && path.is_dir() {
                pending.push_back(path);
            } else {
                tree.files.push(path);
            }
        }
        tree.folders.push(folder);
    }
    tree.files.sort();
    tree
}

/// The permission bits, if the file exists.
pub fn mode(path: &Path) -> Option<u32> {
    Some(path.metadata().ok()?.permissions().mode() & 0o777)
}

pub fn set_mode(path: &Path, mode: u32) -> Result<(), FileError> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .map_err(FileError::on("set the mode of", path))
}

/// Removes a folder if it is empty. One that holds other people's files stays.
pub fn remove_if_empty(folder: &Path) {
    let _ = fs::remove_dir(folder);
}

/// The files of a folder that have this extension, sorted. A missing folder has none.
pub fn with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, FileError> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = match listing {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.map_err(FileError::on("list", folder))?,
    };
    let mut paths: Vec<PathBuf> = entries.iter().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension) && !path.is_dir());
    paths.sort();
    Ok(paths)
}
