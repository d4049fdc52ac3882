//! Writes the drop-in that marks one registry as insecure.
//!
//! A drop-in's table replaces the earlier one with its prefix, so each is repeated whole.

use std::path::PathBuf;

use toml::{Table, Value};

use super::{Registries, RegistriesError, mirrors, registry_of, text};
use crate::image::reference::is_registry;

/// `existing` holds registries.conf and its drop-ins, in order. The result must sort after them.
pub fn insecure_drop_in(
    registry: &str,
    existing: &[(PathBuf, String)],
) -> Result<String, RegistriesError> {
    if !is_registry(registry) {
        return Err(RegistriesError::NotARegistry);
    }
    Ok(Registries::parse(existing)?.insecure_drop_in(registry))
}

impl Registries {
    /// Marks `registry` wherever it is a location, as a mirror too, and marks no other.
    pub fn insecure_drop_in(&self, registry: &str) -> String {
        let mut tables: Vec<Table> = self.0.iter().map(|entry| entry.table.clone()).collect();
        if self.0.iter().all(|entry| entry.prefix != registry) {
            tables.insert(0, self.new_table(registry));
        }
        tables.retain_mut(|table| mark(table, registry));
        let texts: Vec<String> = tables.iter().map(registry_table).collect();
        texts.join("\n")
    }

    /// The new table hides any wildcard that covered the registry, so it takes over its keys.
    fn new_table(&self, registry: &str) -> Table {
        let wildcard = self.entry_for(registry).map(|(entry, _)| &entry.table);
        let mut table = wildcard.cloned().unwrap_or_default();
        if text(&table, "location").is_empty() {
            table.remove("prefix");
            table.insert("location".into(), registry.into());
        } else {
            table.insert("prefix".into(), registry.into());
        }
        table
    }
}

/// Returns whether the table or one of its mirrors is located at `registry`.
fn mark(table: &mut Table, registry: &str) -> bool {
    let mut marked = registry_of(text(table, "location")) == registry;
    if marked {
        table.insert("insecure".into(), true.into());
    }
    let list = table.get_mut("mirror").and_then(Value::as_array_mut);
    for mirror in list.into_iter().flatten().filter_map(Value::as_table_mut) {
        marked |= mark(mirror, registry);
    }
    marked
}

fn registry_table(table: &Table) -> String {
    let mut lines = format!("[[registry]]\n{}", assignments(table));
    for mirror in mirrors(table) {
        lines += &format!("[[registry.mirror]]\n{}", assignments(mirror));
    }
    lines
}

fn assignments(table: &Table) -> String {
    let mut pairs: Vec<_> = table.iter().filter(|(key, _)| *key != "mirror").collect();
    pairs.sort_by_key(|(key, _)| (*key != "prefix", *key != "location"));
    pairs
        .into_iter()
        .map(|pair| assignment(pair) + "\n")
        .collect()
}

fn assignment((key, value): (&String, &Value)) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !key.is_empty() && key.chars().all(is_bare) {
        format!("{key} = {}", inline(value))
    } else {
        format!("{} = {}", quoted(key), inline(value))
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}").to_lowercase(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Datetime(time) => time.to_string(),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Table(table) => {
            let pairs: Vec<String> = table.iter().map(assignment).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
    }
}

/// A JSON string is a TOML string, once DEL is escaped too.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\u{7f}', "\\u007f")
}
