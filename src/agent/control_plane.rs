//! The files that make up the temporary control plane: static pods and their secrets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::failure::Failure;
use crate::host::files::{self, FileError};
use crate::manifest::{MAX_FILE_BYTES, ManifestFile};
use crate::state::{Installed, PodFingerprint, State, Store};
use crate::text;

const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;

struct Wanted {
    record: Installed,
    bytes: Vec<u8>,
}

/// What to do with one of our static pods that someone has edited in place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edits {
    Keep,
    Overwrite,
}

/// What it takes to bring the host in line with the assets.
pub struct InstallPlan {
    /// Secrets come first, so that no pod starts without them.
    to_write: Vec<Wanted>,
    records: Vec<Installed>,
    pub edited: Vec<PathBuf>,
}

impl InstallPlan {
    pub fn plan(state: &State, edits: Edits) -> Result<Self, Failure> {
        let mut plan = Self {
            to_write: Vec::new(),
            records: Vec::new(),
            edited: Vec::new(),
        };
        for wanted in wanted(&state.settings)? {
            let path = &wanted.record.path;
            let earlier = state.installed.iter().find(|record| record.path == *path);
            let is_pod = wanted.record.pod.is_some();
            plan.records.push(wanted.record.clone());
            match files::read(path, MAX_FILE_BYTES) {
                Ok(bytes)
                    if bytes == wanted.bytes
                        && (is_pod || files::mode(path) == Some(FILE_MODE)) => {}
                Ok(_) if is_pod && earlier.is_none() => {
                    let cause = format!(
                        "{} exists, and is not the static pod from the assets",
                        path.display()
                    );
                    return Err(Failure::needs_person(cause)
                        .with_fix("move it out of that folder, or rename the asset"));
                }
                Ok(bytes)
                    if is_pod
                        && edits == Edits::Keep
                        && earlier == Some(&wanted.record)
                        && pod_name(&bytes).is_some() =>
                {
                    plan.edited.push(path.clone());
                }
                _ => plan.to_write.push(wanted),
            }
        }
        Ok(plan)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.to_write
            .iter()
            .map(|wanted| wanted.record.path.as_path())
    }

    pub fn carry_out(&self, store: &Store) -> Result<(), FileError> {
        // Recorded first, so that no crash can leave a secret that teardown does not know of.
        store.update(|state| {
            state
                .installed
                .retain(|old| self.records.iter().all(|new| new.path != old.path));
            state.installed.extend(self.records.iter().cloned());
        })?;
        let settings = store.state().settings.clone();
        files::create_folder(&settings.secrets_dir, FOLDER_MODE)?;
        if files::mode(&settings.secrets_dir) != Some(FOLDER_MODE) {
            files::set_mode(&settings.secrets_dir, FOLDER_MODE)?;
        }
        for wanted in &self.to_write {
            let path = &wanted.record.path;
            let folders: Vec<&Path> = inner_folders(path, &settings.secrets_dir).collect();
            folders
                .iter()
                .rev()
                .try_for_each(|folder| files::create_folder(folder, FOLDER_MODE))?;
            path.parent()
                .map_or(Ok(()), |folder| files::create_folder(folder, 0o755))?;
            // A container runtime makes a folder where a file that it should mount is missing.
            files::remove_if_empty(path);
            files::write_durably(path, &wanted.bytes, FILE_MODE)?;
        }
        Ok(())
    }
}

/// The folders between `root` and a file under it, the deepest first.
fn inner_folders<'a>(file: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    file.ancestors()
        .skip(1)
        .take_while(move |folder| folder.starts_with(root) && *folder != root)
}

fn wanted(settings: &Settings) -> Result<Vec<Wanted>, Failure> {
    let assets = settings.assets();
    let kubeconfig = settings.secrets_dir.join("kubeconfig");
    let mut secrets = copies(&assets.tls(), &settings.secrets_dir)?;
    secrets.retain(|(_, target)| *target != kubeconfig);
    secrets.push((assets.local_kubeconfig(), kubeconfig));
    let pods = copies(&assets.static_pods(), &settings.pod_manifest_path)?;

    let sources = secrets
        .into_iter()
        .map(|copy| (copy, false))
        .chain(pods.into_iter().map(|copy| (copy, true)));
    let read = |((source, path), is_pod): ((PathBuf, PathBuf), bool)| {
        let bytes = files::read(&source, MAX_FILE_BYTES).map_err(FileError::into_bad_input)?;
        let pod = is_pod.then(|| PodFingerprint {
            sha256: text::sha256(&bytes),
            name: pod_name(&bytes),
        });
        Ok(Wanted {
            record: Installed { path, pod },
            bytes,
        })
    };
    sources.map(read).collect()
}

/// Each file under `from`, and its place under `to`.
fn copies(from: &Path, to: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Failure> {
    if from
        .canonicalize()
        .is_ok_and(|from| to.canonicalize().is_ok_and(|to| to.starts_with(from)))
    {
        let cause = format!(
            "{} is part of the assets, which teardown would then remove",
            to.display()
        );
        return Err(Failure::usage(cause).with_fix("choose a folder outside the assets"));
    }
    let tree = files::tree(from);
    if let Some(error) = tree
        .unreadable
        .into_iter()
        .find(|error| !error.is_not_found())
    {
        return Err(error.into_bad_input());
    }
    let target = |file: PathBuf| Some((to.join(file.strip_prefix(from).ok()?), file));
    Ok(tree
        .files
        .into_iter()
        .filter_map(target)
        .map(|(target, file)| (file, target))
        .collect())
}

fn pod_name(bytes: &[u8]) -> Option<String> {
    Some(
        ManifestFile::parse(Path::new("pod"), bytes)
            .objects
            .first()?
            .id
            .to_string(),
    )
}

/// What it takes to remove our files, and only ours.
pub struct Teardown {
    /// Pods come first, so that none runs on without its secrets.
    pub ours: Vec<PathBuf>,
    /// Paths of ours at which another pod now stands.
    pub replaced: Vec<PathBuf>,
}

impl Teardown {
    pub fn plan(state: &State) -> Self {
        let is_replaced = |record: &&Installed| {
            let name_now = || pod_name(&files::read(&record.path, MAX_FILE_BYTES).ok()?);
            record
                .pod
                .as_ref()
                .is_some_and(|pod| name_now().is_some_and(|name| Some(name) != pod.name))
        };
        let (replaced, mut ours): (Vec<_>, Vec<_>) = state.installed.iter().partition(is_replaced);
        ours.sort_by_key(|record| record.pod.is_none());
        let paths =
            |records: Vec<&Installed>| records.iter().map(|record| record.path.clone()).collect();
        Self {
            ours: paths(ours),
            replaced: paths(replaced),
        }
    }

    pub fn carry_out(&self, store: &Store) -> Result<(), FileError> {
        store.update(|state| state.extinguished = true)?;
        let settings = store.state().settings.clone();
        let mut folders = BTreeSet::from([settings.secrets_dir.as_path()]);
        for path in &self.ours {
            if path.is_dir() {
                folders.insert(path);
            } else {
                files::remove(path)?;
            }
            folders.extend(
                inner_folders(path, &settings.secrets_dir)
                    .chain(inner_folders(path, &settings.pod_manifest_path)),
            );
        }
        folders.into_iter().rev().for_each(files::remove_if_empty);
        // From here on, a file at one of these paths is someone else's.
        store.update(|state| state.installed.clear())
    }
}
