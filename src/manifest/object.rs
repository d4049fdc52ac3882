//! One Kubernetes object from a manifest, and the names that identify it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::limits::{self, Size};
use super::{Problem, generated, hooks, kinds};
use crate::json::{self, Lenient};

pub const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
        }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// `Kind.group`, as kubectl takes it.
    pub fn qualified(&self) -> String {
        match self.group.as_str() {
            "" => self.kind.clone(),
            group => format!("{}.{group}", self.kind),
        }
    }

    /// The kind that a CustomResourceDefinition defines.
    pub fn defined_by(crd: &Value) -> Self {
        Self::new(
            crd["spec"]["group"].text(),
            crd["spec"]["names"]["kind"].text(),
        )
    }
}

/// Names an object whatever its API version. An empty namespace stands for none and for
/// `default` alike, so that an object has one id whether or not its kind's scope is known yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: GroupKind,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        let namespace = if namespace == "default" {
            ""
        } else {
            namespace
        };
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(GroupKind::new("", "Namespace"), "", name)
    }

    pub fn namespace_or_default(&self) -> &str {
        if self.namespace.is_empty() {
            "default"
        } else {
            &self.namespace
        }
    }

    /// The unambiguous form: `Kind.group/namespace/name`, without its empty parts.
    pub fn qualified(&self) -> String {
        let mut id = self.clone();
        id.kind.kind = self.kind.qualified();
        id.to_string()
    }
}

/// `Kind/name` or `Kind/namespace/name`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind.kind, self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    /// As written; the plan drops the namespace of a kind that it knows to be cluster-scoped.
    pub id: ObjectId,
    pub api_version: String,
    pub file: Arc<Path>,
    pub line: usize,
    /// Compact JSON, which takes a tenth of the memory of a parsed tree.
    pub body: Bytes,
    /// About how much memory the parsed tree takes.
    pub parsed_bytes: usize,
    pub has_status: bool,
    /// The text of the depends-on annotation.
    pub depends_on: String,
    /// A hook of a Helm chart that an install does not run.
    pub is_other_hook: bool,
    /// Set for a hook that an install runs.
    pub hook: Option<hooks::Hook>,
    /// A Job that the cluster deletes once it has finished.
    pub expires: bool,
    /// For a CustomResourceDefinition: its kind, and whether that is namespaced.
    pub defines: Option<(GroupKind, bool)>,
    /// For an object whose name is made from `generateName`: its position in the file.
    pub generated_at: Option<usize>,
}

impl Object {
    pub(super) fn new(
        mut value: Value,
        file: &Arc<Path>,
        line: usize,
        ordinal: usize,
    ) -> Result<Self, Problem> {
        let size = Size::of(&value);
        limits::OBJECT.check(size)?;
        if !value.is_object() {
            return Err(Problem::new(
                "the document is not a Kubernetes object",
                "give it apiVersion, kind and metadata, or move the file out of the folder",
            ));
        }
        // Of an export, the server would refuse the first, and take the second for the record of
        // who has written what, so that the status would seem to be written.
        if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
            metadata.remove("resourceVersion");
            metadata.remove("managedFields");
        }
        let is_generated = generated::name_if_wanted(&mut value);
        let api_version = required(&value["apiVersion"], "apiVersion")?;
        let group = group_of(api_version)?;
        let kind = GroupKind::new(group, kind_name(&value["kind"])?);
        let metadata = &value["metadata"];
        let name = path_segment(&metadata["name"], "metadata.name")?;
        let namespace = match &metadata["namespace"] {
            unset if unset.is_null() || unset == "" => "",
            namespace => path_segment(namespace, "metadata.namespace")?,
        };

        let defines = kind.is_crd().then(|| {
            (
                GroupKind::defined_by(&value),
                value["spec"]["scope"] == "Namespaced",
            )
        });
        let expires =
            kind.is("batch", "Job") && value["spec"]["ttlSecondsAfterFinished"].is_number();
        Ok(Self {
            id: ObjectId::new(kind, namespace, name),
            api_version: api_version.into(),
            file: file.clone(),
            line,
            body: compact(&value),
            parsed_bytes: size.bytes(),
            has_status: !value["status"].is_null(),
            depends_on: metadata["annotations"][DEPENDS_ON].text().into(),
            is_other_hook: hooks::is_not_for_installing(metadata),
            hook: hooks::Hook::of(metadata),
            expires,
            defines,
            generated_at: is_generated.then_some(ordinal),
        })
    }

    /// A copy with other metadata, which must leave name and namespace valid.
    pub(super) fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut value = self.value();
        edit(&mut value);
        let [namespace, name] = ["namespace", "name"].map(|field| value["metadata"][field].text());
        Self {
            id: ObjectId::new(self.id.kind.clone(), namespace, name),
            body: compact(&value),
            ..self.clone()
        }
    }

    pub fn renamed(&self, name: &str) -> Self {
        self.edited(|value| json::set(&mut value["metadata"], "name", name.into()))
    }

    /// In `namespace`, unless it names one itself or its kind is known to have none.
    pub fn by_default_in(&self, namespace: &str) -> Self {
        self.edited(|value| {
            let metadata = &mut value["metadata"];
            if metadata["namespace"].text().is_empty()
                && kinds::is_namespaced(&self.id.kind) != Some(false)
            {
                json::set(metadata, "namespace", namespace.into());
            }
        })
    }

    pub fn value(&self) -> Value {
        // The body was written from a value within the depth limit, so it always parses.
        let mut reader = serde_json::Deserializer::from_slice(&self.body);
        reader.disable_recursion_limit();
        Value::deserialize(&mut reader).unwrap_or_default()
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// `FILE:LINE`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }
}

fn compact(value: &Value) -> Bytes {
    let json = serde_json::to_vec(value).unwrap_or_default();
    json.into_boxed_slice().into()
}

fn required<'a>(value: &'a Value, field: &str) -> Result<&'a str, Problem> {
    match value {
        Value::String(text) if text.len() > 1024 => Err(Problem::new(
            format!("{field} is far too long"),
            "shorten it",
        )),
        Value::String(text) if !text.is_empty() => Ok(text),
        Value::String(_) | Value::Null => Err(Problem::new(
            format!("{field} is missing"),
            format!("add {field}"),
        )),
        _ => Err(Problem::new(
            format!("{field} is not a string"),
            "put its value in quotes",
        )),
    }
}

/// No CRD can define any other name, so waiting for one would never end.
fn kind_name(value: &Value) -> Result<&str, Problem> {
    let name = required(value, "kind")?;
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Problem::new(
            "kind may hold only ASCII letters, digits and -",
            "write it as in ConfigMap",
        ));
    }
    Ok(name)
}

fn path_segment<'a>(value: &'a Value, field: &str) -> Result<&'a str, Problem> {
    let text = required(value, field)?;
    if text.contains(['/', '%']) || text == "." || text == ".." {
        return Err(Problem::new(
            format!("{field} may not hold / or %, or be . or .."),
            "rename it",
        ));
    }
    Ok(text)
}

fn group_of(api_version: &str) -> Result<&str, Problem> {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    };
    match api_version.split_once('/') {
        None if is_name(api_version) => Ok(""),
        Some((group, version)) if is_name(group) && is_name(version) => Ok(group),
        _ => Err(Problem::new(
            "apiVersion is not VERSION or GROUP/VERSION",
            "write it as v1 or apps/v1",
        )),
    }
}
