//! The program that the config carries: it must run on a host that has none of our libraries.

use std::path::Path;

use serde_json::{Value, json};

use super::contents;
use crate::failure::Failure;
use crate::json;

const GET_A_STATIC_BINARY: &str = "run `make build` in pilotlight's source folder, then use\n\
    target/x86_64-unknown-linux-gnu/release/pilotlight, or name it with --binary";

pub fn require_static(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let cause = match names_a_loader(bytes) {
        Some(false) => return Ok(()),
        Some(true) => "is not static: it needs shared libraries that the host may lack",
        None => "is not a whole Linux program (ELF)",
    };
    Err(Failure::needs_person(format!("{} {cause}", path.display())).with_fix(GET_A_STATIC_BINARY))
}

/// Whether a 64-bit ELF program asks for a dynamic loader. `None` if it is no such program.
fn names_a_loader(elf: &[u8]) -> Option<bool> {
    const EXECUTABLE: usize = 2;
    const POSITION_INDEPENDENT: usize = 3;
    const INTERPRETER: usize = 3;

    let big_endian = match elf.strip_prefix(b"\x7fELF\x02")?.first()? {
        1 => false,
        2 => true,
        _ => return None,
    };
    let number = |bytes: &[u8], at: usize, size: usize| {
        let mut digits = bytes.get(at..at + size)?.to_vec();
        if !big_endian {
            digits.reverse();
        }
        let value = digits
            .iter()
            .fold(0, |sum, digit| sum << 8 | u64::from(*digit));
        usize::try_from(value).ok()
    };

    let (kind, entry_point) = (number(elf, 16, 2)?, number(elf, 24, 8)?);
    let (table, header_size) = (number(elf, 32, 8)?, number(elf, 54, 2)?);
    if !matches!(kind, EXECUTABLE | POSITION_INDEPENDENT) || entry_point == 0 {
        return None;
    }
    let mut found = false;
    for index in 0..number(elf, 56, 2)? {
        let header = elf.get(table.checked_add(index * header_size)?..)?;
        let segment_end = number(header, 8, 8)?.checked_add(number(header, 32, 8)?)?;
        if segment_end > elf.len() {
            return None;
        }
        found |= number(header, 0, 4)? == INTERPRETER;
    }
    Some(found)
}

pub fn embedded(bytes: &[u8]) -> Value {
    let mut embedded = contents::inline(bytes);
    json::set(&mut embedded, "verification", contents::verification(bytes));
    embedded
}

/// Has Ignition fetch the binary, and accept no other. Errors never quote the URL, which may
/// hold a password or a signature.
pub fn referenced(url: &str, bytes: &[u8], minor_version: u32) -> Result<Value, Failure> {
    let refuse =
        |cause: &str, fix: &str| Failure::usage(format!("--binary-url {cause}")).with_fix(fix);

    let scheme = url.split(':').next().unwrap_or_default();
    let known_since = match scheme {
        "http" | "https" | "tftp" | "s3" => 0,
        "gs" => 2,
        "arn" => 4,
        _ => {
            let fix = "start it with https://, http://, tftp://, s3://, gs:// or arn:";
            return Err(refuse("has no scheme that Ignition can fetch", fix));
        }
    };
    if minor_version < known_since {
        let cause = format!("uses {scheme}, which needs Ignition spec 3.{known_since}.0");
        return Err(refuse(&cause, "use https://, or a --base of that version"));
    }
    if !is_well_formed(url) {
        let fix = "give a host and a path, with spaces and the like percent-encoded";
        return Err(refuse("is not a valid URL", fix));
    }

    let gzipped = url
        .split(['?', '#'])
        .next()
        .is_some_and(|path| path.ends_with(".gz"));
    if gzipped && matches!(scheme, "s3" | "arn") {
        let cause = "names a .gz file on S3, where Ignition does not decompress";
        return Err(refuse(cause, "upload the binary as it is"));
    }
    Ok(json!({
        "source": url,
        "compression": if gzipped { "gzip" } else { "" },
        "verification": contents::verification(bytes),
    }))
}

fn is_well_formed(url: &str) -> bool {
    let is_escape = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
    let has_host = url.contains("://") && url.parse::<http::Uri>().is_ok();
    url.bytes().all(|byte| byte.is_ascii_graphic())
        && url.split('%').skip(1).all(is_escape)
        && (has_host || url.starts_with("arn:"))
}
