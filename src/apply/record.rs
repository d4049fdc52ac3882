//! The record of which objects were stored in a cluster, so that a restart does not make again
//! what someone has deleted since.
//!
//! It is a file for each cluster, to which a line is appended for each change. An object is
//! announced, and that is synced, before it is sent; one sync announces many. So whatever instant
//! a crash falls on, an object that the record does not name was never sent.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::host::files::{self, FileError};
use crate::manifest::ObjectId;
use crate::text;

const HEADER: &str = "pilotlight objects 1, boot ";
const MAX_BYTES: u64 = 256 << 20;
/// The file is written anew once it has this many lines more than two for each object.
const SPARE_LINES: usize = 2048;

/// What is known of an object that may have been sent. The number is a resourceVersion from
/// before the write, or 0 if none is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It may be sent without another sync.
    Announced(u64),
    Sent(u64),
    /// This process sent it, and got no answer.
    Unanswered(u64),
    /// An earlier process may have stored it.
    InDoubt(u64),
    /// It was stored, and its status is still to be written.
    Created,
    Stored,
}

/// A digest of the object's id, so that the file holds no name.
type Key = u64;

fn key(id: &ObjectId) -> Key {
    let digest = ring::digest::digest(&ring::digest::SHA256, id.qualified().as_bytes());
    let first = digest.as_ref().first_chunk();
    first.copied().map_or(0, u64::from_be_bytes)
}

fn line(key: Key, mark: Option<Mark>) -> String {
    match mark {
        None => format!("-{key:016x}\n"),
        Some(Mark::Announced(version)) => format!("?{key:016x}{version}\n"),
        Some(Mark::Sent(version) | Mark::Unanswered(version) | Mark::InDoubt(version)) => {
            format!(">{key:016x}{version}\n")
        }
        Some(Mark::Created) => format!("={key:016x}\n"),
        Some(Mark::Stored) => format!("+{key:016x}\n"),
    }
}

/// Reads what an earlier process wrote. `None` means that the file is damaged. A power cut can
/// only spoil lines after the last sync, and those are passed over.
fn parse(text: &str, boot: &str) -> Option<HashMap<Key, Mark>> {
    let mut lines = (text.split_inclusive('\n')).filter_map(|line| line.strip_suffix('\n'));
    // Within one boot no line is lost, so what was only announced was not sent.
    let is_whole = lines.next()?.strip_prefix(HEADER)? == boot && !boot.is_empty();
    let read = |line: &str| {
        let key = u64::from_str_radix(line.get(1..17)?, 16).ok()?;
        let mark = match line.get(..1)? {
            "-" => None,
            "?" if is_whole => None,
            "?" | ">" => Some(Mark::InDoubt(line.get(17..)?.parse().ok()?)),
            "=" => Some(Mark::Created),
            "+" => Some(Mark::Stored),
            _ => return None,
        };
        Some((key, mark))
    };
    let mut marks = HashMap::new();
    for (key, mark) in lines.filter_map(read) {
        match mark {
            Some(mark) => marks.insert(key, mark),
            None => marks.remove(&key),
        };
    }
    Some(marks)
}

fn path_of(folder: &Path, cluster: &str) -> PathBuf {
    folder.join(format!(
        "objects-{}",
        &text::sha256(cluster.as_bytes())[..12]
    ))
}

/// Tells whether the record of a cluster says that an object was stored. It only reads.
pub fn was_stored(folder: &Path, cluster: &str) -> impl Fn(&ObjectId) -> bool + use<> {
    let bytes = files::read(&path_of(folder, cluster), MAX_BYTES).unwrap_or_default();
    let marks = parse(&String::from_utf8_lossy(&bytes), "").unwrap_or_default();
    move |id| matches!(marks.get(&key(id)), Some(Mark::Created | Mark::Stored))
}

pub struct Record {
    path: PathBuf,
    boot: String,
    file: File,
    marks: HashMap<Key, Mark>,
    announced: Vec<Key>,
    lines: usize,
    /// Lines that the file does not have yet.
    unwritten: String,
    is_synced: bool,
    /// The latest resourceVersion that the server has given.
    pub version: u64,
}

