//! When Linux's eBPF gained each ability, and how far along a given kernel is.
//!
//! Vendors backport the eBPF subsystem release by release, so a kernel's place is taken from the
//! names in its own BTF, and its release number is only a lower bound.

use std::fmt;

use kcompat_btf::{Btf, Kind};

/// A release of upstream Linux.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Release(pub u64, pub u64);

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Something that came with a release.
#[derive(Clone, Copy, Debug)]
pub struct Ability {
    pub since: Release,
    /// Where the exact release is not known: the last that is known to lack it.
    pub lacking: Option<Release>,
    pub what: &'static str,
}

pub const fn since(major: u64, minor: u64, what: &'static str) -> Ability {
    Ability {
        since: Release(major, minor),
        lacking: None,
        what,
    }
}

const fn between(lacking: (u64, u64), since: (u64, u64), what: &'static str) -> Ability {
    Ability {
        since: Release(since.0, since.1),
        lacking: Some(Release(lacking.0, lacking.1)),
        what,
    }
}

// Instructions: `bpf_opcode_in_insntable` in kernel/bpf/core.c, and the checks of reserved fields
// in kernel/bpf/verifier.c.
pub const LESS_THAN: Ability = since(4, 14, "jumps on less-than");
pub const JUMP_32: Ability = since(5, 1, "32-bit jumps");
pub const ATOMICS: Ability = since(5, 12, "atomic instructions other than a plain add");
pub const SIGNED_LOAD: Ability = since(6, 6, "sign-extending loads");
pub const SIGNED_MOVE: Ability = since(6, 6, "sign-extending moves");
pub const SIGNED_DIVISION: Ability = since(6, 6, "signed division");
pub const BYTE_SWAP: Ability = since(6, 6, "unconditional byte swaps");
pub const LONG_JUMP: Ability = since(6, 6, "long jumps");
/// The stable series 6.1 has them by this update.
pub const LONG_JUMP_IN_6_1: u64 = 176;
pub const MAY_GOTO: Ability = since(6, 9, "may_goto");
pub const ARENA_CAST: Ability = since(6, 9, "casts between address spaces");
pub const ACQUIRE_RELEASE: Ability = since(6, 15, "load-acquire and store-release");
pub const INDIRECT_JUMP: Ability = since(6, 19, "indirect jumps");

// The shape of programs: kernel/bpf/verifier.c, and `BPF_PSEUDO_*` in include/uapi/linux/bpf.h.
pub const SUBPROGRAMS: Ability = since(4, 16, "calls of subprograms");
pub const GLOBAL_DATA: Ability = since(5, 2, "global variables");
pub const LARGE_PROGRAMS: Ability = since(5, 2, "programs of more than 4,096 instructions");
pub const LOOPS: Ability = since(5, 3, "loops");
pub const TYPED_KSYMS: Ability = since(5, 10, "typed __ksym variables");
pub const MODULE_BTF: Ability = since(5, 11, "BTF for modules");
pub const CALLBACKS: Ability = since(5, 13, "pointers to functions");
pub const POINTERS_TO_GLOBALS: Ability = since(5, 12, "global functions that take a pointer");
pub const VOID_GLOBALS: Ability = between((6, 12), (7, 3), "global functions that return nothing");
pub const KFUNC_ADDRESSES: Ability = since(6, 4, "bpf_ksym_exists on a kfunc that it has");
pub const KFUNCS: Ability = since(5, 13, "calls of kfuncs");

// What the verifier knows: `check_mem_access`, `check_stack_write_fixed_off`,
// `check_stack_range_initialized` and `do_check_subprogs` in kernel/bpf/verifier.c.
pub const FROZEN_DATA: Ability = since(5, 5, "constants from read-only data");
pub const NARROW_SPILLS: Ability = since(5, 16, "narrow spills");
pub const FORGETS_POINTERS: Ability =
    since(6, 1, "forgetting a spilled pointer that a helper reads");
pub const STORED_IMMEDIATES: Ability = since(6, 3, "constants stored on the stack");
pub const LAZY_GLOBALS: Ability = since(6, 8, "leaving out global functions that are not called");
/// `is_safe_to_compute_dst_reg_range`.
pub const UNKNOWN_OPERANDS: Ability = since(
    6,
    10,
    "following OR, XOR and MUL by a number that is not known",
);
pub const READ_ONLY_ARGUMENTS: Ability = since(6, 14, "keeping what a helper only reads");

