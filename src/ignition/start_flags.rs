//! The flags that the config passes to `start`, as far as the config depends on them.

use super::host_path::HostPath;
use crate::failure::Failure;

/// A flag with its value: one word (`--masters=3`) or two (`--masters 3`).
#[derive(Clone, Debug, PartialEq)]
pub struct Flag(Vec<String>);

impl Flag {
    pub fn name(&self) -> &str {
        let word = self.0.first().map_or("", String::as_str);
        word.split_once('=').map_or(word, |(name, _)| name)
    }

    pub fn value(&self) -> Option<&str> {
        let attached = self.0.first()?.split_once('=').map(|(_, value)| value);
        attached.or(self.0.get(1).map(String::as_str))
    }

    /// False if stray words follow it, or stand where a flag should.
    pub fn is_one_flag(&self) -> bool {
        match &self.0[..] {
            [flag] => flag.starts_with("--"),
            [flag, _value] => flag.starts_with("--") && !flag.contains('='),
            _ => false,
        }
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct StartFlags(pub Vec<Flag>);

impl StartFlags {
    /// `start` takes no other arguments, so each word that is no flag belongs to the one before.
    pub fn group(words: &[String]) -> Self {
        let mut flags: Vec<Flag> = Vec::new();
        for word in words {
            match flags.last_mut() {
                Some(flag) if !word.starts_with("--") => flag.0.push(word.clone()),
                _ => flags.push(Flag(vec![word.clone()])),
            }
        }
        Self(flags)
    }

    pub fn get(&self, name: &str) -> Option<&Flag> {
        self.0.iter().rfind(|flag| flag.name() == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The folder that a flag names, else `default`.
    pub fn folder(&self, name: &str, default: &str) -> Result<HostPath, Failure> {
        let text = self
            .get(name)
            .map_or(default, |flag| flag.value().unwrap_or_default());
        text.parse().map_err(|cause| {
            Failure::usage(format!("{name} {text:?}: {cause}"))
                .with_fix(format!("name a folder such as {default}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_both_spellings() {
        let words = [
            "--strict",
            "--state-dir",
            "/a",
            "--logs-dir=/b",
            "--node",
            "x=y",
        ];
        let flags = StartFlags::group(&words.map(String::from));
        assert_eq!(flags.get("--strict").unwrap().value(), None);
        assert_eq!(flags.get("--node").unwrap().value(), Some("x=y"));
        for (name, folder) in [
            ("--state-dir", "/a"),
            ("--logs-dir", "/b"),
            ("--other", "/c"),
        ] {
            assert_eq!(flags.folder(name, "/c").unwrap().as_str(), folder);
        }
    }
}
