//! What kinds of project there are, and how each is usually tested and linted.

use std::path::Path;

use super::disk;

pub struct Ecosystem {
    pub name: &'static str,
    /// Any one of these at the project's root shows that it is of this kind.
    markers: &'static [&'static str],
    /// A shell command that fetches one small package into an empty directory, without retries and
    /// past the person's cache.
    pub(super) fetch: &'static str,
    tools: fn(&Path) -> Tools,
}

/// Argument lists, as words.
pub struct Tools {
    pub test: Option<String>,
    pub lint: Option<String>,
    pub install: Option<String>,
}

const ALL: &[Ecosystem] = &[
    Ecosystem {
        name: "cargo",
        markers: &["Cargo.toml"],
        fetch: r#"printf '[package]\nname="p"\nversion="0.0.0"\n[lib]\npath="p"\n[dependencies]\ncfg-if="1"\n' >Cargo.toml
            mkdir .home && for own in "${CARGO_HOME:-$HOME/.cargo}"/config*; do cp "$own" .home 2>/dev/null; done
            CARGO_HOME="$PWD/.home" CARGO_NET_RETRY=0 exec cargo fetch"#,
        tools: |_| Tools::fixed(["cargo test", "cargo clippy", "cargo fetch"]),
    },
    Ecosystem {
        name: "npm",
        markers: &["package.json"],
        fetch: "exec npm pack ms --cache .cache --fetch-retries 0 --no-update-notifier --ignore-scripts",
        tools: node_tools,
    },
    Ecosystem {
        name: "pip",
        markers: &["pyproject.toml", "requirements.txt", "setup.py", "setup.cfg"],
        fetch: r#"set -- download six --only-binary :all: --no-deps --no-cache-dir --retries 0 --disable-pip-version-check
            for pip in pip pip3; do command -v $pip && exec $pip "$@"; done
            command -v uv && UV_HTTP_RETRIES=0 exec uv pip install six --target . --no-cache --only-binary :all:
            python3 -m venv .venv && exec .venv/bin/pip "$@""#,
        tools: python_tools,
    },
    Ecosystem {
        name: "go",
        markers: &["go.mod"],
        fetch: r#"GOMODCACHE="$PWD/.cache" GOFLAGS=-modcacherw exec go mod download golang.org/x/sync@v0.1.0"#,
        tools: |_| Tools::fixed(["go test ./...", "go vet ./...", "go mod download"]),
    },
];

impl Ecosystem {
    pub fn of(project: &Path) -> Vec<&'static Self> {
        ALL.iter()
            .filter(|kind| kind.markers.iter().any(|marker| project.join(marker).exists()))
            .collect()
    }

    /// Only fixed words come back: no text of the project's reaches a file that will be trusted.
    pub fn tools(&self, project: &Path) -> Tools {
        (self.tools)(project)
    }
}

impl Tools {
    fn fixed(commands: [&str; 3]) -> Self {
        let [test, lint, install] = commands.map(|command| Some(command.to_owned()));
        Self { test, lint, install }
    }
}

fn node_tools(project: &Path) -> Tools {
    let manifest = content(project, "package.json");
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
    let runner = locks
        .iter()
        .find(|(lock, _)| project.join(lock).exists())
        .map_or("npm", |(_, runner)| runner);
    let script =
        |name: &str| manifest["scripts"][name].is_string().then(|| format!("{runner} run {name}"));
    Tools {
        test: script("test").map(|test| test.replace("npm run", "npm")),
        lint: script("lint"),
        install: Some(format!("{runner} install")),
    }
}

fn python_tools(project: &Path) -> Tools {
    let has = |name: &str| project.join(name).exists();
    let python = if has(".venv/bin") { ".venv/bin/python" } else { "python3" };
    let ruff = has("ruff.toml")
        || has(".ruff.toml")
        || content(project, "pyproject.toml").contains("[tool.ruff");
    let lint = if ruff { Some("ruff check") } else { has(".flake8").then_some("flake8") };
    Tools {
        test: Some(format!("{python} -m pytest")),
        lint: lint.map(|lint| format!("{python} -m {lint}")),
        install: None,
    }
}

fn content(project: &Path, name: &str) -> String {
    disk::text(&project.join(name), Some(project)).unwrap_or_default()
}