impl Record {
    /// Opens the record of the cluster with this UID. If it is missing or damaged, the objects
    /// that `unrecorded` gives are in doubt; its argument says whether there was a file.
    pub fn open<'a>(
        folder: &Path,
        cluster: &str,
        unrecorded: impl FnOnce(bool) -> Vec<&'a ObjectId>,
    ) -> Result<Self, FileError> {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self::open_in_boot(path_of(folder, cluster), boot.trim(), unrecorded)
    }

    fn open_in_boot<'a>(
        path: PathBuf,
        boot: &str,
        unrecorded: impl FnOnce(bool) -> Vec<&'a ObjectId>,
    ) -> Result<Self, FileError> {
        let bytes = match files::read(&path, MAX_BYTES) {
            Err(error) if error.is_not_found() => None,
            read => Some(read?),
        };
        let stored =
            (bytes.as_ref()).and_then(|bytes| parse(&String::from_utf8_lossy(bytes), boot));
        let marks = stored.unwrap_or_else(|| {
            let ids = unrecorded(bytes.is_some()).into_iter();
            ids.map(|id| (key(id), Mark::InDoubt(0))).collect()
        });
        Ok(Self {
            file: write_whole(&path, boot, &marks)?,
            path,
            boot: boot.into(),
            lines: marks.len(),
            marks,
            announced: Vec::new(),
            unwritten: String::new(),
            is_synced: true,
            version: 0,
        })
    }

    pub fn mark(&self, id: &ObjectId) -> Option<Mark> {
        self.marks.get(&key(id)).copied()
    }

    /// The mark reaches the file with the next `flush`.
    pub fn set(&mut self, id: &ObjectId, mark: Option<Mark>) {
        self.append([(key(id), mark)]);
    }

    /// Makes it safe to send these objects.
    pub fn announce<'a>(
        &mut self,
        ids: impl Iterator<Item = &'a ObjectId>,
    ) -> Result<(), FileError> {
        let new = ids.map(key).filter(|key| !self.marks.contains_key(key));
        let (new, mark): (Vec<Key>, _) = (new.collect(), Mark::Announced(self.version));
        self.announced.extend(&new);
        self.append(new.into_iter().map(|key| (key, Some(mark))));
        self.sync()
    }

    /// Takes back what was announced and not sent, so that a power cut leaves no doubt about it.
    pub fn withdraw(&mut self) {
        let mut unsent = std::mem::take(&mut self.announced);
        unsent.retain(|key| matches!(self.marks.get(key), Some(Mark::Announced(_))));
        self.append(unsent.into_iter().map(|key| (key, None)));
    }

    /// Makes the marks outlast this process, without waiting for the disk.
    pub fn flush(&mut self) -> Result<(), FileError> {
        self.is_synced &= self.unwritten.is_empty();
        let written = self.file.write_all(self.unwritten.as_bytes());
        self.unwritten.clear();
        written.map_err(|error| FileError::on("write", &self.path)(error))
    }

    pub fn sync(&mut self) -> Result<(), FileError> {
        self.flush()?;
        if self.lines > 2 * self.marks.len() + SPARE_LINES {
            self.file = write_whole(&self.path, &self.boot, &self.marks)?;
            self.lines = self.marks.len();
        } else if !self.is_synced {
            (self.file.sync_data()).map_err(FileError::on("write", &self.path))?;
        }
        self.is_synced = true;
        Ok(())
    }

    fn append(&mut self, changes: impl IntoIterator<Item = (Key, Option<Mark>)>) {
        for (key, mark) in changes {
            let before = match mark {
                Some(mark) => self.marks.insert(key, mark),
                None => self.marks.remove(&key),
            };
            if before != mark {
                self.unwritten += &line(key, mark);
                self.lines += 1;
            }
        }
    }
}

/// Replaces the file, and opens it for appending.
fn write_whole(path: &Path, boot: &str, marks: &HashMap<Key, Mark>) -> Result<File, FileError> {
    let mut text = format!("{HEADER}{boot}\n");
    text.extend(marks.iter().map(|(key, mark)| line(*key, Some(*mark))));
    files::write_durably(path, text.as_bytes(), 0o600)?;
    let file = OpenOptions::new().append(true).open(path);
    file.map_err(FileError::on("write", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(count: usize) -> Vec<ObjectId> {
        let id = |number: usize| ObjectId::of_namespace(&number.to_string());
        (0..count).map(id).collect()
    }

    fn open(path: &Path, boot: &str) -> Record {
        Record::open_in_boot(path.into(), boot, |_| Vec::new()).unwrap()
    }

    #[test]
    fn no_power_cut_forgets_an_object_that_may_have_been_stored() {
        let (folder, ids) = (tempfile::tempdir().unwrap(), ids(6));
        let path = folder.path().join("objects");
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let _ = std::fs::remove_file(&path);
            let (mut record, mut at_risk) = (open(&path, "first"), [false; 6]);
            let mut synced = 0;
            for _ in 0..25 {
                let index = random.usize(..ids.len());
                let id = &ids[index];
                let next = match record.mark(id) {
                    None => {
                        record.announce(ids[index..].iter()).unwrap();
                        synced = path.metadata().unwrap().len() as usize;
                        record.mark(id)
                    }
                    Some(Mark::Announced(version)) => Some(Mark::Sent(version)),
                    Some(Mark::Sent(_)) if random.bool() => None,
                    Some(_) => Some(Mark::Stored),
                };
                record.set(id, next);
                at_risk[index] = matches!(next, Some(Mark::Sent(_) | Mark::Stored));
                if random.u8(..5) == 0 {
                    record.withdraw();
                }
                record.flush().unwrap();

                let whole = std::fs::read_to_string(&path).unwrap();
                let left = format!("{}\0\0\0", &whole[..random.usize(synced..=whole.len())]);
                let after_cut = parse(&left, "second").unwrap();
                let after_kill = parse(&whole, "first").unwrap();
                for (id, is_at_risk) in ids.iter().zip(at_risk) {
                    assert!(!is_at_risk || after_cut.contains_key(&key(id)), "{seed}");
                    assert_eq!(after_kill.contains_key(&key(id)), is_at_risk, "{seed}");
                }
            }
        }
    }

    #[test]
    fn a_damaged_record_leaves_everything_in_doubt() {
        let (folder, ids) = (tempfile::tempdir().unwrap(), ids(1));
        let path = folder.path().join("objects");
        std::fs::write(&path, [0; 100]).unwrap();
        let all = |had_file| ids.iter().filter(|_| had_file).collect();
        Record::open_in_boot(path.clone(), "first", all).unwrap();
        assert_eq!(open(&path, "first").mark(&ids[0]), Some(Mark::InDoubt(0)));
    }

    #[test]
    fn the_file_stays_small_however_often_objects_are_tried() {
        let (folder, ids) = (tempfile::tempdir().unwrap(), ids(2000));
        let path = folder.path().join("objects");
        let mut record = open(&path, "first");
        record.set(&ids[0], Some(Mark::Stored));
        for _ in 0..10 {
            record.announce(ids.iter()).unwrap();
            record.withdraw();
        }
        record.sync().unwrap();
        assert!(path.metadata().unwrap().len() < 60 * 2000);
        assert_eq!(open(&path, "second").marks.len(), 1);
    }
}
