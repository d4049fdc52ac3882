//! A set of texts that takes nine bytes for each, however long it is.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

/// They fill a table of 75 MB. A cluster's secrets come to about a million.
const MOST: usize = 7_000_000;

#[derive(Default)]
pub struct Fingerprints {
    hasher: RandomState,
    set: HashSet<u64>,
}

impl Fingerprints {
    pub fn insert(&mut self, text: &[u8]) {
        if !self.is_full() {
            self.set.insert(self.hasher.hash_one(text));
        }
    }

    pub fn contains(&self, text: &[u8]) -> bool {
        self.set.contains(&self.hasher.hash_one(text))
    }

    /// From then on, `contains` may miss what was inserted.
    pub fn is_full(&self) -> bool {
        self.set.len() >= MOST
    }
}
