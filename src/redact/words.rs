//! A program may print its arguments, variables or settings. So a word that looks generated, and
//! that stands only in withheld values, is removed from the logs too.

use std::ops::Range;

use super::fingerprints::Fingerprints;
use super::patterns::{looks_generated, runs};

/// Longer ones are encoded data, which `patterns` knows by its look.
const LONGEST: usize = 256;

#[derive(Default)]
pub struct Words {
    withheld: Fingerprints,
    kept: Fingerprints,
}

impl Words {
    pub fn is_full(&self) -> bool {
        self.withheld.is_full()
    }

    pub fn withhold(&mut self, value: &str) {
        let is_path = value.starts_with('/') && !value.contains(char::is_whitespace);
        if !is_path {
            odd_words(value).for_each(|word| self.withheld.insert(value[word].as_bytes()));
        }
    }

    pub fn keep(&mut self, value: &str) {
        odd_words(value).for_each(|word| self.kept.insert(value[word].as_bytes()));
    }

    pub fn find(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        odd_words(text).filter(move |word| {
            let word = text[word.clone()].as_bytes();
            self.withheld.contains(word) && !self.kept.contains(word)
        })
    }
}

/// Flags, host names, versions and digests hold digits too, and are evidence.
fn odd_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let belongs = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+~!#$%^*".contains(&byte);
    let without_full_stop =
        |run: Range<usize>| run.start..run.start + text[run].trim_end_matches('.').len();
    runs(text, belongs).map(without_full_stop).filter(|run| {
        let word = &text[run.clone()];
        word.len() <= LONGEST
            && looks_generated(word)
            && !word.starts_with("--")
            && word.matches('.').count() < 2
            && !text[..run.start].ends_with("sha256:")
    })
}
