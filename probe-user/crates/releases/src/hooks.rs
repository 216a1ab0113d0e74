//! The functions and LSM hooks that the kernel restricts. It keeps these lists as BTF ids, which
//! none of its files shows.

use crate::release::{Release, ReleaseRange};

/// The last release whose `sys_enter_*` records are known to end with the system call's arguments.
/// Later ones add fields for the strings that those point to.
pub const LAST_PLAIN_SYSCALL_RECORDS: Release = Release(6, 18);

/// The function with which a kernel refuses a kprobe on an ambiguous name. That check was backported
/// widely, so the release does not tell. It is in kernel/trace/trace_kprobe.c.
pub const AMBIGUITY_CHECK: &str = "count_symbols";

/// Names that only a kernel with the variable `symbol` refuses.
pub struct DenyList {
    pub symbol: &'static str,
    pub names: &'static [&'static str],
}

/// `btf_id_deny` in kernel/bpf/verifier.c.
#[rustfmt::skip]
pub const USED_BY_TRAMPOLINES: &[&str] = &[
    "migrate_disable", "migrate_enable", "___migrate_enable", "rcu_read_unlock_strict",
    "preempt_count_add", "preempt_count_sub",
];

/// The functions whose return cannot be hooked, from kernel/bpf/verifier.c.
#[rustfmt::skip]
pub const NORETURN: DenyList = DenyList {
    symbol: "noreturn_deny",
    names: &[
        "do_exit", "do_group_exit", "kthread_complete_and_exit", "make_task_dead",
        "__module_put_and_kthread_exit", "__x64_sys_exit", "__x64_sys_exit_group",
        "__ia32_sys_exit", "__ia32_sys_exit_group",
    ],
};

/// The LSM hooks that take no program, from kernel/bpf/bpf_lsm.c.
#[rustfmt::skip]
pub const DISABLED_LSM_HOOKS: DenyList = DenyList {
    symbol: "bpf_lsm_disabled_hooks",
    names: &[
        "audit_rule_match", "getprocattr", "getselfattr", "inode_copy_up_xattr",
        "inode_getsecurity", "inode_listsecurity", "inode_need_killpriv", "ismaclabel",
        "key_getsecurity", "setprocattr", "vm_enough_memory", "xfrm_decode_session",
    ],
};

/// `btf_allowlist_d_path` in kernel/trace/bpf_trace.c, which is the same from 5.10 to 7.3.
#[rustfmt::skip]
pub const D_PATH_ALLOWLIST: &[&str] = &[
    "security_file_permission", "security_inode_getattr", "security_file_open",
    "security_path_truncate", "vfs_truncate", "vfs_fallocate", "dentry_open", "vfs_getattr",
    "filp_close",
];

/// How a list differs in `release` from the release before it in the table.
struct Change {
    release: Release,
    added: &'static [&'static str],
    removed: &'static [&'static str],
}

/// `sleepable_lsm_hooks` in kernel/bpf/bpf_lsm.c.
#[rustfmt::skip]
const SLEEPABLE_LSM_HOOKS: [Change; 4] = [
    Change { release: Release(5, 10), added: &["bprm_committed_creds"], removed: &[] },
    Change {
        release: Release(6, 1),
        added: &[
            "bpf", "bpf_map", "bpf_map_alloc_security", "bpf_map_free_security", "bpf_prog",
            "bprm_check_security", "bprm_committed_creds", "bprm_committing_creds",
            "bprm_creds_for_exec", "bprm_creds_from_file", "capget", "capset", "cred_prepare",
            "current_getsecid_subj", "file_ioctl", "file_lock", "file_open", "file_receive",
            "inet_conn_established", "inode_create", "inode_free_security", "inode_getattr",
            "inode_getxattr", "inode_mknod", "inode_need_killpriv", "inode_post_setxattr",
            "inode_readlink", "inode_rename", "inode_rmdir", "inode_setattr", "inode_setxattr",
            "inode_symlink", "inode_unlink", "kernel_module_request", "kernel_read_file",
            "kernfs_init_security", "key_free", "mmap_file", "netlink_send", "path_notify",
            "release_secctx", "sb_alloc_security", "sb_eat_lsm_opts", "sb_kern_mount", "sb_mount",
            "sb_remount", "sb_set_mnt_opts", "sb_show_options", "sb_statfs", "sb_umount", "settime",
            "socket_accept", "socket_bind", "socket_connect", "socket_create", "socket_getpeername",
            "socket_getpeersec_dgram", "socket_getsockname", "socket_getsockopt", "socket_listen",
            "socket_post_create", "socket_recvmsg", "socket_sendmsg", "socket_shutdown",
            "socket_socketpair", "syslog", "task_alloc", "task_getsecid_obj", "task_prctl",
            "task_setscheduler", "userns_create",
        ],
        removed: &[],
    },
    Change {
        release: Release(6, 12),
        added: &[
            "bpf_map_create", "bpf_map_free", "bpf_prog_load", "bpf_token_capable", "bpf_token_cmd",
            "bpf_token_create", "bpf_token_free", "file_post_open", "path_chmod", "path_chown",
            "path_link", "path_mkdir", "path_rename", "path_rmdir", "path_symlink", "path_truncate",
            "path_unlink",
        ],
        removed: &[
            "bpf_map_alloc_security", "bpf_map_free_security", "inet_conn_established", "key_free",
        ],
    },
    Change {
        release: Release(7, 3),
        added: &[
            "bdev_alloc_security", "bdev_setintegrity", "inode_post_removexattr",
            "inode_removexattr",
        ],
        removed: &["current_getsecid_subj", "task_getsecid_obj"],
    },
];

/// Whether a program on an LSM hook may sleep; `None` if the releases around `range` disagree.
pub fn is_sleepable_lsm_hook(range: ReleaseRange, hook: &str) -> Option<bool> {
    let mut is_listed = false;
    let states = SLEEPABLE_LSM_HOOKS.map(|change| {
        is_listed = (is_listed || change.added.contains(&hook)) && !change.removed.contains(&hook);
        (change.release, is_listed)
    });
    // The list came with 5.11, and that of 6.1 stands in for it until then.
    let states = &states[usize::from(range.lowest > Release(5, 10))..];
    let first = (states.iter())
        .rposition(|&(release, _)| release <= range.lowest)
        .unwrap_or(0);
    let last = (states.iter())
        .position(|&(release, _)| release >= range.highest)
        .unwrap_or(states.len() - 1);
    let (_, answer) = states[first];
    let mut around = states[first..=last.max(first)].iter();
    around.all(|&(_, other)| other == answer).then_some(answer)
}

/// Whether some kernel is known to mark `function` with `NOKPROBE_SYMBOL`.
pub fn may_be_nokprobe(function: &str) -> bool {
    nokprobe_functions().any(|name| name == function)
}

fn nokprobe_functions() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("nokprobe.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_ascii_whitespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nokprobe_list_is_sorted_c_identifiers() {
        assert!(may_be_nokprobe("do_int3") && !may_be_nokprobe("vfs_read"));
        assert!(nokprobe_functions().is_sorted_by(|name, next| name < next));
        for name in nokprobe_functions() {
            let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            assert!(is_identifier, "{name}");
        }
    }

    #[test]
    fn a_hook_is_undecided_between_releases_that_disagree() {
        let is_sleepable = |minor| {
            is_sleepable_lsm_hook(ReleaseRange::exactly(Some(Release(6, minor))), "key_free")
        };
        assert_eq!(
            [1, 6, 12].map(is_sleepable),
            [Some(true), None, Some(false)]
        );
    }
}
