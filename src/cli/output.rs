//! Writing to the terminal. Unlike `println!`, nothing here panics on a closed pipe.

use std::io::{ErrorKind, Write};

use crate::failure::Failure;
use crate::text;

/// Writes a command's result to stdout. A reader that has left (`| head`) is no failure.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::failed(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Writes one line to stderr.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::one_line(line));
}

pub fn failure(failure: &Failure) {
    if failure.reported {
        return;
    }
    note(&format!("error: {}", failure.cause));
    for (index, line) in failure.fix.iter().flat_map(|fix| fix.lines()).enumerate() {
        note(&format!(
            "{} {line}",
            if index == 0 { "fix:" } else { "    " }
        ));
    }
}