// Sleepable programs: `can_be_sleepable` in kernel/bpf/verifier.c.
pub const SLEEPABLE: Ability = since(5, 10, "sleepable programs");
pub const SLEEPABLE_ITERATORS: Ability = since(5, 18, "sleepable iterators");
pub const SLEEPABLE_UPROBES: Ability = since(6, 0, "sleepable uprobes");
pub const SLEEPABLE_STRUCT_OPS: Ability = since(6, 3, "sleepable struct_ops");
pub const SLEEPABLE_TRACEPOINTS: Ability = since(7, 2, "sleepable tracepoints");

// Hooks: `btf_distill_func_proto` and `btf_ctx_access` in kernel/bpf/btf.c, each architecture's
// trampoline in arch/*/net, and `number_of_same_symbols` in kernel/trace/trace_kprobe.c.
pub const OWN_BTF: Ability = since(5, 4, "/sys/kernel/btf/vmlinux");
pub const NOTRACE_CHECK: Ability = since(4, 19, "refusing kprobes on notrace functions");
pub const TRACEPOINT_TYPES: Ability = since(5, 5, "types for tracepoints");
pub const DENY_LIST: Ability = since(5, 13, "refusing hooks on what a trampoline calls");
pub const INTEGER_POINTER_ARGUMENT: Ability =
    since(5, 17, "reading an argument that points to an integer");
pub const CONST_VOID_ARGUMENT: Ability =
    since(6, 16, "reading an argument that points to const void");
pub const PATHS_IN_SECURITY_HOOKS: Ability = since(5, 11, "bpf_d_path in security hooks");
pub const TRACEPOINT_COOKIES: Ability = between((6, 1), (6, 12), "cookies for tp_btf programs");
pub const TRACEPOINT_ARGUMENTS: Ability =
    between((6, 12), (7, 3), "bpf_get_func_arg for tp_btf programs");
/// The option `ARCH_HAS_NON_OVERLAPPING_ADDRESS_SPACE`.
pub const SEPARATE_ADDRESS_SPACES: Ability = since(5, 8, "leaving out bpf_probe_read");
pub const XDP_FRAGMENTS: Ability = since(5, 18, "XDP programs for packets in fragments");
pub const STRUCT_ARGUMENTS: Ability = since(6, 1, "hooks on functions that take a struct by value");
pub const LINKED_STRUCT_OPS: Ability = since(6, 4, "links for struct_ops");
pub const MANY_ARGUMENTS: Ability = since(6, 6, "hooks on functions of more than six arguments");
/// In 7.1 and not in 6.18.
pub const ANY_POINTER_ARGUMENT: Ability =
    since(6, 19, "reading an argument that points to any type");
/// In 7.1 and not in 6.18.
pub const VMLINUX_WINS: Ability = since(6, 19, "preferring vmlinux's symbol to a module's");

// Maps: `BPF_F_*` in include/uapi/linux/bpf.h, and `check_map_prog_compatibility` in the verifier.
pub const MAP_FLAGS: [(u32, Ability); 5] = [
    (1 << 6, since(5, 0, "BPF_F_ZERO_SEED")),
    (
        3 << 7,
        since(5, 2, "BPF_F_RDONLY_PROG and BPF_F_WRONLY_PROG"),
    ),
    (1 << 10, since(5, 5, "BPF_F_MMAPABLE")),
    (1 << 11, since(5, 10, "BPF_F_PRESERVE_ELEMS")),
    (1 << 12, since(5, 10, "BPF_F_INNER_MAP")),
];
pub const LAZY_MAPS: Ability = since(
    6,
    1,
    "hash maps with BPF_F_NO_PREALLOC in perf_event and sleepable programs",
);
pub const SLEEPABLE_LOCKS: Ability = between((6, 1), (6, 12), "spin locks in sleepable programs");
pub const TRACING_TIMERS: Ability =
    between((6, 12), (7, 3), "timers in the maps of tracing programs");
