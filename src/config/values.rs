//! The values that `start`'s flags take, parsed once at the edge.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Masters {
    Count(usize),
    All,
}

impl FromStr for Masters {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            _ => text
                .parse()
                .map(Self::Count)
                .map_err(|_| "give a number, or all"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeMode {
    Enforce,
    Warn,
    Off,
}

/// `NAMESPACE/NAME`. Both parts are empty if the flag was, which for Go programs means unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

impl FromStr for NamespacedName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [""] => Ok(Self::default()),
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => Ok(Self {
                namespace: namespace.into(),
                name: name.into(),
            }),
            _ => Err("write it as NAMESPACE/NAME"),
        }
    }
}

impl std::fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One use of `--required-pods`; it may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequiredPods(pub Vec<PodClause>);

/// Holds if any pod whose name starts with one of the prefixes is Running and Ready.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodClause {
    pub title: String,
    pub prefixes: Vec<NamespacedName>,
}

impl FromStr for RequiredPods {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "write each entry as NAMESPACE/PREFIX, or as NAME:NAMESPACE/PREFIX|NAMESPACE/PREFIX";
        let prefix = |text: &str| match text.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] if !namespace.is_empty() => Ok(NamespacedName {
                namespace: namespace.into(),
                name: name.into(),
            }),
            _ => Err(FORM),
        };
        let clause = |text: &str| {
            let (title, choices) = match text.split_once(':') {
                None if text.contains('|') => return Err(FORM),
                None => (text, text),
                Some(titled) => titled,
            };
            let prefixes = choices.split('|').map(prefix).collect::<Result<_, _>>()?;
            Ok(PodClause {
                title: title.into(),
                prefixes,
            })
        };
        let entries = text
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty());
        entries.map(clause).collect::<Result<_, _>>().map(Self)
    }
}

/// `KEY` or `KEY=VALUE`. Without a value, any value matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub key: String,
    pub value: Option<String>,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = match text.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (text, None),
        };
        let is_plain = |part: &str| {
            part.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        if key.is_empty() || !is_plain(key) || !value.is_none_or(is_plain) {
            return Err("write one label, as KEY or KEY=VALUE");
        }
        Ok(Self {
            key: key.into(),
            value: value.map(String::from),
        })
    }
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.key)?;
        self.value
            .iter()
            .try_for_each(|value| write!(f, "={value}"))
    }
}

pub fn service_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_suffix(".service").unwrap_or(text);
    let is_plain = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_plain
        .then(|| name.to_string())
        .ok_or("use letters, digits, - and _")
}

pub fn call_deadline(text: &str) -> Result<Duration, String> {
    let deadline = crate::duration::parse(text)?;
    if deadline.is_zero() {
        return Err("every call needs a limit above 0".into());
    }
    Ok(deadline)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn required_pods_read_as_in_cluster_bootstrap() {
        let RequiredPods(clauses) = "a/b,api:c/d|e/".parse().unwrap();
        let shapes: Vec<(&str, usize)> = clauses
            .iter()
            .map(|clause| (clause.title.as_str(), clause.prefixes.len()))
            .collect();
        assert_eq!(shapes, [("a/b", 1), ("api", 2)]);
        assert_eq!("".parse(), Ok(RequiredPods(Vec::new())));
        for wrong in ["pod", "a/b|c/d", "x:", "/b", "a/b/c"] {
            assert!(wrong.parse::<RequiredPods>().is_err(), "{wrong}");
        }
    }
}
