//! What one exec amounts to. `node /usr/bin/npm publish` is a `node` and also an `npm publish`.

use crate::{Request, command::Programs, paths::wildcard};

/// If `program` is an interpreter, the place in `argv` of the script that it was given. Whoever
/// can see into the box puts that file's real path into [`Details::path`](crate::Details::path),
/// so that a link to a script is judged as the script.
pub fn script_position(program: &str, argv: &[impl AsRef<str>]) -> Option<usize> {
    let args: Vec<_> = argv.iter().skip(1).map(AsRef::as_ref).collect();
    scripts(base(program), &args).first().map(|at| at + 1)
}

pub(crate) struct Invocation<'a> {
    /// The file that runs.
    file: &'a str,
    /// The name that it was called by, which the caller is free to choose.
    called: &'a str,
    pub args: Vec<&'a str>,
    /// No other argument could be the script instead.
    sure: bool,
}

/// One file that acts as many programs, by the name that it is called.
const MULTI_CALL: [&str; 7] =
    ["busybox", "toybox", "coreutils", "rustup", "mise", "snap", "ccache"];

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"];
const INTERPRETERS: [&str; 11] =
    ["env", "python", "pypy", "node", "nodejs", "bun", "deno", "perl", "ruby", "php", "lua"];

/// A loader, then `env`, then an interpreter, then its script.
const MAX_DEPTH: usize = 3;

impl<'a> Invocation<'a> {
    /// The program itself, then whatever it was told to run.
    pub fn all_of(request: &'a Request) -> Vec<Self> {
        let argv = request.details.args.as_ref().and_then(|args| args.as_array());
        let mut argv = argv.into_iter().flatten().filter_map(|arg| arg.as_str());
        let file = request.resource.as_str();
        let called = base(argv.next().unwrap_or(file));
        let mut all = vec![Self { file, called, args: argv.collect(), sure: true }];

        let (mut real, mut start) = (request.details.path.as_deref(), 0);
        for _ in 0..MAX_DEPTH {
            let mut inner = Vec::new();
            for outer in &all[start..] {
                let name = if outer.is_multi_call() { outer.called } else { base(outer.file) };
                for (nth, at) in scripts(name, &outer.args).into_iter().enumerate() {
                    let (script, args) = (outer.args[at], outer.args[at + 1..].to_vec());
                    let script = script.strip_prefix("-m").unwrap_or(script);
                    let (file, sure) = (real.take().unwrap_or(script), outer.sure && nth == 0);
                    inner.push(Self { file, called: base(script), args, sure });
                }
            }
            start = all.len();
            all.extend(inner);
        }

        // git runs its subcommands under names such as `git-push`, too.
        if let Some(subcommand) = called.strip_prefix("git-") {
            let args = [subcommand].into_iter().chain(all[0].args.iter().copied()).collect();
            all.push(Self { file, called: "git", args, sure: false });
        }
        all
    }

    /// Whether this is the program named, whatever it claims to be.
    pub fn is(&self, program: &str, programs: &Programs) -> bool {
        self.sure && self.loads(program, programs)
    }

    /// Whether this is the program named, or claims to be.
    pub fn may_be(&self, program: &str, programs: &Programs) -> bool {
        self.loads(program, programs) || is_named(self.called, base(program))
    }

    /// The name that an allow list would need.
    pub fn name(&self) -> &'a str {
        if self.is_multi_call() { self.called } else { base(self.file) }
    }

    fn loads(&self, program: &str, programs: &Programs) -> bool {
        is_named(base(self.file), base(program))
            || if self.is_multi_call() {
                self.called == base(program)
            } else {
                programs.get(program).is_some_and(|real| real == self.file)
            }
    }

    fn is_multi_call(&self) -> bool {
        MULTI_CALL.contains(&base(self.file))
    }
}

/// The arguments that could be the script: the first that is no flag, and a few more for as long as
/// each could have been a flag's value.
fn scripts(program: &str, args: &[&str]) -> Vec<usize> {
    let among = |names: &[&str]| names.iter().any(|name| is_named(program, name));
    let shell = among(&SHELLS);
    let launcher = program.starts_with("ld-") || MULTI_CALL.contains(&program);
    if !shell && !launcher && !among(&INTERPRETERS) {
        return Vec::new();
    }
    let gives_code = |flag: &str| match shell {
        true => !flag.starts_with("--") && flag.contains('c'),
        false => ["-c", "-e", "-E", "-p", "--eval", "--print"].contains(&flag),
    };
    let (mut found, mut after_flag) = (Vec::new(), false);
    for (at, arg) in args.iter().enumerate() {
        if arg.len() > 2 && arg.starts_with("-m") && among(&["python", "pypy"]) {
            found.push(at);
            break;
        } else if arg.starts_with('-') {
            if gives_code(arg) {
                break;
            }
            after_flag = !arg.contains('=') && *arg != "-m";
        } else if program != "env" || !arg.contains('=') {
            found.push(at);
            if !std::mem::take(&mut after_flag) || found.len() == 4 {
                break;
            }
        }
    }
    found
}

/// `python3.11` is a `python3` and a `python`; `jest.js` is a `jest`.
pub(crate) fn is_named(file: &str, name: &str) -> bool {
    let Some(rest) = file.strip_prefix(name) else { return wildcard(name, file) };
    let version = rest.bytes().all(|b| b.is_ascii_digit() || b == b'.' || b == b'-');
    version || [".js", ".cjs", ".mjs", ".py", ".sh", ".exe"].contains(&rest)
}

pub(crate) fn base(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
