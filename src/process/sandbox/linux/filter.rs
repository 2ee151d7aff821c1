//! The system calls that lead out of the namespaces, which `full` refuses.

use std::io;
use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS, c_int, c_long, seccomp_data, sock_filter,
};

use crate::process::sys;

/// The kernel's name for the calling convention that our numbers belong to. Each is little-endian.
const CONVENTION: Option<u32> = match () {
    () if cfg!(target_endian = "big") => None,
    () if cfg!(target_arch = "x86_64") => Some(0xC000_003E),
    () if cfg!(target_arch = "aarch64") => Some(0xC000_00B7),
    () if cfg!(target_arch = "riscv64") => Some(0xC000_00F3),
    () => None,
};

/// Marks a call of x86-64's other convention, which has the same name.
const X32: u32 = 0x4000_0000;

/// These are too new for `libc` to name. The last is the same flag for three calls.
const SYS_OPEN_TREE_ATTR: c_long = 467;
const UNSHARE_EMPTY_MNTNS: u32 = 0x0010_0000;
const IN_A_NEW_NAMESPACE: u32 = 2;

/// Which uses of a call are refused, by the place and the lower half of an argument.
#[derive(Clone, Copy)]
enum When {
    Always,
    Is(usize, u32),
    Has(usize, u32),
}

/// Each call, and the error that it gives.
const REFUSED: [(c_long, When, c_int); 9] = [
    // A network namespace does not keep a virtual machine from its host.
    (libc::SYS_socket, When::Is(0, libc::AF_VSOCK as u32), libc::ENETUNREACH),
    // These type into the terminal, for the user's shell to read.
    (libc::SYS_ioctl, When::Is(1, libc::TIOCSTI as u32), libc::EPERM),
    (libc::SYS_ioctl, When::Is(1, libc::TIOCLINUX as u32), libc::EPERM),
    // From a namespace that starts with none of our mounts, what they hold in place can be moved.
    (libc::SYS_unshare, When::Has(0, UNSHARE_EMPTY_MNTNS), libc::EPERM),
    (libc::SYS_open_tree, When::Has(2, IN_A_NEW_NAMESPACE), libc::EPERM),
    (SYS_OPEN_TREE_ATTR, When::Has(2, IN_A_NEW_NAMESPACE), libc::EPERM),
    (libc::SYS_fsmount, When::Has(1, IN_A_NEW_NAMESPACE), libc::EPERM),
    // These can do the same with arguments that a filter cannot read. Programs fall back on older
    // calls, as they must in Docker.
    (libc::SYS_clone3, When::Always, libc::ENOSYS),
    (libc::SYS_io_uring_setup, When::Always, libc::ENOSYS),
];

/// Applies to this thread and to all that it starts.
pub(super) fn install() -> io::Result<()> {
    let unknown = || io::Error::other("`full` needs an x86-64, ARM64 or RISC-V processor");
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        branch(BPF_JEQ, CONVENTION.ok_or_else(unknown)?, 1, 0),
        give(SECCOMP_RET_KILL_PROCESS),
        load(offset_of!(seccomp_data, nr)),
        branch(BPF_JSET, X32, 0, 1),
        fail(libc::ENOSYS),
    ];
    for (call, when, error) in REFUSED {
        let argument = |place| load(offset_of!(seccomp_data, args) + place * size_of::<u64>());
        let test = match when {
            When::Always => vec![],
            When::Is(place, value) => vec![argument(place), branch(BPF_JEQ, value, 0, 1)],
            When::Has(place, flag) => vec![argument(place), branch(BPF_JSET, flag, 0, 1)],
        };
        program.push(load(offset_of!(seccomp_data, nr)));
        program.push(branch(BPF_JEQ, call as u32, 0, test.len() as u8 + 1));
        program.extend(test.into_iter().chain([fail(error)]));
    }
    program.push(give(SECCOMP_RET_ALLOW));
    sys::filter_calls(&program)
}

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

/// Skips so many instructions `if_so`, and so many `if_not`.
fn branch(test: u32, value: u32, if_so: u8, if_not: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_so, jf: if_not, k: value }
}

fn give(verdict: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: verdict }
}

fn fail(error: c_int) -> sock_filter {
    give(SECCOMP_RET_ERRNO | error as u32)
}
