//! Reads manifest files, several at a time where there are processors for that.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::files::{self, FileError};
use super::view::View;
use super::writers::has_writer;
use crate::manifest::{MAX_FILE_BYTES, ManifestFile, Problem};

const MOST_THREADS: usize = 4;
/// Parsing takes many times a file's size, so a larger file is read with no other beside it.
const BATCH_BYTES: u64 = 2 << 20;
/// A batch is read before the limit on objects is looked at, and aliases let a small file hold many.
const BATCH_FILES: usize = 128;

/// Changes when a file does: inode, size and the time of the last change.
pub type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp_of(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

pub fn stamps_of(paths: &[PathBuf]) -> Vec<Stamp> {
    let batches = Vec::from_iter(paths.chunks(BATCH_FILES));
    let stamp_all = |batch: &&[PathBuf]| Vec::from_iter(batch.iter().map(|path| stamp_of(path)));
    side_by_side(&batches, stamp_all).concat()
}

/// A file that is new, or has changed.
pub struct Candidate {
    pub path: PathBuf,
    /// From before the reading.
    pub stamp: Stamp,
    /// It was named, and not found in a folder.
    pub is_root: bool,
}

impl Candidate {
    fn size(&self) -> u64 {
        self.stamp.map_or(0, |(_, size, ..)| size)
    }

    /// What it holds, and whether it is still being written.
    fn read(&self) -> (ManifestFile, bool) {
        let Self { path, stamp, .. } = self;
        let (bytes, opened) = match files::read_and_keep_open(path, MAX_FILE_BYTES) {
            Ok((bytes, opened)) => (Ok(bytes), Some(opened)),
            Err(error) => (Err(error), None),
        };
        let mut file = of_reading(View::Disk, path, bytes);
        // Who names a file says that it is complete, and scripts do keep their temporary files open.
        if self.is_root {
            return (file, false);
        }
        // It went between the listing and the reading, as an editor's temporary file does.
        if file.problem.is_some() && path.symlink_metadata().is_err() {
            file.problem = None;
            return (file, false);
        }
        let is_changing = || opened.is_some_and(has_writer) || stamp_of(path) != *stamp;
        (file, self.size() <= MAX_FILE_BYTES && is_changing())
    }
}

/// Each file in its order, with whether it is still being written.
pub fn read_all(mut rest: &[Candidate]) -> impl Iterator<Item = (ManifestFile, bool)> {
    let batches = std::iter::from_fn(move || {
        let mut bytes = 0_u64;
        let fitting = rest.iter().take(BATCH_FILES).take_while(|candidate| {
            bytes = bytes.saturating_add(candidate.size());
            bytes <= BATCH_BYTES
        });
        rest.split_off(..fitting.count().max(1))
    });
    batches.flat_map(|batch| side_by_side(batch, Candidate::read))
}

fn side_by_side<T: Sync, R: Send + Sync>(batch: &[T], result_of: fn(&T) -> R) -> Vec<R> {
    static PROCESSORS: OnceLock<usize> = OnceLock::new();
    let processors =
        PROCESSORS.get_or_init(|| thread::available_parallelism().map_or(1, usize::from));
    let (next, results) = (
        AtomicUsize::new(0),
        Vec::from_iter(batch.iter().map(|_| OnceLock::new())),
    );
    let work = || loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(item) = batch.get(index) else {
            return;
        };
        results[index].get_or_init(|| result_of(item));
    };
    thread::scope(|scope| {
        for _ in 1..batch.len().min(*processors).min(MOST_THREADS) {
            // A thread that cannot be had leaves its share to this one.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}

/// The scrubber is yet to be told of the file.
pub fn load(view: View, path: &Path) -> ManifestFile {
    of_reading(view, path, view.read(path, MAX_FILE_BYTES))
}

fn of_reading(view: View, path: &Path, bytes: Result<Vec<u8>, FileError>) -> ManifestFile {
    match bytes {
        Ok(bytes) => with_sources(ManifestFile::parse(path, &bytes)),
        Err(error) => {
            let unlistable = view.is_folder(path).then(|| path.read_dir().err());
            let error = (unlistable.flatten()).map_or(error, FileError::on("list", path));
            let cause = format!("cannot be read: {}", crate::text::root_cause(&error.error));
            ManifestFile::broken(path, Problem::new(cause, error.fix()))
        }
    }
}

/// The path is absolute, so that it is the same however the file is named.
fn with_sources(mut file: ManifestFile) -> ManifestFile {
    let objects = file.objects.iter_mut();
    for object in objects.filter(|object| object.generated_at.is_some()) {
        if let Ok(source) = std::path::absolute(&object.file) {
            *object = Arc::new(object.with_source(&source));
        }
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_read_once_and_in_order_whatever_its_size() {
        let folder = tempfile::tempdir().unwrap();
        let candidate = |number: usize| {
            let path = folder.path().join(format!("{number}.yaml"));
            let padding = " ".repeat(match number {
                7 => 3 << 20,
                300..303 => 1 << 20,
                _ => 0,
            });
            let text = format!(
                r#"{{"apiVersion": "v1", "kind": "A", "metadata": {{"name": "a{number}"}}}}{padding}"#
            );
            std::fs::write(&path, text).unwrap();
            Candidate {
                stamp: stamp_of(&path),
                path,
                is_root: false,
            }
        };
        let candidates = Vec::from_iter((0..400).map(candidate));
        let paths = Vec::from_iter(candidates.iter().map(|candidate| candidate.path.clone()));
        assert!(
            stamps_of(&paths)
                .iter()
                .eq(candidates.iter().map(|candidate| &candidate.stamp))
        );
        let names = read_all(&candidates).map(|(file, _)| file.objects[0].id.name.clone());
        assert!(names.eq((0..400).map(|number| format!("a{number}"))));
    }
}
