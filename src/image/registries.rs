//! registries.conf and its drop-ins: where an image is fetched from, and how. No I/O.

mod drop_in;

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::reference::{Reference, split_port};
pub use drop_in::insecure_drop_in;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistriesError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("a registry is written as HOST or HOST:PORT, with no scheme or path")]
    NotARegistry,
}

/// The `[[registry]]` tables in force.
#[derive(Clone, Debug, Default)]
pub struct Registries(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    prefix: String,
    file: PathBuf,
    /// Kept whole, so that a drop-in can repeat keys that mean nothing to us.
    table: Table,
}

/// One place to ask for an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub reference: Reference,
    pub insecure: bool,
    pub is_mirror: bool,
    /// The file that forbids asking here.
    pub blocked_by: Option<PathBuf>,
}

impl Registries {
    /// Reads registries.conf and then its drop-ins, given in that order.
    pub fn parse(files: &[(PathBuf, String)]) -> Result<Self, RegistriesError> {
        let mut entries: Vec<Entry> = Vec::new();
        for (path, text) in files {
            let found = entries_of(path, text).map_err(|cause| RegistriesError::File {
                path: path.clone(),
                cause,
            })?;
            // For one prefix, a later file wins, but within a file the first table does.
            entries.retain(|old| found.iter().all(|new| new.prefix != old.prefix));
            for entry in found {
                if entries.iter().all(|old| old.prefix != entry.prefix) {
                    entries.push(entry);
                }
            }
        }
        Ok(Self(entries))
    }

    /// The mirrors that apply to `image`, in order, and then its own registry.
    pub fn sources(&self, image: &Reference) -> Result<Vec<Source>, RegistriesError> {
        let name = image.in_full();
        let Some((entry, rest)) = self.entry_for(&name) else {
            return Ok(vec![Source {
                reference: image.clone(),
                insecure: false,
                is_mirror: false,
                blocked_by: None,
            }]);
        };

        let by_digest = image.digest().is_some();
        let digest_only = flag(&entry.table, "mirror-by-digest-only");
        let applies = |mirror: &&Table| match text(mirror, "pull-from-mirror") {
            "digest-only" => by_digest,
            "tag-only" => !by_digest,
            _ => by_digest || !digest_only,
        };
        let source = |table: &Table, is_mirror: bool| {
            let moved = match text(table, "location") {
                "" => name.clone(),
                location => format!("{location}{rest}"),
            };
            let reference = Reference::parse(&moved).map_err(|error| RegistriesError::File {
                path: entry.file.clone(),
                cause: format!(
                    "the table for \"{}\" gives a bad name: {error}",
                    entry.prefix
                ),
            })?;
            // Blocking a registry leaves its mirrors usable, which disconnected clusters rely on.
            let governing = self.entry_for(&moved).map(|(entry, _)| entry);
            let blocker = [(!is_mirror).then_some(entry), governing]
                .into_iter()
                .flatten()
                .find(|entry| flag(&entry.table, "blocked"));
            Ok(Source {
                reference,
                insecure: flag(table, "insecure"),
                is_mirror,
                blocked_by: blocker.map(|entry| entry.file.clone()),
            })
        };
        mirrors(&entry.table)
            .filter(applies)
            .map(|mirror| source(mirror, true))
            .chain([source(&entry.table, false)])
            .collect()
    }

    /// Whether all of `registry` is marked insecure.
    pub fn is_insecure(&self, registry: &str) -> bool {
        self.entry_for(registry).is_some_and(|(entry, _)| {
            let location = text(&entry.table, "location");
            flag(&entry.table, "insecure") && (location.is_empty() || location == registry)
        })
    }

    /// The table with the longest prefix of `name`, and what follows that prefix.
    fn entry_for<'a>(&self, name: &'a str) -> Option<(&Entry, &'a str)> {
        self.0
            .iter()
            .filter_map(|entry| Some((entry, after_prefix(name, &entry.prefix)?)))
            .max_by_key(|(entry, _)| (entry.prefix.len(), !entry.prefix.starts_with('*')))
    }
}

fn after_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    if let Some(domain) = prefix.strip_prefix('*') {
        let (host, _) = split_port(registry_of(name));
        return name.strip_prefix(host).filter(|_| host.ends_with(domain));
    }
    let rest = name.strip_prefix(prefix)?;
    // After a bare host a colon starts a port, and another port is another registry.
    let starts_version = prefix.contains('/') && rest.starts_with([':', '@']);
    (rest.is_empty() || rest.starts_with('/') || starts_version).then_some(rest)
}

