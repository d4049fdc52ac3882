//! Suggestions for a path that is not in an image, gathered while its layers stream past.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::tree::normalised;
use crate::text;

const MOST_SUGGESTIONS: usize = 5;

/// The few paths seen so far that a wanted one is most likely a mistake for.
#[derive(Clone)]
pub struct Lookalikes {
    wanted: PathBuf,
    /// By whether the file's name differs, and then by distance.
    best: BTreeSet<(bool, usize, PathBuf)>,
}

impl Lookalikes {
    pub fn of(wanted: &Path) -> Self {
        Self {
            wanted: normalised(wanted).unwrap_or_default(),
            best: BTreeSet::new(),
        }
    }

    pub fn consider(&mut self, path: &Path) {
        let name_of = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let (name, wanted_name) = (name_of(path), name_of(&self.wanted));
        let is_versioned = name
            .strip_prefix(&wanted_name)
            .is_some_and(|rest| rest.starts_with(['.', '-']));
        let is_alike = is_versioned || !text::nearest(&wanted_name, [name.as_str()]).is_empty();
        if !is_alike || path == self.wanted {
            return;
        }
        let distance =
            strsim::osa_distance(&self.wanted.to_string_lossy(), &path.to_string_lossy());
        self.best
            .insert((name != wanted_name, distance, path.to_path_buf()));
        if self.best.len() > MOST_SUGGESTIONS {
            self.best.pop_last();
        }
    }

    pub fn advice(&self, missing: &Path) -> String {
        let paths = self.best.iter().filter(|(_, _, path)| path != missing);
        let paths: Vec<String> = paths
            .map(|(_, _, path)| format!("/{}", path.display()))
            .collect();
        if paths.is_empty() {
            return "check the path and the image; no name in it is similar".to_string();
        }
        format!("did you mean {}?", paths.join(" or "))
    }
}
