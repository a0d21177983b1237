//! Which system calls a workload may make. Whatever is not named here is shown to the supervisor,
//! which records it and answers with [`refusal`].

use rustix::io::Errno;
use syscalls::Sysno::{self, *};

/// As the sixth argument of `renameat2`, skips the supervisor. It protects nothing: a workload that
/// uses it merely loses the help with directory renames.
pub(crate) const UNWATCHED: u32 = 0x5e97_0a11;

/// Calls that no development tool makes, even to probe. Each starts a takeover.
pub(crate) const TRIPWIRES: &[Sysno] =
    &[init_module, finit_module, delete_module, kexec_load, kexec_file_load];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Allow,
    /// Shown to the supervisor.
    Notify,
    /// Returns this error number at once, or success for 0.
    Return(i32),
    /// Shown to the supervisor if the argument's low half meets the test, and otherwise allowed.
    NotifyIf(u32, Test),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Test {
    AnyBit(u32),
    OneOf(&'static [u32]),
    NoneOf(&'static [u32]),
}

const NAMESPACES: u32 = (libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP) as u32;

/// The rule for each call, by number. `root` says that the workload has uid 0.
pub(super) fn table(root: bool) -> Vec<Rule> {
    let mut table = vec![Rule::Notify; Sysno::last().id() as usize + 1];
    let mut set =
        |calls: &[Sysno], rule| calls.iter().for_each(|call| table[call.id() as usize] = rule);
    for calls in [FILES, MEMORY, PROCESSES, SIGNALS_AND_TIME, SOCKETS_AND_IPC, LEGACY] {
        set(calls, Rule::Allow);
    }
    // As root, `tar` and `cp -p` restore owners and treat failure as fatal. The box has one user.
    set(CHOWN, if root { Rule::Return(0) } else { Rule::Allow });
    // A new user namespace would give capabilities over much more of the kernel.
    set(&[clone], Rule::NotifyIf(0, Test::AnyBit(NAMESPACES)));
    set(&[unshare], Rule::NotifyIf(0, Test::AnyBit(NAMESPACES | libc::CLONE_NEWTIME as u32)));
    // Its flags lie in memory, out of a filter's sight. C libraries fall back to `clone`.
    set(&[clone3], Rule::Return(libc::ENOSYS));
    // These two type into a terminal.
    set(&[ioctl], Rule::NotifyIf(1, Test::OneOf(&[libc::TIOCSTI as u32, libc::TIOCLINUX as u32])));
    // A delegation would let it hold up the host's programs in a directory that they share.
    const F_SETDELEG: u32 = 1040;
    set(&[fcntl], Rule::NotifyIf(1, Test::OneOf(&[F_SETDELEG])));
    // Other families, vsock above all, are not bound by the network namespace.
    const FAMILIES: &[u32] = &[
        libc::AF_UNIX as u32,
        libc::AF_INET as u32,
        libc::AF_INET6 as u32,
        libc::AF_NETLINK as u32,
    ];
    set(&[socket, socketpair], Rule::NotifyIf(0, Test::NoneOf(FAMILIES)));
    set(&[renameat2], Rule::NotifyIf(5, Test::NoneOf(&[UNWATCHED])));
    table
}

/// The error for a call that the filter did not allow.
pub(crate) fn refusal(call: Option<Sysno>) -> Errno {
    match call {
        Some(socket | socketpair) => Errno::AFNOSUPPORT,
        Some(fcntl) => Errno::INVAL,
        // What an ordinary user is told anywhere, so that tools take their usual way round.
        Some(
            clone | unshare | setns | ioctl | mount | umount2 | pivot_root | chroot | sethostname
            | setdomainname | reboot | swapon | swapoff | acct | settimeofday | clock_settime
            | syslog | bpf | perf_event_open | userfaultfd | open_by_handle_at,
        ) => Errno::PERM,
        Some(call) if TRIPWIRES.contains(&call) => Errno::PERM,
        _ => Errno::NOSYS,
    }
}

/// Bound by the mounts and by Landlock. Left out: mounting, file handles, quotas and fanotify, which
/// reach whole filesystems, and io_uring, whose operations pass no filter.
#[rustfmt::skip]
const FILES: &[Sysno] = &[
    read, write, readv, writev, pread64, pwrite64, preadv, pwritev, preadv2, pwritev2, lseek,
    openat, openat2, close, close_range, dup, dup3, fcntl, flock, pipe2, sendfile, splice, tee,
    vmsplice, copy_file_range, fsync, fdatasync, sync, syncfs, sync_file_range, fadvise64,
    readahead, cachestat, fallocate, truncate, ftruncate, fstat, statx, statfs, fstatfs, getdents64,
    getcwd, chdir, fchdir, mkdirat, mknodat, unlinkat, linkat, symlinkat, readlinkat, faccessat,
    faccessat2, fchmod, fchmodat, fchmodat2, umask, utimensat, setxattr, lsetxattr, fsetxattr,
    getxattr, lgetxattr, fgetxattr, listxattr, llistxattr, flistxattr, removexattr, lremovexattr,
    fremovexattr, setxattrat, getxattrat, listxattrat, removexattrat, inotify_init1,
    inotify_add_watch, inotify_rm_watch, pselect6, ppoll, epoll_create1, epoll_ctl, epoll_pwait,
    epoll_pwait2, eventfd2, io_setup, io_destroy, io_getevents, io_pgetevents, io_submit, io_cancel,
];

/// The process's own memory. Left out: userfaultfd, which wins races inside the kernel.
#[rustfmt::skip]
const MEMORY: &[Sysno] = &[
    brk, mmap, munmap, mremap, mprotect, madvise, msync, mincore, mlock, mlock2, munlock, mlockall,
    munlockall, mseal, membarrier, memfd_create, remap_file_pages, mbind, get_mempolicy,
    set_mempolicy, pkey_alloc, pkey_free, pkey_mprotect, map_shadow_stack, futex, futex_waitv,
    futex_wake, futex_wait, futex_requeue, set_robust_list, get_robust_list, rseq, getrandom,
];

/// Bound by the PID namespace, and by having no capabilities. Debuggers and sanitizers need
/// `ptrace` and `personality`. Left out: keyrings, which no namespace separates, BPF and perf.
#[rustfmt::skip]
const PROCESSES: &[Sysno] = &[
    exit, exit_group, wait4, waitid, set_tid_address, getpid, getppid, gettid, getpgid, setpgid,
    getsid, setsid, getuid, geteuid, getgid, getegid, getresuid, getresgid, getgroups, setuid,
    setgid, setreuid, setregid, setresuid, setresgid, setfsuid, setfsgid, setgroups, capget, capset,
    prctl, personality, uname, sysinfo, getrlimit, setrlimit, prlimit64, getrusage, times,
    getpriority, setpriority, ioprio_get, ioprio_set, sched_yield, sched_getaffinity,
    sched_setaffinity, sched_getparam, sched_setparam, sched_getscheduler, sched_setscheduler,
    sched_getattr, sched_setattr, sched_get_priority_max, sched_get_priority_min,
    sched_rr_get_interval, getcpu, ptrace, process_vm_readv, process_vm_writev, kcmp, pidfd_open,
    pidfd_send_signal, seccomp, landlock_create_ruleset, landlock_add_rule, landlock_restrict_self,
];

/// Reading the clock, never setting it.
#[rustfmt::skip]
const SIGNALS_AND_TIME: &[Sysno] = &[
    kill, tkill, tgkill, rt_sigaction, rt_sigprocmask, rt_sigreturn, rt_sigpending, rt_sigtimedwait,
    rt_sigqueueinfo, rt_tgsigqueueinfo, rt_sigsuspend, sigaltstack, signalfd4, restart_syscall,
    nanosleep, clock_nanosleep, clock_gettime, clock_getres, gettimeofday, adjtimex, clock_adjtime,
    getitimer, setitimer, timer_create, timer_settime, timer_gettime, timer_getoverrun,
    timer_delete, timerfd_create, timerfd_settime, timerfd_gettime,
];

/// Bound by the network and IPC namespaces.
#[rustfmt::skip]
const SOCKETS_AND_IPC: &[Sysno] = &[
    bind, listen, accept, accept4, shutdown, getsockname, getpeername, getsockopt, setsockopt,
    sendto, recvfrom, sendmsg, recvmsg, sendmmsg, recvmmsg, shmget, shmat, shmdt, shmctl, semget,
    semop, semtimedop, semctl, msgget, msgsnd, msgrcv, msgctl, mq_open, mq_unlink, mq_timedsend,
    mq_timedreceive, mq_notify, mq_getsetattr,
];

/// Older forms of the calls above, and those that each architecture names its own way.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEGACY: &[Sysno] = &[
    open, creat, stat, lstat, newfstatat, access, pipe, dup2, poll, select, getdents, mkdir, rmdir,
    mknod, link, unlink, symlink, readlink, chmod, utime, utimes, futimesat, inotify_init,
    epoll_create, epoll_wait, eventfd, signalfd, pause, alarm, time, fork, vfork, getpgrp,
    arch_prctl,
];
#[cfg(target_arch = "x86_64")]
const CHOWN: &[Sysno] = &[chown, lchown, fchown, fchownat];

#[cfg(target_arch = "aarch64")]
const LEGACY: &[Sysno] = &[fstatat];
#[cfg(target_arch = "aarch64")]
const CHOWN: &[Sysno] = &[fchown, fchownat];
