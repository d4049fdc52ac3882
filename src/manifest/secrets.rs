//! The secrets of one object, so that they can be kept out of what is printed about it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::json::{self, Lenient};

pub const REDACTED: &str = "[redacted]";

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret"
}

/// Moves `stringData` into `data`, as the server does.
pub fn fold_string_data(object: &mut Value) {
    if !is_secret(object) {
        return;
    }
    let Some(Value::Object(plain)) = object
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    let mut data = object["data"].as_object().cloned().unwrap_or_default();
    for (key, value) in plain {
        data.insert(key, BASE64_STANDARD.encode(value.text()).into());
    }
    json::set(object, "data", data.into());
}

/// Every value of a Secret, both plain and in base64.
fn values(object: &Value) -> Vec<String> {
    if !is_secret(object) {
        return Vec::new();
    }
    // In a malformed Secret the values may stand at any depth.
    let mut pending = vec![&object["data"], &object["stringData"]];
    let mut forms = Vec::new();
    while let Some(value) = pending.pop() {
        pending.extend(value.list());
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.values()),
        );
        if !value.is_string() && !value.is_number() {
            continue;
        }
        let written = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        let decoded = BASE64_STANDARD.decode(&written).ok();
        forms.extend(decoded.and_then(|bytes| String::from_utf8(bytes).ok()));
        forms.push(BASE64_STANDARD.encode(&written));
        forms.push(written);
    }
    // Blanking every "a" would hide the message and reveal the value.
    forms.retain(|form| form.len() >= 4);
    forms
}

/// Splits a key that a slip of the hand may have moved a value into: what is safe, and the rest.
///
/// YAML reads `{password:hunter2}` as one key, and `{password: a,hunter2}` as two.
pub fn split_key<'a>(key: &'a str, value: &Value, in_secret: bool) -> Option<(&'a str, &'a str)> {
    // Such keys are meant in a pull secret and in managedFields, where they hold maps.
    if value.is_object() {
        return None;
    }
    let is_plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
    };
    if let Some(at) = key.find([':', '=']) {
        return Some(key.split_at(if is_plain(&key[..at]) { at + 1 } else { 0 }));
    }
    let is_odd = !is_plain(key) && (in_secret || value.is_null());
    let has_no_value = value.is_null() || value == "";
    let looks_generated = key.contains(|c: char| c.is_ascii_digit()) && !key.contains('.');
    (is_odd || (in_secret && has_no_value && looks_generated)).then(|| key.split_at(0))
}

/// Removes the secrets of one object from any number of messages about it.
pub struct Scrubber {
    /// Each text and its replacement, the longest first.
    replacements: Vec<(String, String)>,
}

impl Scrubber {
    pub fn of(object: &Value) -> Self {
        let values = values(object).into_iter();
        let mut replacements: Vec<_> = values.map(|form| (form, REDACTED.into())).collect();
        let mut pending = vec![(object, false)];
        while let Some((value, in_secret)) = pending.pop() {
            pending.extend(value.list().iter().map(|item| (item, in_secret)));
            for (key, field) in value.as_object().into_iter().flatten() {
                // In a list of variables, the name is the key.
                let is_assignment = key == "name" && field.text().contains('=');
                let suspect = if is_assignment { field.text() } else { key };
                if let Some((name, _)) = split_key(suspect, field, in_secret) {
                    replacements.push((suspect.into(), format!("{name}{REDACTED}")));
                }
                let holds_values = is_secret(value) && key != "metadata";
                pending.push((field, in_secret || holds_values));
            }
        }
        // Servers quote what they echo.
        let quoted = replacements.iter().filter_map(|(text, replacement)| {
            let quoted = Value::from(text.as_str()).to_string();
            let inside = &quoted[1..quoted.len() - 1];
            (inside != text).then(|| (inside.to_string(), replacement.clone()))
        });
        replacements.extend(quoted.collect::<Vec<_>>());
        replacements.retain(|(text, _)| text.len() >= 4);
        replacements.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self { replacements }
    }

    pub fn scrub(&self, message: &str) -> String {
        let mut message = message.to_string();
        for (text, replacement) in &self.replacements {
            if message.contains(text) {
                message = message.replace(text, replacement);
            }
        }
        message
    }
}

/// `message` without the values of `object`, if that is a Secret, or those that slipped into keys.
pub fn scrub(message: &str, object: &Value) -> String {
    Scrubber::of(object).scrub(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_removed_in_either_form() {
        let secret = serde_json::json!({"kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "two\nlines"}});
        let malformed =
            serde_json::json!({"kind": "Secret", "data": "hunter2", "stringData": [{"a": 1234}]});
        assert_eq!(scrub("hunter2 1234", &malformed), "[redacted] [redacted]");
        let message = r#"saw hunter2, aHVudGVyMg== and "two\nlines""#;
        assert_eq!(
            scrub(message, &secret),
            r#"saw [redacted], [redacted] and "[redacted]""#
        );
    }

    #[test]
    fn a_value_that_slipped_into_a_key_is_removed() {
        let cases = [
            (
                "kind: Secret\nstringData: {password:hunter2}",
                "data[password:hunter2]",
                "data[password:[redacted]]",
            ),
            (
                "kind: Secret\ndata: {password=hunter2}",
                "password=hunter2",
                "password=[redacted]",
            ),
            (
                "kind: Secret\ndata: {password hunter2: a}",
                "[password hunter2]",
                "[[redacted]]",
            ),
            (
                "kind: Secret\ndata: {password: a,hunter2}",
                "data.hunter2",
                "data.[redacted]",
            ),
            (
                "kind: Secret\ndata: {pw:hun\"ter2}",
                r#""pw:hun\"ter2""#,
                r#""pw:[redacted]""#,
            ),
            (
                "env: [{name: A, value:hunter2}]",
                "env[0].value:hunter2",
                "env[0].value:[redacted]",
            ),
            (
                "env: [{name: A=hunter2}]",
                "bad name A=hunter2",
                "bad name A=[redacted]",
            ),
            (
                "kind: Secret\ndata: {password: }",
                "data.password",
                "data.password",
            ),
            (
                "kind: ConfigMap\ndata: {bad key: a}",
                "data[bad key]",
                "data[bad key]",
            ),
            ("name: system:node", "system:node", "system:node"),
        ];
        for (yaml, message, expected) in cases {
            let object = crate::manifest::single_document(yaml.as_bytes()).unwrap();
            assert_eq!(scrub(message, &object), expected, "{yaml}");
        }
    }
}
