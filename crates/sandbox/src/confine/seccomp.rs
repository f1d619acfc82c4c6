//! seccomp: system calls that no build or test needs, and that would get around the other walls.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule, apply_filter};

use crate::SandboxError;
use crate::error::Result;

/// For each system call, the argument patterns that are refused. None means always.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;
type Built<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const FORBIDDEN: &[i64] = &[
    // Kernel keyrings are shared by all of a user's processes.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // These reach files or namespaces without going through a path.
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    // Common tools of kernel exploits.
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
];

/// Filters cannot see what these do. Programs take `ENOSYS` as a cue to use the older calls.
const ABSENT: &[i64] = &[libc::SYS_clone3, libc::SYS_io_uring_setup];

pub(super) fn restrict_seat() -> Result<()> {
    install(libc::ENOSYS, || Ok(ABSENT.iter().map(|call| (*call, Vec::new())).collect()))?;
    install(libc::EPERM, || {
        let mut rules: Rules = FORBIDDEN.iter().map(|call| (*call, Vec::new())).collect();
        // A new user namespace would bring every capability back.
        let new_user = u64::from(libc::CLONE_NEWUSER.cast_unsigned());
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            rules.insert(
                call,
                vec![SeccompRule::new(vec![SeccompCondition::new(0, Dword, MaskedEq(new_user), new_user)?])?],
            );
        }
        // Typing into a terminal that someone else reads.
        rules.insert(libc::SYS_ioctl, any_of(1, [libc::TIOCSTI, libc::TIOCLINUX].map(u64::from))?);
        // The hypervisor's socket family ignores network namespaces.
        rules.insert(libc::SYS_socket, any_of(0, [libc::AF_VSOCK.cast_unsigned().into()])?);
        Ok(rules)
    })
}

/// Keeps commands from signalling what supervises them where Landlock cannot, and from lowering its limits.
pub(super) fn protect(supervisors: &[i32]) -> Result<()> {
    install(libc::EPERM, || {
        let spawner = nix::unistd::getpid().as_raw();
        let pids = || supervisors.iter().copied().chain([spawner]);
        let as_argument = |pid: i32| u64::from(pid.cast_unsigned());
        let mut rules = Rules::new();
        for call in [
            libc::SYS_tkill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
            libc::SYS_pidfd_open,
        ] {
            rules.insert(call, any_of(0, pids().map(as_argument))?);
        }
        // A negative id is a process group, and -1 is everyone.
        rules.insert(
            libc::SYS_kill,
            any_of(0, pids().flat_map(|pid| [pid, -pid]).chain([-1]).map(as_argument))?,
        );
        let sets_limit_of_another =
            vec![SeccompCondition::new(0, Dword, Ne, 0)?, SeccompCondition::new(2, Qword, Ne, 0)?];
        rules.insert(libc::SYS_prlimit64, vec![SeccompRule::new(sets_limit_of_another)?]);
        Ok(rules)
    })
}

fn any_of(argument: u8, values: impl IntoIterator<Item = u64>) -> Built<Vec<SeccompRule>> {
    values
        .into_iter()
        .map(|value| Ok(SeccompRule::new(vec![SeccompCondition::new(argument, Dword, Eq, value)?])?))
        .collect()
}

fn install(errno: i32, rules: impl FnOnce() -> Built<Rules>) -> Result<()> {
    let apply = || -> Built<()> {
        let mut rules = rules()?;
        if cfg!(target_arch = "x86_64") {
            rules.extend(x32_twins(&rules));
        }
        let refuse = SeccompAction::Errno(errno.cast_unsigned());
        let program: BpfProgram =
            SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
                .try_into()?;
        Ok(apply_filter(&program)?)
    };
    apply().map_err(|cause| SandboxError::new("apply a seccomp filter", cause))
}

/// The x32 ABI reaches the same calls under other numbers. Those are refused whatever their arguments.
fn x32_twins(rules: &Rules) -> Rules {
    const X32: i64 = 0x4000_0000;
    let twin = |call: i64| match call {
        libc::SYS_ioctl => 514,
        libc::SYS_rt_sigqueueinfo => 524,
        libc::SYS_rt_tgsigqueueinfo => 536,
        shared => shared,
    };
    rules.keys().map(|call| (X32 | twin(*call), Vec::new())).collect()
}
