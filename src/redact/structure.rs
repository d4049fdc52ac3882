//! What is secret by its place in a document, and in the documents that its strings hold.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::{Map, Value};

use super::Redactor;
use super::patterns::{is_host_path, is_secret_name, looks_generated, mentions_secret_object};
use crate::json::Lenient;
use crate::manifest::{self, secrets::REDACTED};

const MAX_NESTING: usize = 6;
const MAX_UNPACKED_BYTES: u64 = 4 << 20;
/// Every other field of a Secret is hidden, so that a misspelt `data` is too.
const PUBLIC_IN_SECRET: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];

impl Redactor {
    /// The first step, for a document.
    pub fn hide(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide_in_string(text),
            Value::Array(items) => self.hide_in_list(items),
            Value::Object(fields) => self.hide_in_object(fields),
            _ => {}
        }
    }

    /// Remembers the secrets in a text that is itself left out, whether or not it parses.
    pub fn learn_from(&mut self, text: &str) {
        self.nested(|redactor| {
            let mut parses = true;
            for document in manifest::documents(text) {
                match document {
                    Ok((_, mut value)) if !value.is_string() => redactor.hide(&mut value),
                    _ => parses = false,
                }
            }
            if !parses && mentions_secret_object(text) {
                redactor.learn_from_broken_secret(text);
            }
            redactor.hide_in_text(text);
        });
    }

    fn hide_in_list(&mut self, items: &mut [Value]) {
        let mut follows_secret_flag = false;
        for item in items {
            let word = item.text();
            let is_flag = word.starts_with('-');
            let is_value = follows_secret_flag && !is_flag;
            follows_secret_flag = is_flag && !word.contains('=') && is_secret_name(word);
            if is_value {
                self.hide_named(item);
            } else {
                self.hide(item);
            }
        }
    }

    fn hide_in_object(&mut self, fields: &mut Map<String, Value>) {
        let text_of = |key| fields.get(key).map_or("", Value::text);
        let kind = text_of("kind").to_ascii_lowercase();
        let names_secret = is_secret_name(text_of("name")) || is_secret_name(text_of("path"));
        let is_kubeconfig_user = fields.keys().all(|key| key == "name" || key == "user");
        if is_secret(&kind, fields) {
            return self.hide_secret(fields);
        }

        for (key, field) in fields {
            match (key.as_str(), field) {
                ("items", Value::Array(items)) if kind == "secretlist" => {
                    let secrets = items.iter_mut().filter_map(Value::as_object_mut);
                    secrets.for_each(|secret| self.hide_secret(secret));
                }
                ("user", field @ Value::Object(_)) if is_kubeconfig_user => {
                    self.hide_unsought(field)
                }
                // Whole files, in a ConfigMap or a Butane config.
                ("binaryData", field @ Value::Object(_)) | ("inline", field @ Value::String(_)) => {
                    self.hide_unsought(field);
                }
                ("value" | "contents", field) if names_secret => self.hide_all(field),
                (_, field) if is_secret_name(key) => self.hide_named(field),
                (_, field) => self.hide(field),
            }
        }
    }

    fn hide_secret(&mut self, fields: &mut Map<String, Value>) {
        let metadata = fields.get("metadata").unwrap_or(&Value::Null);
        let namespace = metadata["namespace"].text().to_string();
        for (key, field) in fields {
            if PUBLIC_IN_SECRET.contains(&key.as_str()) {
                self.hide(field);
                if let Some(annotations) = field.get_mut("annotations") {
                    blank_leaves(annotations);
                }
                continue;
            }
            // A service account's Secret holds its own namespace, which is named everywhere.
            if let Some(own) = field.get_mut("namespace")
                && decode_base64(own.text()).is_some_and(|name| name == namespace.as_bytes())
            {
                *own = REDACTED.into();
            }
            self.hide_all(field);
        }
    }

    /// A map under a name such as `secret` mostly refers to one, so its own names decide.
    fn hide_named(&mut self, value: &mut Value) {
        match value {
            Value::Object(_) | Value::Bool(_) => self.hide(value),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_named(item)),
            Value::String(text) if is_host_path(text) => {}
            _ => self.hide_all(value),
        }
    }

    /// Hides every value here, but seeks elsewhere only those that are secret in their own right.
    fn hide_unsought(&mut self, value: &mut Value) {
        self.hide(value);
        blank_leaves(value);
    }

    fn hide_all(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_all(field)),
            Value::String(text) => self.learn_value(text),
            Value::Number(number) => self.known.add(&number.to_string()),
            _ => {}
        }
        if !value.is_array() && !value.is_object() {
            blank_leaves(value);
        }
    }

    /// A string may be a document: an install-config, a kubeconfig, a last-applied annotation.
    fn hide_in_string(&mut self, text: &str) -> String {
        if text.starts_with("data:") && text.lines().next().is_some_and(|l| l.contains(',')) {
            self.learn_from_span(text);
            return REDACTED.into();
        }
        let may_be_document = text.contains('\n') || text.trim_start().starts_with(['{', '[']);
        if !may_be_document || !text.contains(':') {
            return self.hide_in_text(text);
        }
        let documents: Result<Vec<Value>, _> = manifest::documents(text)
            .map(|document| document.map(|(_, value)| value))
            .collect();
        match documents {
            Ok(documents) if !documents.iter().any(Value::is_string) => {
                let hidden = self.nested(|redactor| redactor.hide_in_documents(text, documents));
                hidden.unwrap_or_else(|| REDACTED.into())
            }
            _ if mentions_secret_object(text) => {
                self.learn_from(text);
                REDACTED.into()
            }
            _ => self.hide_in_text(text),
        }
    }

    /// Text with nothing to hide keeps its layout. Other text becomes JSON, which YAML includes.
    fn hide_in_documents(&mut self, text: &str, documents: Vec<Value>) -> String {
        let mut hidden = documents.clone();
        hidden.iter_mut().for_each(|document| self.hide(document));
        if hidden == documents {
            return self.hide_in_text(text);
        }
        let texts: Vec<String> = hidden.iter().map(Value::to_string).collect();
        texts.join("\n---\n")
    }

    /// Remembers a value that is secret as a whole, with its parts and what it decodes to.
    pub(super) fn learn_value(&mut self, value: &str) {
        self.known.add(value);
        if value.contains(['\n', '{']) {
            self.learn_from(value);
        }
        let words = value.split(|c: char| c.is_whitespace() || ",\"'".contains(c));
        // The other lines of a configuration file are no secret, and are common elsewhere.
        for word in words.filter(|word| looks_generated(word) && !word.contains(['.', ':'])) {
            self.known.add(word);
        }
        if let Some((_, password)) = value.split_once(':').filter(|_| !value.contains('\n')) {
            self.known.add(password);
        }
        if let Some(bytes) = decode(value) {
            self.nested(|redactor| redactor.learn_secret(&bytes));
        }
    }

    /// What a pattern matched is hidden on suspicion, so only its telling parts are remembered.
    pub(super) fn learn_from_span(&mut self, span: &str) {
        if span.starts_with("-----BEGIN ") {
            let lines = span.split_whitespace().filter(|line| line.len() >= 16);
            let lines = lines.filter(|line| !line.contains("-----"));
            if span.contains("PRIVATE KEY") {
                lines.for_each(|line| self.known.add(line));
            }
            return;
        }
        match decode(span).and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) if looks_generated(&text) && !text.trim().contains(char::is_whitespace) => {
                self.nested(|redactor| redactor.learn_value(&text));
            }
            Some(text) => self.learn_from(&text),
            None if looks_generated(span) && span.len() <= 4096 => {
                self.known.add(span);
                self.known.add(span.rsplit(':').next().unwrap_or_default());
            }
            None => {}
        }
    }

    /// With no structure to go by, every value after the word `data` counts.
    fn learn_from_broken_secret(&mut self, text: &str) {
        let mut is_in_data = false;
        for entry in text.split(['\n', ',', '{']) {
            let (key, value) = entry.split_once(':').unwrap_or(("", entry));
            let unquote = |text: &str| text.trim_matches(|c| " \t\r\"'[]}".contains(c)).to_owned();
            match unquote(key).as_str() {
                "data" | "stringData" => is_in_data = true,
                key if PUBLIC_IN_SECRET.contains(&key) => is_in_data = false,
                _ if is_in_data => self.learn_value(&unquote(value)),
                _ => {}
            }
        }
    }

    /// `None` once encodings lie too deep within each other to follow.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.nesting >= MAX_NESTING {
            return None;
        }
        self.nesting += 1;
        let result = work(self);
        self.nesting -= 1;
        Some(result)
    }
}

