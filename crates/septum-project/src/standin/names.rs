//! The files in which people keep secrets. Names are in lower case.

use std::path::Path;

use bstr::ByteSlice;

use super::Format;
use crate::files::name_of;

/// Each format with the names that have it. `*` stands for any beginning or end.
const NAMED: [(Format, &[&str]); 6] = [
    (
        Format::DotEnv,
        &[".env*", "*.env", ".dev.vars*", ".flaskenv", "env.local", ".secrets", "secrets.toml"],
    ),
    (
        Format::Settings,
        &[
            ".npmrc",
            ".yarnrc",
            ".yarnrc.yml",
            ".pypirc",
            "pip.conf",
            "bunfig.toml",
            "credentials",
            "credentials.toml",
            "auth.json",
            ".terraformrc",
            "*.tfvars",
            "*.tfvars.json",
            "*.pkrvars.hcl",
        ],
    ),
    (
        Format::Opaque,
        &[
            ".netrc",
            "_netrc",
            ".authinfo",
            ".git-credentials",
            ".pgpass",
            ".htpasswd",
            ".vault-token",
            ".vault_pass*",
            ".vault-pass*",
            ".secret",
            "token.pickle",
            "*.tfstate",
            "*.kdbx",
            "*.p12",
            "*.pfx",
            "*.jks",
            "*.keystore",
            "*.ppk",
        ],
    ),
    (Format::Document, &["secrets.json", "secrets.yml", "secrets.yaml"]),
    (Format::Key, &["*.pem", "*.key", "*.p8", "*.ovpn"]),
    (
        Format::Data,
        &[
            "kubeconfig",
            "*.kubeconfig",
            "kubeconfig.yaml",
            "kubeconfig.yml",
            ".dockercfg",
            ".claude.json",
            ".sentryclirc",
            ".s3cfg",
            ".boto",
            ".my.cnf",
            ".databrickscfg",
            "rclone.conf",
            "nuget.config",
            "kaggle.json",
            "token.json",
            "sftp.json",
            "*mcp.json",
            "mcp_config.json",
            "opencode.json",
            ".aider.conf.yml",
            "*.env.json",
            "key.properties",
            "keystore.properties",
            "sentry.properties",
        ],
    ),
];

/// Tools' directories, each with a file that holds logins or variables.
const NESTED: [(&str, &str, Format); 14] = [
    (".cargo", "config", Format::Settings),
    (".cargo", "config.toml", Format::Settings),
    (".bundle", "config", Format::Settings),
    (".kube", "config", Format::Data),
    (".docker", "config.json", Format::Data),
    (".m2", "settings.xml", Format::Settings),
    (".vscode", "launch.json", Format::Data),
    (".vscode", "settings.json", Format::Data),
    (".idea", "workspace.xml", Format::Data),
    (".claude", "settings.json", Format::Data),
    (".claude", "settings.local.json", Format::Data),
    (".gemini", "settings.json", Format::Data),
    (".codex", "config.toml", Format::Data),
    ("bin", "activate", Format::Data),
];

const ACCOUNTS: [&str; 6] = [
    "credentials",
    "client_secret",
    "service-account",
    "service_account",
    "serviceaccount",
    "adminsdk",
];
const SSH_KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];

/// Words by which a file says that it holds secrets, or settings.
const PRIVATE: &str = "secret secrets credential credentials creds password passwords token \
    key keys apikey apikeys cookies";
const GENERAL: &str = "config configuration conf settings appsettings application database local \
    env setenv environment parameters profiles gradle compose wp";

/// Settings lie near the top. Deeper down, such names are mostly sources and fixtures.
const MAX_DEPTH: usize = 6;

impl Format {
    /// The format of a file that bears secrets by its name.
    pub fn of(parent: &[u8], name: &[u8]) -> Option<Self> {
        let nested = NESTED.iter().find(|it| (it.0.as_bytes(), it.1.as_bytes()) == (parent, name));
        nested.map(|it| it.2).or_else(|| Self::named(name)).or_else(|| match name {
            // What an editor or a person keeps beside a file bears what the file does.
            [b'#', name @ .., b'#'] | [name @ .., b'~'] => Self::of(parent, name),
            _ => match name.rsplit_once_str(".")? {
                (stem, b"bak" | b"backup" | b"old" | b"orig" | b"save" | b"tmp") => {
                    Self::of(parent, stem)
                }
                (stem, b"swp" | b"swo" | b"un") => Self::named(stem.strip_prefix(b".")?),
                _ => None,
            },
        })
    }

