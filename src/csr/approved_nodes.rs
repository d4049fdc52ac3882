//! The nodes that count towards `--max-nodes`. The cluster deletes approved requests after an
//! hour, so the names are also kept in a file, one to a line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::host::files::{self, FileError};

const FILE_NAME: &str = "approved-nodes";
const MAX_BYTES: u64 = 16 << 20;

pub struct ApprovedNodes {
    folder: PathBuf,
    names: BTreeSet<String>,
}

impl ApprovedNodes {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.into(),
            names: BTreeSet::new(),
        }
    }

    pub fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// Counts a name in memory, until the next `record`.
    pub fn note(&mut self, name: &str) {
        self.names.insert(name.into());
    }

    /// Adds the names in the file to those in memory.
    pub fn load(&mut self) -> Result<(), FileError> {
        let bytes = match files::read(&self.folder.join(FILE_NAME), MAX_BYTES) {
            Err(error) if error.is_not_found() => return Ok(()),
            read => read?,
        };
        let text = String::from_utf8_lossy(&bytes);
        self.names.extend(text.split_whitespace().map(String::from));
        Ok(())
    }

    /// The name counts from now on, even if it cannot be written.
    pub fn record(&mut self, name: &str) -> Result<(), FileError> {
        self.note(name);
        // A file that cannot be read must not be replaced by a shorter one.
        self.load()?;
        let lines: String = self.names.iter().map(|name| format!("{name}\n")).collect();
        files::create_folder(&self.folder, 0o755)?;
        files::write_durably(&self.folder.join(FILE_NAME), lines.as_bytes(), 0o644)
    }
}
