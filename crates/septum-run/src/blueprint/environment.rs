//! The variables that a command starts with: an allow list, then the policy's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use septum_policy::Policy;
use septum_project::{Project, without_credentials};

/// They describe the person, the terminal and the toolchains. A name ending in `*` is a prefix.
const PASSED: &str = "PATH USER LOGNAME SHELL LANG LANGUAGE LC_* TZ EDITOR VISUAL PAGER LESS \
    TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR \
    CLICOLOR_FORCE LS_COLORS SOURCE_DATE_EPOCH CI DEBUG TERMINFO_DIRS MANPATH LOCALE_ARCHIVE \
    CMAKE_GENERATOR CMAKE_BUILD_TYPE CMAKE_BUILD_PARALLEL_LEVEL CPATH C_INCLUDE_PATH \
    CPLUS_INCLUDE_PATH LIBRARY_PATH ASAN_OPTIONS UBSAN_OPTIONS OMP_NUM_THREADS \
    RUST_LOG RUST_TEST_THREADS RUST_MIN_STACK CARGO_PROFILE_* CARGO_BUILD_TARGET \
    PYTHONWARNINGS PYTHONIOENCODING PYTEST_ADDOPTS DJANGO_SETTINGS_MODULE MPLBACKEND RAILS_ENV \
    GOOS GOARCH GODEBUG GOMAXPROCS GOEXPERIMENT GONOPROXY \
    GIT_AUTHOR_* GIT_COMMITTER_* GIT_EDITOR GIT_PAGER EMAIL \
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH \
    CARGO_HOME CARGO_INCREMENTAL CARGO_BUILD_JOBS CARGO_TERM_COLOR CARGO_NET_OFFLINE RUSTUP_HOME \
    RUSTUP_TOOLCHAIN RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE \
    NODE_ENV NODE_PATH NODE_OPTIONS NVM_DIR NVM_BIN VOLTA_HOME NPM_CONFIG_REGISTRY \
    npm_config_registry COREPACK_NPM_REGISTRY \
    PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 PYENV_ROOT \
    PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PIP_INDEX_URL PIP_EXTRA_INDEX_URL \
    PIP_DISABLE_PIP_VERSION_CHECK UV_INDEX_URL UV_DEFAULT_INDEX \
    GOROOT GOFLAGS GOPROXY GOSUMDB GONOSUMDB GOPRIVATE GOTOOLCHAIN CGO_ENABLED JAVA_HOME \
    ASDF_DIR RBENV_ROOT GEM_HOME GEM_PATH RUBYLIB PERL5LIB TCLLIBPATH CLASSPATH MAVEN_OPTS \
    JAVA_TOOL_OPTIONS MAKEFLAGS";

pub(super) const JAVA_OPTIONS: [&str; 2] = ["JAVA_TOOL_OPTIONS", "MAVEN_OPTS"];

/// How the options begin that name what a box lacks: make's descriptors, and the host's way to the network.
const OUT_OF_REACH: [&str; 5] =
    ["--jobserver-", "-Dhttp.proxy", "-Dhttps.proxy", "-DsocksProxy", "-Djavax.net.ssl.trustStore"];

pub(crate) type Environment = BTreeMap<OsString, OsString>;

pub(crate) fn environment(
    policy: &Policy,
    project: &Project,
    home: &Path,
    run_id: &str,
) -> Environment {
    let mut env = Environment::new();
    let listed: Vec<&str> = PASSED.split_whitespace().collect();
    for (name, value) in std::env::vars_os() {
        let Some(text) = name.to_str() else { continue };
        let matches = |listed: &&str| {
            listed.strip_suffix('*').map_or(*listed == text, |p| text.starts_with(p))
        };
        if policy.env.pass.iter().any(|passed| **passed == *text) {
            env.insert(name, value);
        } else if listed.iter().any(matches) {
            let mut value = without_credentials(value.as_bytes());
            if text == "MAKEFLAGS" || JAVA_OPTIONS.contains(&text) {
                let works =
                    |word: &&[u8]| !OUT_OF_REACH.iter().any(|it| word.starts_with(it.as_bytes()));
                value =
                    value.split(|&byte| byte == b' ').filter(works).collect::<Vec<_>>().join(&b' ');
            }
            env.insert(name, OsString::from_vec(value));
        } else if text == "GIT_INDEX_FILE" && is_within(project, value.as_ref()) {
            env.insert(name, value);
        }
    }
    let fixed =
        [("HOME", home.as_os_str()), ("TMPDIR", "/tmp".as_ref()), ("SEPTUM_RUN", run_id.as_ref())];
    env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    // Fakeroot tries the real call first, and gives up on the error for a user that is not mapped.
    env.insert("FAKEROOTDONTTRYCHOWN".into(), "1".into());
    env.extend(policy.env.set.iter().map(|(name, value)| ((**name).into(), value.into())));
    env
}

/// Whether `file`, which need not exist, lies in the project or its repository.
fn is_within(project: &Project, file: &Path) -> bool {
    let directory = project.root.join(file).parent().and_then(|path| path.canonicalize().ok());
    directory.is_some_and(|directory| project.contains(&directory))
}