/// A sleepable program may use no other.
pub const SLEEPABLE_MAPS: [(&str, Ability); 5] = [
    (
        "HASH LRU_HASH ARRAY USER_RINGBUF CGRP_STORAGE ARENA INSN_ARRAY RHASH",
        SLEEPABLE,
    ),
    (
        "PERCPU_HASH PERCPU_ARRAY LRU_PERCPU_HASH ARRAY_OF_MAPS HASH_OF_MAPS RINGBUF",
        since(
            5,
            12,
            "rings, per-CPU and nested maps in sleepable programs",
        ),
    ),
    (
        "INODE_STORAGE SK_STORAGE TASK_STORAGE",
        between((5, 10), (6, 1), "local storage in sleepable programs"),
    ),
    (
        "QUEUE STACK",
        between((6, 1), (6, 12), "queues and stacks in sleepable programs"),
    ),
    (
        "LPM_TRIE PROG_ARRAY",
        between(
            (6, 12),
            (7, 3),
            "tries and tail calls in sleepable programs",
        ),
    ),
];

/// For each release, an enumerator that it added to include/uapi/linux/bpf.h, or else a struct.
#[rustfmt::skip]
const LADDER: &[(u64, u64, &str)] = &[
    (4, 4, "BPF_FUNC_perf_event_output"), (4, 6, "BPF_FUNC_get_stackid"), (4, 8, "BPF_FUNC_get_current_task"),
    (4, 9, "BPF_FUNC_set_hash_invalid"), (4, 10, "BPF_FUNC_xdp_adjust_head"), (4, 11, "BPF_FUNC_probe_read_str"),
    (4, 12, "BPF_FUNC_get_socket_cookie"), (4, 13, "BPF_FUNC_setsockopt"), (4, 14, "BPF_FUNC_redirect_map"),
    (4, 15, "BPF_FUNC_getsockopt"), (4, 16, "BPF_FUNC_override_return"), (4, 17, "BPF_FUNC_bind"),
    (4, 18, "BPF_FUNC_get_stack"), (4, 19, "BPF_FUNC_get_local_storage"), (4, 20, "BPF_FUNC_map_push_elem"),
    (5, 0, "BPF_FUNC_msg_pop_data"), (5, 1, "BPF_FUNC_spin_lock"), (5, 2, "BPF_FUNC_strtol"),
    (5, 3, "BPF_FUNC_send_signal"), (5, 4, "BPF_FUNC_tcp_gen_syncookie"), (5, 5, "BPF_FUNC_skb_output"),
    (5, 6, "BPF_FUNC_send_signal_thread"), (5, 7, "BPF_FUNC_get_netns_cookie"), (5, 8, "BPF_FUNC_ringbuf_output"),
    (5, 9, "BPF_FUNC_get_task_stack"), (5, 10, "BPF_FUNC_d_path"), (5, 11, "BPF_FUNC_task_storage_get"),
    (5, 12, "BPF_FUNC_check_mtu"), (5, 13, "BPF_FUNC_for_each_map_elem"), (5, 14, "BPF_FUNC_sys_bpf"),
    (5, 15, "BPF_FUNC_timer_init"), (5, 16, "BPF_FUNC_get_branch_snapshot"), (5, 17, "BPF_FUNC_loop"),
    (5, 18, "BPF_FUNC_xdp_load_bytes"), (5, 19, "BPF_FUNC_kptr_xchg"), (6, 0, "BPF_LSM_CGROUP"),
    (6, 1, "BPF_FUNC_user_ringbuf_drain"), (6, 2, "BPF_FUNC_cgrp_storage_get"), (6, 3, "struct bpf_rb_root"),
    (6, 4, "BPF_PROG_TYPE_NETFILTER"), (6, 6, "BPF_TCX_INGRESS"), (6, 7, "BPF_NETKIT_PRIMARY"),
    (6, 9, "BPF_MAP_TYPE_ARENA"), (6, 10, "BPF_TRACE_KPROBE_SESSION"), (6, 13, "BPF_TRACE_UPROBE_SESSION"),
    (6, 17, "struct bpf_stream"), (6, 19, "BPF_MAP_TYPE_INSN_ARRAY"), (7, 0, "BPF_TRACE_FSESSION"),
    (7, 2, "BPF_MAP_TYPE_RHASH"),
];