fn registry_of(location: &str) -> &str {
    location.split('/').next().unwrap_or_default()
}

fn text<'a>(table: &'a Table, key: &str) -> &'a str {
    let value = table.get(key).and_then(Value::as_str);
    value.unwrap_or_default().trim_end_matches('/')
}

fn flag(table: &Table, key: &str) -> bool {
    table.get(key).and_then(Value::as_bool) == Some(true)
}

fn mirrors(table: &Table) -> impl Iterator<Item = &Table> {
    let list = table.get("mirror").and_then(Value::as_array);
    list.into_iter().flatten().filter_map(Value::as_table)
}

fn entries_of(path: &Path, source: &str) -> Result<Vec<Entry>, String> {
    let file: Table = source.parse().map_err(|error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let breaks = source.bytes().take(start).filter(|byte| *byte == b'\n');
        format!("line {}: {}", breaks.count() + 1, error.message())
    })?;

    let mut tables = tables_under(&file, "registry")?;
    let old_form = tables_of_old_form(&file);
    if !tables.is_empty() && !old_form.is_empty() {
        return Err(
            "[registries.insecure] and [registries.block] cannot be mixed with \
                    [[registry]] tables"
                .into(),
        );
    }
    tables.extend(old_form);

    let entry = |table: Table| {
        Ok(Entry {
            prefix: checked_prefix(&table)?,
            file: path.to_path_buf(),
            table,
        })
    };
    tables.into_iter().map(entry).collect()
}

fn tables_under(parent: &Table, key: &str) -> Result<Vec<Table>, String> {
    let Some(value) = parent.get(key) else {
        return Ok(Vec::new());
    };
    value
        .as_array()
        .and_then(|list| list.iter().map(|item| item.as_table().cloned()).collect())
        .ok_or_else(|| format!("each {key} table needs double brackets, as in [[registry]]"))
}

/// Version 1 of the format has only lists of names.
fn tables_of_old_form(file: &Table) -> Vec<Table> {
    let mut tables = std::collections::BTreeMap::<&str, Table>::new();
    for (section, key) in [("insecure", "insecure"), ("block", "blocked")] {
        let list = file
            .get("registries")
            .and_then(|sections| sections.get(section)?.get("registries")?.as_array());
        for name in list.into_iter().flatten().filter_map(Value::as_str) {
            let table = tables.entry(name).or_default();
            table.insert("location".into(), name.into());
            table.insert(key.into(), true.into());
        }
    }
    tables.into_values().collect()
}

/// Refuses the tables that make a container runtime refuse the whole file.
fn checked_prefix(table: &Table) -> Result<String, String> {
    check_keys(table)?;
    for mirror in &tables_under(table, "mirror")? {
        check_keys(mirror)?;
        if text(mirror, "location").is_empty() {
            return Err("a [[registry.mirror]] table has no location".into());
        }
        let pull = text(mirror, "pull-from-mirror");
        if !["", "all", "digest-only", "tag-only"].contains(&pull) {
            return Err("pull-from-mirror must be all, digest-only or tag-only".into());
        }
    }
    match (text(table, "prefix"), text(table, "location")) {
        (prefix, _) if prefix.starts_with('*') => {
            if !prefix.starts_with("*.") || prefix.contains(['/', ':', '@']) {
                return Err("a wildcard prefix must have the form *.example.com".into());
            }
            Ok(prefix.to_string())
        }
        (_, "") => Err("a [[registry]] table has no location".into()),
        ("", prefix) | (prefix, _) => Ok(prefix.to_string()),
    }
}

fn check_keys(table: &Table) -> Result<(), String> {
    for (key, value) in table {
        match (key.as_str(), value) {
            ("prefix" | "location", Value::String(name)) if name.contains("://") => {
                return Err(format!(
                    "a {key} cannot have a scheme; for plain HTTP, set insecure = true"
                ));
            }
            ("prefix" | "location" | "pull-from-mirror", _) if !value.is_str() => {
                return Err(format!("{key} must be a string"));
            }
            ("insecure" | "blocked" | "mirror-by-digest-only", _) if !value.is_bool() => {
                return Err(format!("{key} must be true or false, without quotes"));
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
