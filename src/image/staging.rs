//! Holds files in a hidden folder inside the destination until all of them are verified.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::layer::LayerError;
use crate::backoff::Backoff;
use crate::host::files::{self, FileError};

/// The name is fixed, so that the next run clears what a killed one left.
const FOLDER: &str = ".pilotlight-extract";
/// No set-ID bits, and nothing that others may write: the files often belong to root.
const ALLOWED_MODE: u32 = 0o755;

/// Dropping it leaves the destination as it was, but for what was installed.
pub struct Staging {
    destination: PathBuf,
    folder: PathBuf,
    pub shelf: Shelf,
    /// The folders that were made for the destination, innermost first.
    created: Vec<PathBuf>,
    lock: File,
}

impl Staging {
    /// Waits for any other extraction into the same folder.
    pub async fn open(destination: &Path) -> Result<Self, FileError> {
        let mut backoff = Backoff::default();
        let staging = loop {
            match Self::try_lock(destination)? {
                Some(staging) => break staging,
                None => backoff.pause().await,
            }
        };
        let _ = fs::remove_dir_all(&staging.folder);
        let made = DirBuilder::new().mode(0o700).create(&staging.folder);
        made.map_err(FileError::on("write to", destination))?;
        Ok(staging)
    }

    fn try_lock(destination: &Path) -> Result<Option<Self>, FileError> {
        let absent = destination
            .ancestors()
            .take_while(|folder| !folder.exists());
        let created = absent.map(Path::to_path_buf).collect();
        files::create_folder(destination, 0o755)?;
        let lock = File::open(destination).map_err(FileError::on("open", destination))?;
        // Other errors mean a file system without locks.
        let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        let was_removed = lock.metadata().is_ok_and(|folder| folder.nlink() == 0);
        if is_taken || (was_removed && !destination.exists()) {
            return Ok(None);
        }
        Ok(Some(Self {
            destination: destination.to_path_buf(),
            folder: destination.join(FOLDER),
            shelf: Shelf {
                destination: destination.to_path_buf(),
                count: Arc::default(),
            },
            created,
            lock,
        }))
    }

    /// Gives each staged file its name in the destination: all of them, or none.
    pub fn install(&self, files: &[(&OsStr, &Path)]) -> Result<Vec<PathBuf>, FileError> {
        let mut moves = Vec::new();
        for (index, (name, content)) in files.iter().enumerate() {
            let step = Move {
                new: self.folder.join(format!("new-{index}")),
                old: self.folder.join(format!("old-{index}")),
                target: self.destination.join(name),
            };
            step.prepare(content)
                .map_err(FileError::on("write", &step.target))?;
            moves.push(step);
        }
        for (done, step) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(&step.new, &step.target) {
                moves[..done].iter().for_each(Move::undo);
                return Err(FileError::on("write", &step.target)(error));
            }
        }
        self.lock
            .sync_all()
            .map_err(FileError::on("sync", &self.destination))?;
        Ok(moves.into_iter().map(|step| step.target).collect())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // After a timeout or signal, the reading thread may add a file during the first attempt.
        let _ = fs::remove_dir_all(&self.folder).or_else(|_| fs::remove_dir_all(&self.folder));
        for folder in &self.created {
            // This fails, as it should, once anything is installed.
            let _ = fs::remove_dir(folder);
        }
    }
}

struct Move {
    new: PathBuf,
    old: PathBuf,
    target: PathBuf,
}

impl Move {
    fn prepare(&self, content: &Path) -> io::Result<()> {
        match fs::symlink_metadata(&self.target) {
            Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) => link_or_copy(&self.target, &self.old)?,
            Err(_) => {}
        }
        // Two names, such as oc and kubectl, may share one content.
        link_or_copy(content, &self.new)
    }

    fn undo(&self) {
        let _ = fs::rename(&self.old, &self.target).or_else(|_| fs::remove_file(&self.target));
    }
}

fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from, to).or_else(|_| {
        fs::copy(from, to)?;
        File::open(to)?.sync_all()
    })
}

/// The staging folder's numbered files. Clones share them, across threads.
#[derive(Clone)]
pub struct Shelf {
    destination: PathBuf,
    count: Arc<AtomicUsize>,
}

impl Shelf {
    fn path(&self, number: usize) -> PathBuf {
        self.destination.join(FOLDER).join(number.to_string())
    }

    pub fn count(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    /// Removes the files kept after the first `count`, so that retries do not fill the disk.
    pub fn truncate(&self, count: usize) {
        for number in count..self.count.swap(count, Ordering::Relaxed) {
            let _ = fs::remove_file(self.path(number));
        }
    }

    /// Durably writes `content` to a new file.
    pub fn keep(&self, content: &mut dyn Read, mode: u32) -> Result<PathBuf, LayerError> {
        let path = self.path(self.count.fetch_add(1, Ordering::Relaxed));
        let unwritable = |error| FileError::on("write to", &self.destination)(error);
        let mut file = File::create_new(&path).map_err(unwritable)?;
        let mut buffer = vec![0; 64 << 10];
        // Not `io::copy`: a bad layer and a full disk need different advice.
        while let length @ 1.. = content.read(&mut buffer)? {
            file.write_all(&buffer[..length]).map_err(unwritable)?;
        }
        let permissions = Permissions::from_mode(mode & ALLOWED_MODE);
        file.set_permissions(permissions).map_err(unwritable)?;
        file.sync_all().map_err(unwritable)?;
        Ok(path)
    }
}