/// For a kernel without BTF: functions that these releases added under kernel/bpf. Every kernel
/// with eBPF builds them, and a table points to each, so none is inlined away.
#[rustfmt::skip]
const SYMBOL_LADDER: &[(u64, u64, &str)] = &[
    (4, 20, "bpf_map_push_elem"), (5, 1, "bpf_spin_lock"), (5, 6, "bpf_jiffies64"), (5, 8, "bpf_ringbuf_output"),
    (5, 10, "bpf_this_cpu_ptr"), (5, 13, "bpf_for_each_map_elem"), (5, 15, "bpf_timer_init"), (5, 17, "bpf_loop"),
    (5, 19, "bpf_kptr_xchg"), (6, 1, "bpf_user_ringbuf_drain"), (6, 2, "bpf_list_pop_front"),
    (6, 4, "bpf_iter_num_new"), (6, 10, "bpf_wq_init"), (6, 14, "bpf_local_irq_save"), (6, 17, "bpf_strcmp"),
];

impl Release {
    const OLDEST: Self = Self(0, 0);
    const NEWEST: Self = Self(u64::MAX, 0);

    fn previous(self) -> Self {
        let Self(major, minor) = self;
        minor
            .checked_sub(1)
            .map_or(Self(major - 1, u64::MAX), |minor| Self(major, minor))
    }
}

/// The releases that a kernel's eBPF may be that of.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Level {
    pub lowest: Release,
    pub highest: Release,
}

impl Level {
    /// `has` says whether one of the kernel's eBPF enums has a name.
    pub fn of(btf: &Btf, release: Option<Release>, has: impl Fn(&str) -> bool) -> Self {
        let is_present = |name: &str| match name.strip_prefix("struct ") {
            Some(name) => btf.find(Kind::Struct, name).next().is_some(),
            None => has(name),
        };
        let (level, has_backports) = Self::climb(LADDER, release, is_present);
        if has_backports {
            return level;
        }
        Self::only(release)
    }

    /// That of a kernel without backports.
    pub fn only(release: Option<Release>) -> Self {
        Self {
            lowest: release.unwrap_or(Release::OLDEST),
            highest: release.unwrap_or(Release::NEWEST),
        }
    }

    /// That of a kernel that may have any backport.
    pub fn at_least(release: Option<Release>) -> Self {
        Self {
            highest: Release::NEWEST,
            ..Self::only(release)
        }
    }

    /// `has` says whether the kernel's kallsyms has a function.
    pub fn of_symbols(release: Option<Release>, has: impl Fn(&str) -> bool) -> Self {
        Self::climb(SYMBOL_LADDER, release, has).0
    }

    /// What the names that are newer than `release` show, and whether the kernel has any of them.
    fn climb(
        ladder: &[(u64, u64, &str)],
        release: Option<Release>,
        is_present: impl Fn(&str) -> bool,
    ) -> (Self, bool) {
        let rungs = ladder
            .iter()
            .map(|&(major, minor, name)| (Release(major, minor), name));
        let above = rungs.filter(|&(rung, _)| Some(rung) > release);
        let above: Vec<_> = above.map(|(rung, name)| (rung, is_present(name))).collect();
        let climbed = above
            .iter()
            .take_while(|(_, is_present)| *is_present)
            .last();
        let top = above.iter().rposition(|(_, is_present)| *is_present);
        let next = above.get(top.map_or(0, |top| top + 1));
        let level = Self {
            lowest: (climbed.map(|&(rung, _)| rung).or(release)).unwrap_or(Release::OLDEST),
            highest: next.map_or(Release::NEWEST, |&(rung, _)| rung.previous()),
        };
        (level, top.is_some())
    }

    /// `None` if some of the releases that it may be have it, and others not.
    pub fn has(self, ability: Ability) -> Option<bool> {
        let may_have = ability
            .lacking
            .map_or(self.highest >= ability.since, |last| self.highest > last);
        match (self.lowest >= ability.since, may_have) {
            (false, true) => None,
            (has, _) => Some(has),
        }
    }
}
