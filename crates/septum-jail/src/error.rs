//! A failed step of set-up, with its remedy.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What could not be done, and why. It crosses from init to the supervisor, so it is plain data.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("cannot {step}: {cause}{}", remedy.as_ref().map(|r| format!("\n{r}")).unwrap_or_default())]
pub struct Error {
    pub step: String,
    pub cause: String,
    pub remedy: Option<String>,
    errno: Option<i32>,
}

impl Error {
    pub(crate) fn new(step: impl Display, cause: impl Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), remedy: None, errno: None }
    }

    /// Adds a remedy, unless a more specific one is there already.
    pub(crate) fn remedy(mut self, remedy: impl Display) -> Self {
        self.remedy.get_or_insert_with(|| remedy.to_string());
        self
    }

    pub(crate) fn is(&self, errno: i32) -> bool {
        self.errno == Some(errno)
    }
}

/// Names the step that an I/O error belongs to.
pub(crate) trait During<T> {
    fn during(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { errno: error.raw_os_error(), ..Error::new(step, error) }
        })
    }
}

/// Turns the C convention of -1 and `errno` into a result.
pub(crate) fn checked(status: impl Into<i64>) -> io::Result<i64> {
    match status.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Why this host refuses namespaces, as far as it lets us see.
pub(crate) fn namespace_remedy() -> &'static str {
    let setting = |name: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
    };
    let exists = |path: &str| std::path::Path::new(path).exists();
    if exists("/run/septum") {
        "This is already inside a Septum box, which refuses nested namespaces. Run the command \
         directly, or join the box from outside with `septum exec`."
    } else if exists("/run/.containerenv") {
        "Podman hides parts of /proc by default. Start the container with `--security-opt \
         seccomp=unconfined --security-opt apparmor=unconfined --security-opt unmask=ALL`, and \
         keep the project and SEPTUM_HOME on volumes."
    } else if exists("/.dockerenv") {
        "Docker blocks namespaces by default. Start the container with `--security-opt \
         seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
         systempaths=unconfined`, and keep the project and SEPTUM_HOME on volumes. An Ubuntu host \
         also needs the sysctl kernel.apparmor_restrict_unprivileged_userns=0."
    } else if setting("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces here. Run `septum doctor --fix` once to install \
         Septum's profile."
    } else if setting("kernel/unprivileged_userns_clone", "0") {
        "Allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`."
    } else {
        "Septum needs Linux 5.19 or later with unprivileged user namespaces. Check the \
         `user.max_*_namespaces` sysctls, and run `septum doctor`."
    }
}
