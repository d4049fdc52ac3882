//! Values that are known to be secret, in each form in which they may be echoed.

use std::collections::HashMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

use super::fingerprints::Fingerprints;
use crate::manifest::secrets::REDACTED;
use crate::text;

/// Blanking every `a` would hide the text and reveal the value.
const SHORTEST: usize = 4;
/// A shorter value counts only as a whole word.
pub const DISTINCTIVE: usize = 8;
/// Longer values are remembered in pieces, which also finds a quotation that was cut short.
const PIECE: usize = 48;

#[derive(Default)]
pub struct Known {
    pieces: Fingerprints,
    /// A bit for each length of the pieces that start alike. There are few lengths, however many
    /// pieces there are.
    lengths: HashMap<u32, u128>,
}

/// Groups texts by their first bytes, in so few groups that the index stays small.
fn group(text: &[u8]) -> Option<u32> {
    const GROUPS: u32 = 262_139;
    let first: [u8; SHORTEST] = *text.first_chunk()?;
    Some(u32::from_le_bytes(first) % GROUPS)
}

impl Known {
    pub fn is_full(&self) -> bool {
        self.pieces.is_full()
    }

    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if self.is_full() || value.len() < SHORTEST || value == REDACTED {
            return;
        }
        self.insert(value);
        self.insert(Value::from(value).to_string().trim_matches('"'));
        if value.len() <= 4 * PIECE {
            self.insert(&text::escape(value));
            self.add_bytes(value.as_bytes());
        }
    }

    /// Inside longer base64 a value reads in one of three ways, by where it starts.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.insert(&BASE64_STANDARD_NO_PAD.encode(bytes));
        self.insert(&text::hex(bytes));
        for offset in 0..3 {
            let rest = bytes.get(offset..).unwrap_or_default();
            let core = BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]);
            if core.len() >= DISTINCTIVE {
                self.insert(&core.replace('+', "-").replace('/', "_"));
                self.insert(&core);
            }
        }
    }

    fn insert(&mut self, mut form: &str) {
        while !form.is_empty() {
            let end = if form.len() < 2 * PIECE {
                form.len()
            } else {
                form.ceil_char_boundary(PIECE)
            };
            let (piece, rest) = form.split_at(end);
            if let Some(group) = group(piece.as_bytes()) {
                *self.lengths.entry(group).or_default() |= 1 << piece.len();
                self.pieces.insert(piece.as_bytes());
            }
            form = rest;
        }
    }

    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let bytes = text.as_bytes();
        let is_in_word = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let mut spans = Vec::new();
        for start in 0..bytes.len() {
            let rest = &bytes[start..];
            let Some(lengths) = group(rest).and_then(|group| self.lengths.get(&group)) else {
                continue;
            };
            let lengths = (SHORTEST..2 * PIECE).filter(|length| lengths & (1 << length) != 0);
            let pieces = lengths.map_while(|length| rest.get(..length));
            for piece in pieces.filter(|piece| self.pieces.contains(piece)) {
                let end = start + piece.len();
                let stands_alone = !is_in_word(start.wrapping_sub(1)) && !is_in_word(end);
                if piece.len() >= DISTINCTIVE || stands_alone {
                    spans.push(start..end);
                }
            }
        }
        spans
    }
}