    fn named(name: &[u8]) -> Option<Self> {
        let matches = |pattern: &&str| match pattern.as_bytes() {
            [b'*', end @ ..] => name.ends_with(end),
            [start @ .., b'*'] => name.starts_with(start),
            whole => name == whole,
        };
        let listed = NAMED.iter().find(|(_, patterns)| patterns.iter().any(matches));
        let (stem, extension) = split(name);
        match (listed, extension) {
            _ if name == b"debug.keystore" => None,
            (Some(&(format, _)), _) => Some(format),
            (_, b"json") if ACCOUNTS.iter().any(|it| stem.contains_str(it)) => Some(Self::Settings),
            (_, b"") if SSH_KEYS.iter().any(|it| name.starts_with_str(it)) => Some(Self::Key),
            _ => Self::by_extension(extension).filter(|format| {
                *format == Self::Data && has_word(stem, "secret secrets credentials")
            }),
        }
    }

    /// The format of a file in `dir` that bears secrets if git is told to ignore it. Otherwise it
    /// is likely to be committed, and would be with its stand-ins.
    pub fn if_ignored(dir: &Path, name: &[u8]) -> Option<Self> {
        let (stem, extension) = split(name);
        let format = match extension {
            b"dev" | b"prod" | b"production" | b"list" | b"txt" if stem == b"env" => Self::DotEnv,
            b"" | b"txt" | b"token" | b"secret" | b"asc" => Self::Key,
            _ => Self::by_extension(extension)?,
        };
        let among_secrets = has_word(name_of(dir), "secrets credentials");
        let telling = match (format, extension) {
            // `token` may be a program that was built here.
            (Self::Key, b"") => stem.find_byteset("._-").is_some() && has_word(stem, PRIVATE),
            (Self::Key, b"token" | b"secret") => true,
            (Self::Key, _) => has_word(stem, PRIVATE),
            _ => has_word(stem, PRIVATE) || has_word(stem, GENERAL),
        };
        let keeps_directory = matches!(name, b".gitignore" | b".gitkeep" | b".keep");
        ((telling || among_secrets) && !keeps_directory && dir.iter().count() <= MAX_DEPTH)
            .then_some(format)
    }

    fn by_extension(extension: &[u8]) -> Option<Self> {
        match extension {
            b"json" | b"jsonc" | b"yml" | b"yaml" | b"toml" | b"ini" | b"cfg" | b"conf"
            | b"cnf" | b"properties" | b"xml" | b"config" | b"sh" => Some(Self::Data),
            b"py" | b"js" | b"cjs" | b"mjs" | b"ts" | b"php" | b"rb" | b"exs" | b"lua" => {
                Some(Self::Source)
            }
            _ => None,
        }
    }
}

/// The stem and the extension. A dot at the start begins no extension.
fn split(name: &[u8]) -> (&[u8], &[u8]) {
    name.rsplit_once_str(".").filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, b""))
}

fn has_word(name: &[u8], words: &str) -> bool {
    name.split(|byte| !byte.is_ascii_alphanumeric())
        .any(|word| words.as_bytes().split(|&byte| byte == b' ').any(|it| it == word))
}

/// Whether an ignored directory of this name holds a person's settings, and not a build's output.
pub(crate) fn holds_settings(name: &[u8]) -> bool {
    has_word(name, PRIVATE) || has_word(name, "config conf settings instance private")
}

/// Whether the files in the directory `rel` hold variables whatever their names, as `.envs/.local/db` does.
pub(crate) fn is_among_variables(rel: &Path) -> bool {
    rel.iter()
        .next_back()
        .is_some_and(|name| name == ".env.d" || name == ".envs" || name == ".secrets")
        || rel.parent().is_some_and(|above| above.ends_with(".envs"))
}

/// Whether a file of this name may be taken to bear secrets.
pub fn is_secret_name(rel: &Path) -> bool {
    let (dir, name) = (crate::files::parent_of(rel), name_of(rel).to_ascii_lowercase());
    Format::of(&name_of(dir).to_ascii_lowercase(), &name).is_some()
        || Format::if_ignored(dir, &name).is_some()
}

/// Whether a file of this name is likely to bear secrets even outside a project, where git has no say.
pub fn is_secret_anywhere(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    Format::of(b"", &name).is_some()
        || Format::if_ignored(Path::new(""), &name) == Some(Format::Key)
}
