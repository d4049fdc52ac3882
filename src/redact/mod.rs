//! Keeping secrets out of what is shown or packed. No I/O.
//!
//! There are two steps. The first hides what is secret by its place (`structure`) or its look
//! (`patterns`), and remembers it. The second, once every source has been through the first,
//! removes the remembered values wherever else they turn up (`known`).

mod known;
mod patterns;
mod structure;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::Value;

use crate::manifest::secrets::REDACTED;
use known::Known;
pub use patterns::is_secret_name;

#[derive(Default)]
pub struct Redactor {
    known: Known,
    /// How many documents within strings within documents the walk has entered.
    nesting: usize,
}

impl Redactor {
    /// The first step, for text that has no structure.
    pub fn hide_in_text(&mut self, text: &str) -> String {
        let spans = patterns::find(text);
        for span in &spans {
            self.learn_from_span(&text[span.clone()]);
        }
        blank(text, spans)
    }

    /// For a file that is a secret as a whole, such as a key or a token.
    pub fn learn_secret(&mut self, bytes: &[u8]) {
        match crate::manifest::decode(bytes) {
            Ok(text) => self.learn_value(&text),
            Err(_) => self.known.add_bytes(bytes),
        }
    }

    /// The second step, for text.
    pub fn scrub_text(&self, text: &str) -> String {
        blank(text, self.known.find(text))
    }

    /// The second step, for a document. It stays valid JSON.
    pub fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.scrub_text(text),
            Value::Number(number) if !self.known.find(&number.to_string()).is_empty() => {
                *value = REDACTED.into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    self.scrub(&mut field);
                    let mut key = self.scrub_key(key);
                    while fields.contains_key(&key) {
                        key.push('+');
                    }
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }

    /// A short value that equals a field's name, such as `name`, does so by chance.
    fn scrub_key(&self, key: String) -> String {
        if key.len() < known::DISTINCTIVE {
            return key;
        }
        self.scrub_text(&key)
    }
}

/// Replaces each span, and each run of spans that overlap, with one mark.
fn blank(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for span in spans {
        if let Some(before) = text.get(copied..span.start) {
            result += before;
            result += REDACTED;
        }
        copied = copied.max(span.end);
    }
    result + text.get(copied..).unwrap_or_default()
}
