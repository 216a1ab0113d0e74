//! The hooks that the kernel treats apart. It keeps these lists as BTF ids, which no file of its shows.

use crate::releases::{Level, Release};

/// `btf_id_deny` in kernel/bpf/verifier.c.
pub const USED_BY_TRAMPOLINES: &str = "migrate_disable migrate_enable ___migrate_enable rcu_read_unlock_strict \
    preempt_count_add preempt_count_sub";

/// `noreturn_deny`, likewise. Only a kernel that has that symbol refuses them.
pub const NEVER_RETURN: &str = "do_exit do_group_exit kthread_complete_and_exit make_task_dead \
    __module_put_and_kthread_exit __x64_sys_exit __x64_sys_exit_group __ia32_sys_exit \
    __ia32_sys_exit_group";

/// `btf_allowlist_d_path` in kernel/trace/bpf_trace.c, which is the same from 5.10 to 7.3.
pub const MAY_ASK_FOR_PATHS: &str = "security_file_permission security_inode_getattr security_file_open \
    security_path_truncate vfs_truncate vfs_fallocate dentry_open vfs_getattr filp_close";

/// `bpf_lsm_disabled_hooks` in kernel/bpf/bpf_lsm.c. Only a kernel that has that symbol refuses them.
pub const DISABLED_SECURITY_HOOKS: &str = "audit_rule_match getprocattr getselfattr inode_copy_up_xattr inode_getsecurity \
    inode_listsecurity inode_need_killpriv ismaclabel key_getsecurity setprocattr \
    vm_enough_memory xfrm_decode_session";

/// `sleepable_lsm_hooks` in the same file: what each of these series added, and what it took out.
const SLEEPABLE: [(Release, &str, &str); 4] = [
    (Release(5, 10), "bprm_committed_creds", ""),
    (Release(6, 1), SLEEPABLE_IN_6_1, ""),
    (
        Release(6, 12),
        "bpf_map_create bpf_map_free bpf_prog_load bpf_token_capable bpf_token_cmd bpf_token_create \
    bpf_token_free file_post_open path_chmod path_chown path_link path_mkdir path_rename \
    path_rmdir path_symlink path_truncate path_unlink",
        "bpf_map_alloc_security bpf_map_free_security inet_conn_established key_free",
    ),
    (
        Release(7, 3),
        "bdev_alloc_security bdev_setintegrity inode_post_removexattr inode_removexattr",
        "current_getsecid_subj task_getsecid_obj",
    ),
];

const SLEEPABLE_IN_6_1: &str = "bpf bpf_map bpf_map_alloc_security bpf_map_free_security bpf_prog bprm_check_security \
    bprm_committed_creds bprm_committing_creds bprm_creds_for_exec bprm_creds_from_file capget \
    capset cred_prepare current_getsecid_subj file_ioctl file_lock file_open file_receive \
    inet_conn_established inode_create inode_free_security inode_getattr inode_getxattr \
    inode_mknod inode_need_killpriv inode_post_setxattr inode_readlink inode_rename inode_rmdir \
    inode_setattr inode_setxattr inode_symlink inode_unlink kernel_module_request \
    kernel_read_file kernfs_init_security key_free mmap_file netlink_send path_notify \
    release_secctx sb_alloc_security sb_eat_lsm_opts sb_kern_mount sb_mount sb_remount \
    sb_set_mnt_opts sb_show_options sb_statfs sb_umount settime socket_accept socket_bind \
    socket_connect socket_create socket_getpeername socket_getpeersec_dgram socket_getsockname \
    socket_getsockopt socket_listen socket_post_create socket_recvmsg socket_sendmsg \
    socket_shutdown socket_socketpair syslog task_alloc task_getsecid_obj task_prctl \
    task_setscheduler userns_create";

/// Whether some kernel is known to bar kprobes from `function`.
pub fn may_be_nokprobe(function: &str) -> bool {
    let lines = include_str!("nokprobe.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .any(|line| is_in(line, function))
}

pub fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|other| other == name)
}

/// Whether a program on a security hook may sleep; `None` if the series around the kernel disagree.
pub fn may_sleep(level: Level, hook: &str) -> Option<bool> {
    let mut may = false;
    let states = SLEEPABLE.map(|(release, added, removed)| {
        may = (may || is_in(added, hook)) && !is_in(removed, hook);
        (release, may)
    });
    // The list came with 5.11, and 6.1's stands in for it until then.
    let states = &states[usize::from(level.lowest > Release(5, 10))..];
    let first = states
        .iter()
        .rposition(|state| state.0 <= level.lowest)
        .unwrap_or(0);
    let last = states
        .iter()
        .position(|state| state.0 >= level.highest)
        .unwrap_or(states.len() - 1);
    let mut around = states[first..=last.max(first)].iter();
    around
        .all(|state| state.1 == states[first].1)
        .then_some(states[first].1)
}
