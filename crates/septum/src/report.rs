//! The one place that prints Septum's own remarks and errors.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};

/// Septum could not do its job. Bad usage counts too: any other status could be the command's.
const FAILED: u8 = 125;

/// Prints a remark on standard error. Control characters in it are made visible.
pub fn remark(text: impl Display) {
    say(Style::new().bold(), "septum:", &text.to_string());
}

/// Prints a value as one JSON document on standard output, in ASCII: JSON's own escapes would let
/// a workload's C1 controls and bidirectional marks through.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    Ok(septum_audit::write_ascii(io::stdout().lock(), &text)?)
}

/// Prints an error with its causes and picks the exit status.
pub fn failure(error: &anyhow::Error) -> ExitCode {
    let reader_left = error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if reader_left {
        return ExitCode::from(128 + 13);
    }
    say(AnsiColor::Red.on_default().bold(), "septum: error:", &format!("{error:#}"));
    ExitCode::from(FAILED)
}

/// Prints help, the version or a usage error.
pub fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if error.use_stderr() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}

fn say(style: Style, label: &str, text: &str) {
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#} {text}");
}
