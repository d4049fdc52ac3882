//! Manifest files on disk, and how they have changed since the last look.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files;
use super::manifest_reading::{Candidate, Stamp, load, read_all, stamps_of};
use super::view::View;
use crate::manifest::{MAX_FILE_BYTES, MAX_OBJECTS, ManifestFile, Problem};

#[derive(Default)]
pub struct Manifests {
    roots: Vec<PathBuf>,
    /// The roots that are, or are to be, folders. One that is absent holds nothing.
    root_folders: BTreeSet<PathBuf>,
    /// For the objects that name none.
    namespace: Option<String>,
    files: BTreeMap<PathBuf, ManifestFile>,
    /// Stand-ins for the files that are still being written, each with that as its problem.
    unfinished: BTreeMap<PathBuf, ManifestFile>,
    stamps: HashMap<OsString, Stamp>,
    pub ignored: BTreeSet<PathBuf>,
    /// The folders in which any change may matter.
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

    /// Reads once, and from memory if the files are there.
    pub fn read_in(view: View, roots: &[PathBuf]) -> Self {
        if matches!(view, View::Disk) {
            return Self::read(roots);
        }
        let (mut manifests, mut objects) = (Self::default(), 0);
        for tree in roots.iter().map(|root| view.tree(root)) {
            manifests.ignored.extend(tree.hidden);
            for path in tree.files {
                let file =
                    may_be_manifest(&path).then(|| manifests.admit(load(view, &path), objects));
                match file.filter(|file| !file.is_empty() && !manifests.is_stray(view, file)) {
                    Some(file) => {
                        objects += file.objects.len();
                        manifests.files.insert(path, file);
                    }
                    None => _ = manifests.ignored.insert(path),
                }
            }
        }
        manifests
    }

    /// Holds files that were read elsewhere, or rendered.
    pub fn of_files(files: Vec<ManifestFile>, ignored: &[PathBuf]) -> Self {
        let (mut manifests, mut objects) = (Self::default(), 0);
        manifests.ignored.extend(ignored.iter().cloned());
        for file in files {
            let file = manifests.admit(file, objects);
            objects += file.objects.len();
            manifests.files.insert(file.path.to_path_buf(), file);
        }
        manifests
    }

    /// Reads a folder that need not exist yet.
    pub fn of_folder(folder: &Path) -> Self {
        let mut manifests = Self {
            roots: vec![folder.into()],
            root_folders: [folder.into()].into(),
            ..Self::default()
        };
        manifests.refresh();
        manifests
    }

    /// Adds a file that is not on disk, such as standard input.
    pub fn with_bytes(mut self, name: &Path, bytes: &[u8]) -> Self {
        let file = self.admit(ManifestFile::parse(name, bytes), self.count());
        self.files.insert(name.into(), file);
        self
    }

