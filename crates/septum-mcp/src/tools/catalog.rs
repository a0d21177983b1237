//! What the model is told about each tool.

use rmcp::model::{Tool, ToolAnnotations};
use septum_audit::command_line;
use serde_json::{Map, Value, json};

use super::{access, commands, edit, find, git, read, step, write};
use crate::history;
use crate::reply::{Failure, Reply};
use crate::session::{Call, Pace, Session};

/// A tool that every project has.
pub struct Builtin {
    pub name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    pub pace: Pace,
    pub run: fn(&Session, &Call) -> Result<Reply, Failure>,
}

/// A name (with `?` if it may be left out), a type and a description.
type Parameter = (&'static str, &'static str, &'static str);

const PATH: Parameter = ("path", "string", "Relative to the project's root");
const WITHIN: Parameter = ("path?", "string", "Only this directory or file");
const GLOB: Parameter = ("glob?", "string", "Only files that match, such as *.rs or src/**/*.ts");
const IGNORED: Parameter = ("include_ignored?", "boolean", "Also files that git ignores");
const OFFSET: Parameter = ("offset?", "integer", "The first line to return, counting from 1");
const LIMIT: Parameter = ("limit?", "integer", "How many lines to return");

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "read_file",
        description: "Read a text file of the project. A long one comes back as head and tail; \
            offset and limit reach the rest.",
        parameters: &[
            PATH,
            OFFSET,
            LIMIT,
            ("skip_bytes?", "integer", "To start within a very long line"),
        ],
        pace: Pace::Instant,
        run: read::file,
    },
    Builtin {
        name: "write_file",
        description: "Create or replace a file, and the directories above it. A write outside the \
            step's scope or over its budget is refused.",
        parameters: &[PATH, ("content", "string", "The whole new content")],
        pace: Pace::Change,
        run: write::file,
    },
    Builtin {
        name: "edit_file",
        description: "Replace a passage that occurs exactly once in a file.",
        parameters: &[
            PATH,
            ("old", "string", "The exact text, with enough around it to be unique"),
            ("new", "string", "What takes its place"),
            ("replace_all?", "boolean", "Replace every occurrence"),
        ],
        pace: Pace::Change,
        run: edit::file,
    },
    Builtin {
        name: "delete_file",
        description: "Delete one file, link or empty directory.",
        parameters: &[PATH],
        pace: Pace::Change,
        run: write::delete,
    },
    Builtin {
        name: "list_files",
        description: "List the project's files, one a line, without those that git ignores.",
        parameters: &[WITHIN, GLOB, IGNORED, OFFSET, LIMIT],
        pace: Pace::Look,
        run: find::list,
    },
    Builtin {
        name: "search",
        description: "Find the lines that match a pattern, as path:line:text.",
        parameters: &[
            ("pattern", "string", "A regular expression; (?i) ignores case"),
            ("literal?", "boolean", "Take the pattern as plain text"),
            WITHIN,
            GLOB,
            IGNORED,
            OFFSET,
            LIMIT,
        ],
        pace: Pace::Look,
        run: find::search,
    },
    Builtin {
        name: "run_test",
        description: "Run the project's tests.",
        parameters: &[],
        pace: Pace::Command,
        run: commands::usual,
    },
    Builtin {
        name: "run_linter",
        description: "Run the project's linter.",
        parameters: &[],
        pace: Pace::Command,
        run: commands::usual,
    },
    Builtin {
        name: "run_command",
        description: "Run a program in the project's root. No shell reads the arguments.",
        parameters: &[
            ("argv", "array", "The program and its arguments"),
            ("timeout?", "integer", "Seconds, at most 600"),
        ],
        pace: Pace::Command,
        run: commands::any,
    },
    Builtin {
        name: "git_diff",
        description: "Show what is not committed yet, new files included, as a patch.",
        parameters: &[WITHIN, OFFSET, LIMIT],
        pace: Pace::Command,
        run: git::diff,
    },
    Builtin {
        name: "git_commit",
        description: "Commit the files that this session changed, each whole: with any uncommitted \
            work that others have in it. Other files stay uncommitted.",
        parameters: &[("message", "string", "The commit message")],
        pace: Pace::Command,
        run: git::commit,
    },
    Builtin {
        name: "history",
        description: "List the latest calls with their arguments, exit code and output; or page \
            through the whole output of one.",
        parameters: &[
            ("call?", "integer", "The number of the one call to show"),
            ("offset?", "integer", "The first call to list; with `call`, the first line"),
            ("limit?", "integer", "How many calls; with `call`, how many lines"),
        ],
        pace: Pace::Look,
        run: history::show,
    },
    Builtin {
        name: "request_access",
        description: "Ask a person for something that policy denied. Only their answer grants it.",
        parameters: &[
            ("capability", "string", "As in the denial: network.connect, process.exec, tool.call…"),
            ("resource", "string", "A host, a command, a path pattern or a tool's name"),
            ("reason", "string", "Why the task needs it; the person reads this"),
            ("duration?", "string", "For how long; 15m unless given"),
            ("wait?", "integer", "Seconds to wait for the answer: none unless given, at most 45"),
        ],
        pace: Pace::Apart,
        run: access::request,
    },
    Builtin {
        name: "finish_step",
        description: "Run the step's check, and send the changes so far through the gate.",
        parameters: &[],
        pace: Pace::Command,
        run: step::finish,
    },
];

impl Builtin {
    pub fn describe(&self) -> Tool {
        let only_looks = matches!(self.pace, Pace::Instant | Pace::Look) || self.name == "git_diff";
        let hints = ToolAnnotations::new()
            .read_only(only_looks)
            .destructive(!only_looks && !["git_commit", "request_access"].contains(&self.name))
            .idempotent(only_looks || ["write_file", "delete_file"].contains(&self.name))
            .open_world(self.name == "run_command");
        tool(self.name.into(), self.description.into(), self.parameters).annotate(hints)
    }
}

/// An entry of `[tools]`.
pub fn describe_entry(name: &str, entry: &septum_policy::Tool) -> Tool {
    let said = || format!("Run `{}` in the project's root.", command_line(&entry.argv));
    let hints = ToolAnnotations::new().read_only(false).open_world(!entry.network.is_empty());
    tool(name.into(), entry.description.clone().unwrap_or_else(said), &[]).annotate(hints)
}

/// What every result's structured content has.
pub fn labelled(tool: Tool) -> Tool {
    let properties = json!({"trust": {"const": "untrusted"}, "source": {"type": "string"}});
    tool.with_raw_output_schema(object(properties, vec!["trust", "source"]).into())
}

fn tool(name: String, description: String, parameters: &[Parameter]) -> Tool {
    let property = |(name, kind, description): &Parameter| {
        let mut schema = json!({"type": kind, "description": description});
        match *kind {
            "array" => schema["items"] = json!({"type": "string"}),
            "integer" => schema["minimum"] = 0.into(),
            _ => {}
        }
        (name.trim_end_matches('?').to_owned(), schema)
    };
    let required = parameters.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?'));
    let properties = Value::Object(parameters.iter().map(property).collect());
    Tool::new(name, description, object(properties, required.collect()))
}

fn object(properties: Value, required: Vec<&str>) -> Map<String, Value> {
    let fields =
        [("type", "object".into()), ("properties", properties), ("required", json!(required))];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
