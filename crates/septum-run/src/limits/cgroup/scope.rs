//! Asking systemd for a delegated cgroup, which a terminal or a login gets in no other way.
//!
//! The one D-Bus call is written out here and sent on the manager's own socket, as `systemctl`
//! does. That needs no session bus, and spares every run a further program or an async runtime.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{membership, read};

const PATIENCE: Duration = Duration::from_secs(20);
const ERROR: u8 = 3;

/// Whether systemd manages this host, and means the same process as we do by an id.
pub(super) fn has_systemd() -> bool {
    // `hidepid` hides the name.
    Path::new("/run/systemd/system").is_dir()
        && matches!(read("/proc/1", "comm").trim_end(), "systemd" | "")
}

/// Moves the process into a new scope, and gives its cgroup. The scope ends with the process.
pub(super) fn start(name: &str, pid: u32) -> Option<PathBuf> {
    let unit = format!("{name}.scope");
    has_systemd().then(|| call(&unit, pid))?.ok()?;
    membership(&read(format!("/proc/{pid}"), "cgroup"), "").filter(|cgroup| cgroup.ends_with(&unit))
}

/// Returns when the manager has refused, or has finished the job for better or worse.
fn call(unit: &str, pid: u32) -> io::Result<()> {
    let uid = rustix::process::geteuid().as_raw();
    let runtime = if uid == 0 { "/run".into() } else { format!("/run/user/{uid}") };
    let mut socket = &UnixStream::connect(format!("{runtime}/systemd/private"))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut replies = BufReader::new(socket);

    // Systemd overlooks a message that arrives together with the greeting.
    let greeting = format!("\0AUTH EXTERNAL {}\r\nBEGIN\r\n", hex::encode(uid.to_string()));
    socket.write_all(greeting.as_bytes())?;
    replies.skip_until(b'\n')?;
    socket.write_all(&request(unit, pid))?;

    loop {
        // The manager writes in this machine's byte order.
        let mut head = [[0; 4]; 4];
        replies.read_exact(head.as_flattened_mut())?;
        let [_, body, _, fields] = head.map(|word| u32::from_ne_bytes(word) as usize);
        let mut rest = vec![0; fields.next_multiple_of(8) + body];
        replies.read_exact(&mut rest)?;
        let says = |text: &str| rest.windows(text.len()).any(|part| part == text.as_bytes());
        if head[0][1] == ERROR || (says("JobRemoved") && says(unit)) {
            return Ok(());
        }
    }
}

fn request(unit: &str, pid: u32) -> Vec<u8> {
    let mut body = Wire::default();
    body.string(unit).string("fail").array(8, |all| {
        all.property("Description", "s").string("Septum run");
        all.property("Delegate", "b").number(1);
        all.property("CollectMode", "s").string("inactive-or-failed");
        // The manager's default could be lower than the run's own limit.
        all.property("TasksMax", "t").align(8).bytes(&u64::MAX.to_le_bytes());
        all.property("PIDs", "au").array(4, |pids| _ = pids.number(pid));
    });
    body.array(8, |_no_further_units| ());

    // Little-endian, a method call, no flags, version 1; then the body's length and a serial.
    let mut message = Wire::default();
    message.bytes(b"l\x01\0\x01").number(body.0.len() as u32).number(1).array(8, |all| {
        all.field(1, "o").string("/org/freedesktop/systemd1");
        all.field(2, "s").string("org.freedesktop.systemd1.Manager");
        all.field(3, "s").string("StartTransientUnit");
        all.field(8, "g").signature("ssa(sv)a(sa(sv))");
    });
    message.align(8).bytes(&body.0);
    message.0
}

/// Values in D-Bus's wire format.
#[derive(Default)]
struct Wire(Vec<u8>);

impl Wire {
    fn property(&mut self, name: &str, kind: &str) -> &mut Self {
        self.align(8).string(name).signature(kind)
    }

    fn field(&mut self, code: u8, kind: &str) -> &mut Self {
        self.align(8).bytes(&[code]).signature(kind)
    }

    fn array(&mut self, alignment: usize, fill: impl FnOnce(&mut Self)) {
        let after_length = self.number(0).0.len();
        let first = self.align(alignment).0.len();
        fill(self);
        let length = (self.0.len() - first) as u32;
        self.0[after_length - 4..after_length].copy_from_slice(&length.to_le_bytes());
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u32).bytes(text.as_bytes()).bytes(&[0])
    }

    fn signature(&mut self, text: &str) -> &mut Self {
        self.bytes(&[text.len() as u8]).bytes(text.as_bytes()).bytes(&[0])
    }

    fn number(&mut self, number: u32) -> &mut Self {
        self.align(4).bytes(&number.to_le_bytes())
    }

    fn align(&mut self, to: usize) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }
}