    /// Puts the objects that name no namespace in this one, which must be a valid name.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        for file in self.files.values_mut() {
            put_in_namespace(file, namespace);
        }
        self
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// A file that is being rewritten comes twice: as it was, and as unfinished.
    pub fn files(&self) -> impl Iterator<Item = &ManifestFile> {
        self.files.values().chain(self.unfinished.values())
    }

    /// The stand-ins for files that are still being written.
    pub fn unfinished(&self) -> impl Iterator<Item = &ManifestFile> {
        self.unfinished.values()
    }

    pub fn is_unfinished(&self, file: &ManifestFile) -> bool {
        let stand_in = self.unfinished.get(&*file.path);
        stand_in.is_some_and(|stand_in| stand_in.problem == file.problem)
    }

    pub fn has_vanished(&self, path: &Path) -> bool {
        self.files.get(path).is_some_and(|file| file.vanished)
    }

    /// Reads what has changed, by path, and returns the files that now hold something else.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let candidates = self.candidates();
        let was_unfinished = std::mem::take(&mut self.unfinished);
        let mut changed = Vec::new();
        let mut objects = self.count();

        let mut earlier = std::mem::take(&mut self.stamps);
        let mut due = Vec::new();
        self.stamps.reserve(candidates.len());
        for (stamp, path) in stamps_of(&candidates).into_iter().zip(candidates) {
            self.stamps.insert(path.as_os_str().into(), stamp);
            if earlier.remove(path.as_os_str()) != Some(stamp) || was_unfinished.contains_key(&path)
            {
                let is_root = self.is_root(&path);
                due.push(Candidate {
                    path,
                    stamp,
                    is_root,
                });
            }
        }
        for gone in earlier.into_keys().map(PathBuf::from) {
            changed.extend(self.mark_vanished(&gone).then_some(gone));
        }
        // Gathered apart, since each insertion into a large map compares many paths.
        let mut read = Vec::new();
        for (file, is_being_written) in read_all(&due) {
            let path = file.path.to_path_buf();
            let others = objects - self.files.get(&path).map_or(0, |file| file.objects.len());
            let file = self.admit(file, others);
            if self.is_stray(View::Disk, &file) {
                self.ignored.insert(path);
            } else if is_being_written {
                let problem = Problem::new(
                    "a program still has it open for writing",
                    "wait for that program, or end it",
                );
                let stand_in = ManifestFile::broken(&path, problem);
                self.unfinished.insert(path, stand_in);
            } else if file.is_empty() && self.files.contains_key(&path) {
                changed.extend(self.mark_vanished(&path).then_some(path));
            } else if file.is_empty() {
                self.ignored.insert(path);
            } else {
                objects = others + file.objects.len();
                self.ignored.remove(&path);
                read.push((path.clone(), file));
                changed.push(path);
            }
        }
        self.files.append(&mut BTreeMap::from_iter(read));
        let either = was_unfinished.keys().chain(self.unfinished.keys());
        let is_news = |path: &&PathBuf| {
            was_unfinished.contains_key(*path) != self.unfinished.contains_key(*path)
        };
        changed.extend(either.filter(is_news).cloned());
        in_order(changed)
    }

    fn count(&self) -> usize {
        self.files().map(|file| file.objects.len()).sum()
    }

    /// The file as the run takes it, beside so many `others`.
    fn admit(&self, mut file: ManifestFile, others: usize) -> ManifestFile {
        if others + file.objects.len() > MAX_OBJECTS {
            file = ManifestFile::broken(&file.path, Problem::too_many_objects());
        }
        if let Some(namespace) = &self.namespace {
            put_in_namespace(&mut file, namespace);
        }
        told_to_scrubber(file)
    }

    fn is_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root == path)
    }

    /// An editor that saves a file may empty or move it first, so its objects stay.
    fn mark_vanished(&mut self, path: &Path) -> bool {
        // A folder stands among the files only while it cannot be listed.
        if path.is_dir() || self.root_folders.contains(path) {
            return self.files.remove(path).is_some();
        }
        self.files
            .get_mut(path)
            .is_some_and(|file| !std::mem::replace(&mut file.vanished, true))
    }

    /// A file without an extension is a manifest only if it holds objects, or is meant to.
    fn is_stray(&self, view: View, file: &ManifestFile) -> bool {
        let path = &*file.path;
        if path.extension().is_some() || !file.objects.is_empty() || view.is_folder(path) {
            return false;
        }
        let means_to = |bytes: Vec<u8>| {
            let text = String::from_utf8_lossy(&bytes);
            ["apiVersion:", "kind:"]
                .iter()
                .all(|key| text.lines().any(|line| line.starts_with(key)))
        };
        let is_known = self.files.contains_key(path) || self.is_root(path);
        !is_known && !view.read(path, MAX_FILE_BYTES).is_ok_and(means_to)
    }

    fn candidates(&mut self) -> Vec<PathBuf> {
        let mut candidates = Vec::new();
        self.folders.clear();
        for root in &self.roots {
            if !root.is_dir() {
                // A folder is absent before it is first made, and in the middle of a swap.
                if !self.root_folders.contains(root) || root.symlink_metadata().is_ok() {
                    candidates.push(root.clone());
                }
                continue;
            }
            self.root_folders.insert(root.clone());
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
        in_order(candidates)
    }
}

/// Cheaper than a set, since paths are slow to compare and these are nearly in order.
fn in_order(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup();
    paths
}

fn put_in_namespace(file: &mut ManifestFile, namespace: &str) {
    for object in &mut file.objects {
        *object = Arc::new(object.by_default_in(namespace));
    }
}

pub fn may_be_manifest(path: &Path) -> bool {
    path.extension().is_none_or(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

pub fn read_file(path: &Path) -> ManifestFile {
    read_file_in(View::Disk, path)
}

pub fn read_file_in(view: View, path: &Path) -> ManifestFile {
    told_to_scrubber(load(view, path))
}

fn told_to_scrubber(file: ManifestFile) -> ManifestFile {
    crate::redact::learn_manifests(&file);
    file
}
