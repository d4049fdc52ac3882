//! Manifest files on disk, and how they have changed since the last look.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{self, FileError};
use crate::manifest::{MAX_FILE_BYTES, MAX_OBJECTS, ManifestFile, Problem};

/// Changes when a file does: inode, size and the time of the last change.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
pub struct Manifests {
    roots: Vec<PathBuf>,
    files: BTreeMap<PathBuf, ManifestFile>,
    stamps: BTreeMap<PathBuf, Stamp>,
    pub ignored: BTreeSet<PathBuf>,
    /// The folders in which a change may matter.
    pub folders: BTreeSet<PathBuf>,
}

impl Manifests {
    /// Each root is a folder, or a file that is read whatever its name.
    pub fn read(roots: &[PathBuf]) -> Self {
        let mut manifests = Self {
            roots: roots.to_vec(),
            ..Self::default()
        };
        manifests.refresh();
        manifests
    }

    pub fn files(&self) -> impl Iterator<Item = &ManifestFile> {
        self.files.values()
    }

    /// Reads what has changed, and returns the files that now hold something else.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let candidates = self.candidates();
        let mut changed = Vec::new();
        let mut objects: usize = self.files().map(|file| file.objects.len()).sum();

        let gone: Vec<PathBuf> = self
            .stamps
            .extract_if(.., |path, _| !candidates.contains(path))
            .map(|(path, _)| path)
            .collect();
        for path in gone {
            changed.extend(self.mark_vanished(&path).then_some(path));
        }
        for path in candidates {
            let stamp = path
                .metadata()
                .ok()
                .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
            if self.stamps.insert(path.clone(), stamp) == Some(stamp) {
                continue;
            }
            let others = objects - self.files.get(&path).map_or(0, |file| file.objects.len());
            let mut file = read_file(&path);
            // It went between the listing and the reading, as an editor's temporary file does.
            if file.problem.is_some()
                && !path.is_symlink()
                && !path.exists()
                && !self.roots.contains(&path)
            {
                file.problem = None;
            }
            if others + file.objects.len() > MAX_OBJECTS {
                file = ManifestFile::broken(&path, Problem::too_many_objects());
            }
            if file.is_empty() && self.files.contains_key(&path) {
                changed.extend(self.mark_vanished(&path).then_some(path));
            } else if file.is_empty() || self.is_stray(&file) {
                self.ignored.insert(path);
            } else {
                objects = others + file.objects.len();
                self.ignored.remove(&path);
                self.files.insert(path.clone(), file);
                changed.push(path);
            }
        }
        changed
    }

    /// An editor that saves a file may empty or move it first, so its objects stay.
    fn mark_vanished(&mut self, path: &Path) -> bool {
        // A folder stands among the files only while it cannot be listed.
        if path.is_dir() {
            return self.files.remove(path).is_some();
        }
        self.files
            .get_mut(path)
            .is_some_and(|file| !std::mem::replace(&mut file.vanished, true))
    }

    /// A file without an extension is a manifest only if it holds objects, or is meant to.
    fn is_stray(&self, file: &ManifestFile) -> bool {
        let path = &*file.path;
        if path.extension().is_some() || !file.objects.is_empty() || path.is_dir() {
            return false;
        }
        let means_to = |bytes: Vec<u8>| {
            let text = String::from_utf8_lossy(&bytes);
            ["apiVersion:", "kind:"]
                .iter()
                .all(|key| text.lines().any(|line| line.starts_with(key)))
        };
        let is_known = self.files.contains_key(path) || self.roots.iter().any(|root| root == path);
        !is_known && !files::read(path, MAX_FILE_BYTES).is_ok_and(means_to)
    }

    fn candidates(&mut self) -> BTreeSet<PathBuf> {
        let mut candidates = BTreeSet::new();
        for root in &self.roots {
            if !root.is_dir() {
                self.folders
                    .extend(root.parent().map(|parent| Path::new(".").join(parent)));
                candidates.insert(root.clone());
                continue;
            }
            let tree = files::tree(root);
            let (manifests, others): (Vec<_>, Vec<_>) = tree
                .files
                .into_iter()
                .partition(|path| may_be_manifest(path));
            candidates.extend(manifests);
            candidates.extend(tree.unreadable.into_iter().map(|error| error.path));
            self.ignored.extend(others.into_iter().chain(tree.hidden));
            self.folders.extend(tree.folders);
        }
        candidates
    }
}

fn may_be_manifest(path: &Path) -> bool {
    path.extension().is_none_or(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

pub fn read_file(path: &Path) -> ManifestFile {
    let unlistable = path.is_dir().then(|| path.read_dir().err()).flatten();
    let bytes = match unlistable {
        Some(error) => Err(FileError::on("list", path)(error)),
        None => files::read(path, MAX_FILE_BYTES),
    };
    match bytes {
        Ok(bytes) => ManifestFile::parse(path, &bytes),
        Err(error) => {
            let cause = format!("cannot be read: {}", crate::text::root_cause(&error.error));
            ManifestFile::broken(path, Problem::new(cause, error.fix()))
        }
    }
}
