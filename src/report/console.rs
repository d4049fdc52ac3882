//! Events to stderr. On a terminal, a live display stands below them.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use log::Level;

use super::{Event, Kind};
use crate::diagnosis::Cause;
use crate::state::progress::Counts;
use crate::{duration, text};

const WIDTH: usize = 79;
const BAR: usize = 12;

pub struct Console {
    live: bool,
    colour: bool,
    /// The lines of the live display that are on the screen.
    drawn: Vec<String>,
}

impl Console {
    pub fn new() -> Self {
        let live = std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let colour = live && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            live,
            colour,
            drawn: Vec::new(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    pub fn print(&mut self, event: &Event, elapsed: Duration) {
        let (label, colour) = match event.kind.level() {
            _ if event.kind == Kind::Failed => ("", "31"),
            Level::Error => ("error: ", "31"),
            Level::Warn => ("warning: ", "33"),
            _ => ("", "0"),
        };
        let line = format!("{label}{}", event.message);
        if !self.live {
            return write(&format!("{line}\n"));
        }
        self.erase();
        let body = text::wrap(&line, WIDTH - 8).join("\n        ");
        let body = if self.colour {
            format!("\x1b[{colour}m{body}\x1b[0m")
        } else {
            body
        };
        write(&format!("{:>6}  {body}\n", duration::show(elapsed)));
    }

    pub fn draw(
        &mut self,
        headline: &str,
        objects: Counts,
        diagnosis: Option<&Cause>,
        elapsed: Duration,
    ) {
        if !self.live {
            return;
        }
        let bar = match (objects.done + objects.skipped)
            .saturating_mul(BAR)
            .checked_div(objects.total)
        {
            Some(filled) => format!("[{:.<BAR$}] ", "#".repeat(filled.min(BAR))),
            None => String::new(),
        };
        let clock = duration::show(Duration::from_secs(elapsed.as_secs()));
        let mut lines = vec![format!("{clock:>6}  {bar}{headline}")];
        lines.extend(diagnosis.map(|diagnosis| format!("        {}", diagnosis.statement())));
        let lines: Vec<String> = lines
            .iter()
            .map(|line| text::shorten(&text::one_line(line), WIDTH))
            .collect();
        if lines != self.drawn {
            self.erase();
            // Wrapping is off meanwhile, so that on a narrow terminal a line is still one row.
            write(&format!("\x1b[?7l{}\n\x1b[?7h", lines.join("\n")));
            self.drawn = lines;
        }
    }

    pub fn erase(&mut self) {
        if !self.drawn.is_empty() {
            write(&format!("\r\x1b[{}A\x1b[J", self.drawn.len()));
            self.drawn.clear();
        }
    }
}

/// With stderr gone there is nobody to tell.
fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
