//! The rules as a BPF program: a binary search over ranges of call numbers. The kernel takes ten
//! times as long to load one comparison per call.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, sock_filter,
};

use super::rules::{self, Rule, Test};
use crate::error::checked;

#[cfg(target_arch = "x86_64")]
const ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCH: u32 = 0xC000_00B7;

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

pub(crate) struct Program(Vec<sock_filter>);

/// Writes the program backwards, so that every jump's target is known already. A label is an
/// instruction's distance from the end.
#[derive(Default)]
struct Assembler {
    reversed: Vec<sock_filter>,
    rules: Vec<(Rule, usize)>,
}

impl Program {
    pub(crate) fn new(root: bool) -> Self {
        let mut ranges: Vec<(u32, Rule)> = (0..).zip(rules::table(root)).collect();
        // Calls newer than this table, and the x32 ABI's, which have a high bit set.
        ranges.push((ranges.len() as u32, Rule::Notify));
        ranges.dedup_by_key(|(_, rule)| *rule);

        let mut code = Assembler::default();
        let foreign = code.rule(Rule::Return(libc::ENOSYS));
        code.search(&ranges);
        let native = code.load(NUMBER);
        code.jump(BPF_JEQ, ARCH, native, foreign);
        code.load(ARCHITECTURE);
        code.reversed.reverse();
        Self(code.reversed)
    }

    /// Binds this process and its descendants, and returns the listener.
    pub(crate) fn load(&self) -> io::Result<OwnedFd> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Once the supervisor has a call, only a fatal signal interrupts the wait for its answer.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: the kernel only reads `program` and its instructions, which outlive the call, and
        // returns a new descriptor that nothing else owns.
        unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let fd = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program))?;
            Ok(OwnedFd::from_raw_fd(fd as i32))
        }
    }
}

impl Assembler {
    fn search(&mut self, ranges: &[(u32, Rule)]) -> usize {
        if let [(_, rule)] = ranges {
            return self.rule(*rule);
        }
        let (below, above) = ranges.split_at(ranges.len() / 2);
        let (high, low) = (self.search(above), self.search(below));
        self.jump(BPF_JGE, above[0].0, high, low)
    }

    fn rule(&mut self, rule: Rule) -> usize {
        if let Some(&(_, label)) = self.rules.iter().find(|(known, _)| *known == rule) {
            return label;
        }
        let label = match rule {
            Rule::Allow => self.emit(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0),
            Rule::Notify => self.emit(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0, 0),
            Rule::Return(errno) => {
                self.emit(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | errno as u32, 0, 0)
            }
            Rule::NotifyIf(argument, test) => {
                let (notify, allow) = (self.rule(Rule::Notify), self.rule(Rule::Allow));
                let mut among = |values: &[u32], hit, miss| {
                    values.iter().fold(miss, |next, &value| self.jump(BPF_JEQ, value, hit, next))
                };
                match test {
                    Test::OneOf(values) => among(values, notify, allow),
                    Test::NoneOf(values) => among(values, allow, notify),
                    Test::AnyBit(bits) => self.jump(BPF_JSET, bits, notify, allow),
                };
                self.load(ARGUMENTS + 8 * argument)
            }
        };
        self.rules.push((rule, label));
        label
    }

    fn load(&mut self, offset: u32) -> usize {
        self.emit(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
    }

    fn jump(&mut self, test: u32, value: u32, yes: usize, no: usize) -> usize {
        let [yes, no] = [yes, no].map(|label| {
            u8::try_from(self.reversed.len() - label).expect("the filter is under 256 instructions")
        });
        self.emit(BPF_JMP | test | BPF_K, value, yes, no)
    }

    fn emit(&mut self, code: u32, k: u32, jt: u8, jf: u8) -> usize {
        self.reversed.push(sock_filter { code: code as u16, jt, jf, k });
        self.reversed.len()
    }
}

#[cfg(test)]
mod tests {
    use syscalls::Sysno;

    use super::*;

    fn evaluate(program: &Program, arch: u32, number: u32, arguments: [u32; 6]) -> u32 {
        let (mut at, mut register) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program.0[at];
            let branch = |taken| usize::from(if taken { jt } else { jf });
            at += 1;
            match (u32::from(code), k) {
                (BPF_RET, _) => return k,
                (BPF_ABS, NUMBER) => register = number,
                (BPF_ABS, ARCHITECTURE) => register = arch,
                (BPF_ABS, _) => register = arguments[(k - ARGUMENTS) as usize / 8],
                (code, _) if code == BPF_JMP | BPF_JEQ => at += branch(register == k),
                (code, _) if code == BPF_JMP | BPF_JGE => at += branch(register >= k),
                _ => at += branch(register & k != 0),
            }
        }
    }

    #[test]
    fn the_program_agrees_with_the_table_for_every_number() {
        for root in [false, true] {
            let (program, table) = (Program::new(root), rules::table(root));
            for number in (0..1000).chain([0x4000_0000, 0x4000_0027, u32::MAX]) {
                let expected = match table.get(number as usize).unwrap_or(&Rule::Notify) {
                    Rule::Allow => SECCOMP_RET_ALLOW,
                    Rule::Notify => SECCOMP_RET_USER_NOTIF,
                    Rule::Return(errno) => SECCOMP_RET_ERRNO | *errno as u32,
                    Rule::NotifyIf(..) => continue,
                };
                assert_eq!(evaluate(&program, ARCH, number, [0; 6]), expected, "call {number}");
            }
        }
    }

    #[test]
    fn arguments_decide_where_they_should() {
        let program = Program::new(false);
        let allows = |call: Sysno, first: i32, second: libc::Ioctl| {
            let arguments = [first as u32, second as u32, 0, 0, 0, 0];
            evaluate(&program, ARCH, call.id() as u32, arguments) == SECCOMP_RET_ALLOW
        };
        assert!(allows(Sysno::clone, libc::CLONE_VM, 0));
        assert!(!allows(Sysno::clone, libc::CLONE_VM | libc::CLONE_NEWUSER, 0));
        assert!(allows(Sysno::ioctl, 0, libc::TCGETS));
        assert!(!allows(Sysno::ioctl, 0, libc::TIOCSTI));
        assert!(allows(Sysno::socket, libc::AF_INET6, 0));
        assert!(!allows(Sysno::socket, libc::AF_VSOCK, 0));
        assert!(!allows(Sysno::renameat2, 0, 0));
    }

    #[test]
    fn other_architectures_are_refused() {
        const I386: u32 = 0x4000_0003;
        let answer = evaluate(&Program::new(false), I386, 20, [0; 6]);
        assert_eq!(answer, SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    }
}
