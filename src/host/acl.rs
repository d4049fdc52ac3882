//! Opens a private file to some users and to no one else. Unlike a change of owner, an access
//! list serves several users, and needs no privilege.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::FileError;

const OWNER: u16 = 0x01;
const USER: u16 = 0x02;
const GROUP: u16 = 0x04;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;
const NOBODY_IN_PARTICULAR: u32 = u32::MAX;

pub fn let_read(path: &Path, users: &BTreeSet<u32>) -> Result<(), FileError> {
    let (all, read): (u16, u16) = if path.is_dir() { (7, 5) } else { (6, 4) };
    let mut entries = vec![(OWNER, all, NOBODY_IN_PARTICULAR)];
    entries.extend(users.iter().map(|user| (USER, read, *user)));
    let others = [(GROUP, 0), (MASK, read), (OTHERS, 0)];
    entries.extend(others.map(|(tag, rights)| (tag, rights, NOBODY_IN_PARTICULAR)));

    // The kernel's format: a version, then the entries in the order of their tags.
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend(tag.to_le_bytes());
        list.extend(rights.to_le_bytes());
        list.extend(id.to_le_bytes());
    }
    xattr::set_deref(path, "system.posix_acl_access", &list)
        .map_err(FileError::on("let a static pod's user read", path))
}
