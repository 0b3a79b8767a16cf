//! Prose for a terminal: notes beside the results, colour, and others' text made harmless.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::Style;

/// Without the control characters by which a name or a message could drive the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Says something about the results, on standard error.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

/// In colour if standard output is a terminal whose user has not opted out.
pub fn paint(style: Style, text: &str) -> String {
    let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|term| term == "dumb");
    if io::stdout().is_terminal() && !refused {
        format!("{style}{text}{style:#}")
    } else {
        text.to_owned()
    }
}