/// Also one whose `kind` is misspelt or missing, as that is the file a person asks for help with.
fn is_secret(kind: &str, fields: &Map<String, Value>) -> bool {
    let has = |key| fields.get(key).is_some_and(Value::is_object);
    // A schema describes fields of these names, and holds no values.
    if has("apiVersion") {
        return false;
    }
    let is_core = fields
        .get("apiVersion")
        .is_some_and(|version| version == "v1");
    let may_be_secret = kind.contains("secret") || (is_core && kind != "configmap");
    kind == "secret" || has("stringData") || (has("data") && may_be_secret)
}

/// Keeps the shape, and shows which values are empty, since that is often the fault.
fn blank_leaves(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(blank_leaves),
        Value::Object(fields) => fields.values_mut().for_each(blank_leaves),
        _ if crate::repair::is_empty(value) => {}
        _ => *value = REDACTED.into(),
    }
}

/// The content of base64 or of a `data:` URL, unpacked if that is gzip.
fn decode(text: &str) -> Option<Vec<u8>> {
    let bytes = match text
        .strip_prefix("data:")
        .and_then(|url| url.split_once(','))
    {
        Some((form, content)) => {
            let content: Vec<u8> = percent_encoding::percent_decode_str(content).collect();
            if form.ends_with(";base64") {
                decode_base64(&String::from_utf8_lossy(&content))?
            } else {
                content
            }
        }
        None => decode_base64(text)?,
    };
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Some(bytes);
    }
    let mut unpacked = Vec::new();
    let mut reader = flate2::read::GzDecoder::new(&bytes[..]).take(MAX_UNPACKED_BYTES);
    reader.read_to_end(&mut unpacked).ok()?;
    Some(unpacked)
}

fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let packed = text.replace(['\n', '\r'], "");
    let bytes = BASE64_STANDARD_NO_PAD.decode(packed.trim_end_matches('='));
    bytes.ok().filter(|bytes| !bytes.is_empty())
}
