//! The fields of Kubernetes' own kinds, from a table that is generated from k8s-openapi.
//!
//! A line of it is `TYPE API-VERSION FIELD:SHAPE...`, with `-` for the version of what is no kind
//! and `!` after the shape of a required field.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::manifest::path::Segment;
use crate::schema::misplaced::Fields;

const TABLE: &str = include_str!("types.txt");

pub struct Struct {
    /// Such as `apps.v1.Deployment`.
    pub name: &'static str,
    api_version: Option<&'static str>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub is_required: bool,
}

/// `[]SHAPE` for a list, `{}SHAPE` for a map, or the name of a struct or scalar.
#[derive(Clone, Copy)]
pub struct Shape(pub &'static str);

static STRUCTS: LazyLock<HashMap<&str, Struct>> = LazyLock::new(|| {
    let lines = TABLE.lines().filter(|line| !line.starts_with('#'));
    lines
        .filter_map(parse)
        .map(|found| (found.name, found))
        .collect()
});

/// For each kind, its API versions with their types.
static KINDS: LazyLock<HashMap<&str, Vec<(&str, Shape)>>> = LazyLock::new(|| {
    let mut kinds: HashMap<_, Vec<_>> = HashMap::new();
    for found in STRUCTS.values() {
        if let Some(api_version) = found.api_version {
            let versions = kinds.entry(found.short_name()).or_default();
            versions.push((api_version, Shape(found.name)));
            versions.sort_by_key(|(api_version, _)| *api_version);
        }
    }
    kinds
});

fn parse(line: &'static str) -> Option<Struct> {
    let mut words = line.split(' ');
    let (name, api_version) = (words.next()?, words.next()?);
    let fields = words.filter_map(|word| word.split_once(':'));
    let fields = fields.map(|(name, shape)| Field {
        name,
        shape: Shape(shape.trim_end_matches('!')),
        is_required: shape.ends_with('!'),
    });
    Some(Struct {
        name,
        api_version: Some(api_version).filter(|version| *version != "-"),
        fields: fields.collect(),
    })
}

/// Such as `Kubernetes 1.33 to 1.37`.
pub fn source() -> &'static str {
    let header = TABLE.lines().nth(1).unwrap_or_default();
    header.trim_start_matches("# ")
}

pub fn versions_of(kind: &str) -> &'static [(&'static str, Shape)] {
    KINDS.get(kind).map_or(&[], Vec::as_slice)
}

pub fn has_group(group: &str) -> bool {
    let mut api_versions = STRUCTS.values().filter_map(|found| found.api_version);
    api_versions.any(|api_version| group_of(api_version) == group)
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn is_stable(name_with_version: &str) -> bool {
    !name_with_version.contains("alpha") && !name_with_version.contains("beta")
}

impl Struct {
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub fn field(&self, name: &str) -> Option<Shape> {
        let declared = self.fields.iter().find(|field| field.name == name);
        let is_type_meta = self.api_version.is_some() && ["apiVersion", "kind"].contains(&name);
        declared
            .map(|field| field.shape)
            .or(is_type_meta.then_some(Shape("string")))
    }
}

impl Shape {
    pub fn items(self) -> Option<Self> {
        self.0.strip_prefix("[]").map(Self)
    }

    pub fn entries(self) -> Option<Self> {
        self.0.strip_prefix("{}").map(Self)
    }

    pub fn as_struct(self) -> Option<&'static Struct> {
        STRUCTS.get(self.0)
    }
}

impl Fields<'static> for Shape {
    fn names(self) -> Vec<&'static str> {
        let fields = self.as_struct().into_iter().flat_map(|found| &found.fields);
        fields.map(|field| field.name).collect()
    }

    fn step(self, segment: &Segment) -> Option<Self> {
        match segment {
            Segment::Index(_) => self.items(),
            Segment::Key(key) => self.entries().or_else(|| self.as_struct()?.field(key)),
        }
    }
}
