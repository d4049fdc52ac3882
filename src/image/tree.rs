//! Follows a path through a stack of layers, as a container would see it. No I/O.
//!
//! A layer can hold millions of names, so each is read only for the few paths in question.
//! Paths here are relative to the image's root, which is the empty path.

use std::collections::{HashMap, VecDeque};
use std::path::{Component, Path, PathBuf};

/// As in Linux.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Folder,
    /// With the place on the host where its content waits.
    File(PathBuf),
    SymbolicLink(PathBuf),
    HardLink(PathBuf),
    Special,
}

/// What one layer says about one path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fact {
    pub node: Option<Node>,
    /// A whiteout removes the path from lower layers.
    pub deleted: bool,
    /// An opaque folder hides what lower layers have inside it.
    pub opaque: bool,
}

pub type Facts = HashMap<PathBuf, Fact>;

/// Why following a path stopped short of a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// Read this layer for this path, then ask again.
    Unread {
        layer: usize,
        path: PathBuf,
    },
    /// With the path that the links led to.
    Missing(PathBuf),
    Folder,
    Special,
    LeavesImage,
    Loop,
}

/// The lowest layer comes first.
pub struct Tree(Vec<Facts>);

impl Tree {
    pub fn new(layers: usize) -> Self {
        Self(vec![Facts::new(); layers])
    }

    /// Blank facts for all that is still unknown in `layer` about `paths` and their folders.
    pub fn questions(&self, layer: usize, paths: &[PathBuf]) -> Facts {
        let all = paths.iter().flat_map(|path| path.ancestors());
        all.filter(|path| !self.0[layer].contains_key(*path))
            .map(|path| (path.to_path_buf(), Fact::default()))
            .collect()
    }

    pub fn learn(&mut self, layer: usize, facts: Facts) {
        self.0[layer].extend(facts);
    }

    /// Where the content of the file at `wanted` waits.
    pub fn file(&self, wanted: &Path) -> Result<&Path, Stop> {
        let mut ahead: VecDeque<Component> = wanted.components().collect();
        let mut here = PathBuf::new();
        let mut links = 0;
        while let Some(component) = ahead.pop_front() {
            match component {
                Component::Normal(name) => here.push(name),
                Component::RootDir => here.clear(),
                Component::ParentDir if !here.pop() => return Err(Stop::LeavesImage),
                _ => {}
            }
            if !matches!(component, Component::Normal(_)) {
                continue;
            }
            let goal = || {
                let whole = here.join(ahead.iter().collect::<PathBuf>());
                normalised(&whole).unwrap_or_else(|| here.clone())
            };
            match self.node(&here) {
                Ok(Some(Node::Folder)) => {}
                Ok(Some(Node::SymbolicLink(_))) if links == MOST_LINKS => return Err(Stop::Loop),
                Ok(Some(Node::SymbolicLink(target))) => {
                    links += 1;
                    here.pop();
                    ahead = target.components().chain(ahead).collect();
                }
                Ok(Some(Node::File(content))) if ahead.is_empty() => return Ok(content),
                Ok(Some(Node::Special)) if ahead.is_empty() => return Err(Stop::Special),
                Ok(_) => return Err(Stop::Missing(goal())),
                // Asking for the whole path at once saves reading the layer for each component.
                Err(Stop::Unread { layer, path }) if goal().starts_with(&path) => {
                    return Err(Stop::Unread {
                        layer,
                        path: goal(),
                    });
                }
                Err(stop) => return Err(stop),
            }
        }
        Err(Stop::Folder)
    }

    /// A hard link keeps the content that its target had in the link's own layer.
    fn node<'a>(&'a self, path: &Path) -> Result<Option<&'a Node>, Stop> {
        let mut found = self.topmost(path, self.0.len())?;
        for _ in 0..MOST_LINKS {
            match found {
                Some((layer, Node::HardLink(target))) => found = self.topmost(target, layer + 1)?,
                _ => return Ok(found.map(|(_, node)| node)),
            }
        }
        Err(Stop::Loop)
    }

    /// The node at `path` as seen through the lowest `layers`, and the layer that holds it.
    fn topmost(&self, path: &Path, layers: usize) -> Result<Option<(usize, &Node)>, Stop> {
        for (layer, facts) in self.0[..layers].iter().enumerate().rev() {
            let Some(fact) = facts.get(path) else {
                let path = path.to_path_buf();
                return Err(Stop::Unread { layer, path });
            };
            if let Some(node) = &fact.node {
                return Ok(Some((layer, node)));
            }
            let hides_inside = |above: &Fact| {
                above.deleted || above.opaque || !matches!(above.node, None | Some(Node::Folder))
            };
            let mut above = path
                .ancestors()
                .skip(1)
                .filter_map(|folder| facts.get(folder));
            if fact.deleted || above.any(hides_inside) {
                break;
            }
        }
        Ok(None)
    }
}

/// `path` relative to the root and without dots, unless it climbs out.
pub fn normalised(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir if !plain.pop() => return None,
            _ => {}
        }
    }
    Some(plain)
}

#[cfg(test)]
pub mod tests;
