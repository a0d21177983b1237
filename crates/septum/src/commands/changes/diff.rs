//! `septum diff`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Command, ExitCode, Stdio};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use rustix::process::Signal;
use septum_jail::signals::Signals;
use septum_run::review::{Changes, Line, Look, Review, State, count, show as shown};

use super::target::Target;
use crate::report::{self, remark};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// List the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// Show ignored files and git's own one by one
    #[arg(long)]
    all: bool,
    /// Write straight to the terminal
    #[arg(long)]
    no_pager: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (run, paths) = args.target.resolve(false)?;
    let changes = Changes::of(&run)?;
    let review = changes.review(&paths)?;
    let unfolded = args.all || !paths.is_empty();
    if args.json {
        report::json(&review.listing(unfolded, args.stat))?;
    } else if review.entries().is_empty() {
        if io::stderr().is_terminal() {
            remark(format_args!("run {} has no such changes", run.id()));
        }
    } else if args.stat {
        stat(&review, unfolded, &mut BufWriter::new(anstream::stdout().lock()))?;
    } else {
        show(&review, unfolded, !args.no_pager)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes the patch: exact for a program, coloured and paged for a person.
pub fn show(review: &Review, unfolded: bool, paged: bool) -> io::Result<()> {
    let look = Look { unfolded, for_reading: io::stdout().is_terminal() };
    let coloured = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        review.patch(look, &mut |kind, line| {
            let style = if coloured { style_of(kind) } else { Style::new() };
            write!(out, "{style}")
                .and_then(|()| out.write_all(line))
                .and_then(|()| writeln!(out, "{style:#}"))
        })?;
        out.flush()
    };
    let Some(mut pager) =
        pager().filter(|_| paged && look.for_reading).and_then(|mut pager| pager.spawn().ok())
    else {
        return write(&mut io::stdout().lock());
    };
    // Ctrl-C is for the pager, which would otherwise be left on the terminal beside the shell.
    let keys = Signals::catch(&[Signal::INT, Signal::QUIT]);
    let written = pager.stdin.take().map_or(Ok(()), |mut input| write(&mut input));
    let ended = pager.wait();
    keys.iter().for_each(Signals::release);
    ended?;
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

/// A line for each change.
pub fn stat(review: &Review, unfolded: bool, out: &mut dyn Write) -> io::Result<()> {
    let [warning, faint, green, red] =
        [Line::Warning, Line::Comment, Line::Added, Line::Removed].map(style_of);
    if let Some(reason) = &review.reason {
        writeln!(out, "{warning}all held: {reason}{warning:#}")?;
    }
    let (mut files, mut total) = (0, (0, 0));
    for entry in review.entries().iter().filter(|entry| unfolded || entry.folded_into.is_none()) {
        let from =
            entry.from.as_ref().map(|from| format!("{} -> ", shown(from))).unwrap_or_default();
        write!(
            out,
            "{:<8} {from}{}{}",
            entry.change,
            shown(&entry.path),
            if entry.is_dir { "/" } else { "" }
        )?;
        if let Some((added, removed)) = review.lines(entry).filter(|lines| *lines != (0, 0)) {
            write!(out, "  {green}+{added}{green:#} {red}-{removed}{red:#}")?;
            total = (total.0 + added, total.1 + removed);
        }
        match (&entry.held, entry.state) {
            (Some(reason), _) if entry.alone => {
                writeln!(out, "  {warning}held: {reason}{warning:#}")?
            }
            (_, State::Undone) => writeln!(out, "  {faint}undone{faint:#}")?,
            (_, State::Discarded) => writeln!(out, "  {faint}discarded{faint:#}")?,
            _ => writeln!(out)?,
        }
        files += 1;
    }
    for fold in review.folds().iter().filter(|_| !unfolded) {
        writeln!(out, "{faint}{fold}{faint:#}")?;
    }
    writeln!(out, "{} changed, +{} -{}", count(files, "file"), total.0, total.1)?;
    out.flush()
}

fn pager() -> Option<Command> {
    let line = std::env::var_os("PAGER")
        .unwrap_or("command -v less >/dev/null && exec less; exec cat".into());
    let mut pager = Command::new("/bin/sh");
    // The shell, too, has to outlast a Ctrl-C that the pager takes.
    let mut script = std::ffi::OsString::from("trap : INT QUIT; ");
    script.push(&line);
    // From `/`, so that a relative entry of `PATH` cannot lead to a program that the run wrote.
    pager.arg("-c").arg(script).stdin(Stdio::piped()).current_dir("/");
    pager.env(
        "LESS",
        std::env::var_os("LESS").map_or("FRX".into(), |own| {
            [own, " -R".into()].into_iter().collect::<std::ffi::OsString>()
        }),
    );
    (!line.is_empty()).then_some(pager)
}

fn style_of(line: Line) -> Style {
    match line {
        Line::Warning => AnsiColor::Yellow.on_default().bold(),
        Line::Comment => Style::new().dimmed(),
        Line::Header => Style::new().bold(),
        Line::Range => AnsiColor::Cyan.on_default(),
        Line::Context => Style::new(),
        Line::Added => AnsiColor::Green.on_default(),
        Line::Removed => AnsiColor::Red.on_default(),
    }
}
