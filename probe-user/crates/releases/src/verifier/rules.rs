//! The verifier's rules that came with some release. Each is in kernel/bpf/verifier.c, in the
//! function that its comment names.

use crate::{
    feature::{self, Feature},
    release::Release,
    uapi::{
        Helper::{self, *},
        ProgramType,
    },
};

// Bounds of scalars: `adjust_scalar_min_max_vals`, `reg_bounds_sync` and `sync_linked_regs`.
features! {
    SUBREGISTER_BOUNDS (5, 7) "bounds of the lower half of a register";
    LINKED_COPIES (5, 10) "bounds that carry over to a register's copies";
    LINKED_NARROW_COPIES (6, 5) "bounds that carry over to 32-bit copies";
    MIXED_BOUNDS (6, 8) "bounds of a register from those of its lower half";
    LINKED_SPILLS (6, 9) "bounds that carry over to a spilled copy";
    LINKED_SUMS (6, 11) "bounds that carry over to a copy plus a constant";
    UNLINKED_SIGNED_FILLS (7, 3) after (6, 18) "keeping bounds from carrying over to a sign-extended fill";
    SIGNED_PRODUCTS (6, 14) "bounds of large and negative products";
    WRAPPING_BOUNDS (6, 17) "bounds of negations, and of sums that wrap around";
    LINKED_DIFFERENCES (7, 2) after (6, 18) "bounds that carry over to a copy minus a constant";
    QUOTIENTS (7, 2) after (6, 18) "bounds of quotients, remainders and byte swaps";
    SIGN_MASKS (7, 2) after (6, 18) "following both values of a sign mask";
    SPLIT_SIGNS (6, 17) "bounds from ranges that wrap around in both signs";
    SPLIT_NARROW_SIGNS (7, 2) after (6, 18) "the same for the lower half of a register";
    SOLE_VALUES (7, 3) after (6, 18) "knowing the only value that fits both a range and the known bits";
    CIRCULAR_BOUNDS (7, 3) after (6, 18) "bounds that move on to the next values whose lower half fits";
    TASK_STACK_LENGTHS (5, 13) "bounds of what bpf_get_task_stack returns";
    CPU_NUMBER_BOUNDS (6, 5) "bounds of the CPU's number";
}

// Branches: `is_branch_taken`, `reg_not_null` and `check_cond_jmp_op`.
features! {
    NON_NULL_POINTERS (5, 8) "knowing that a tested pointer is not null";
    CHECKED_IDS (6, 2) "comparing the ids of identical registers when states are pruned";
    LOOPS_ENTERED_MIDWAY (6, 7) "loops that are entered in the middle";
    EQUAL_POINTERS (6, 2) "taking a pointer that equals another for not null";
    NON_NULL_MEMORY (6, 3) "knowing that a pointer to memory is not null";
    CONSTANT_ON_THE_LEFT (6, 4) "deciding a comparison that has its constant first";
    NON_NULL_TRUSTED (6, 5) "knowing that a trusted pointer is not null";
    RANGE_COMPARISONS (6, 8) "comparing two ranges";
    NON_NULL_MAPS (6, 12) after (6, 1) "knowing that a pointer to a map or a buffer is not null";
    NULL_IN_A_REGISTER (7, 2) after (6, 18) "null checks against a register";
    SIMULATED_BRANCHES (7, 2) after (6, 18) "ruling out a branch whose bounds contradict each other";
    SELF_COMPARISONS (7, 2) after (6, 18) "deciding a comparison of a register with itself";
}

// The stack: `check_stack_write_fixed_off`, `check_stack_read_fixed_off`,
// `check_stack_range_initialized` and `check_max_stack_depth_subprog`.
features! {
    VARIABLE_STACK_ARGUMENTS (5, 2) "variable offsets into the stack in a helper's argument";
    VARIABLE_STACK_ACCESS (5, 12) "variable offsets into the stack";
    UNWRITTEN_STACK (6, 3) "reading stack that was never written";
    STACK_GROWS_ON_READS (6, 8) "reading below the lowest write to the stack";
    ALL_SPILLS (6, 9) "spills of any scalar, and narrower fills";
    SMALL_FRAMES (6, 9) "frames in multiples of 16 bytes";
    PRIVATE_STACKS (6, 13) "a private stack for each function";
    KEPT_FRAMES (7, 3) after (6, 18) "keeping the frame of a stack pointer that is added to a number";
    DEEP_CALLS (7, 2) after (6, 18) "16 nested calls, counted anew in each global function";
}

// Pointers to kernel structs: `check_ptr_to_btf_access`, and `btf_ctx_access` and
// `btf_struct_walk` in kernel/bpf/btf.c.
features! {
    MAP_STRUCT_ACCESS (5, 9) "reading a map's own struct";
    GPL_STRUCTS (6, 2) "keeping kernel structs from programs under other licences";
    KPTRS (5, 19) "kptrs";
    KPTR_TAGS (6, 4) "the tags kptr and kptr_untrusted, in place of kptr_ref and kptr";
    FIXED_FLOW_KEYS (6, 8) "refusing variable offsets into flow keys";
    TRUSTED_POINTERS (6, 2) "trusted pointers";
    UNTRUSTED_WALKS (6, 3) "distrusting what a trusted pointer's members point to";
    UNTRUSTED_UNIONS (6, 6) "distrusting pointers in unions";
    NULLABLE_ARGUMENTS (6, 12) "arguments that are marked __nullable";
    NULL_TRACEPOINT_ARGUMENTS (6, 13) "tracepoint arguments that may be null";
    UNTRUSTED_MEMORY (6, 17) "reading through any untrusted pointer";
    UNTRUSTED_ARGUMENTS (7, 3) after (7, 2) "reading through an argument that points to a pointer";
    TRUSTED_KFUNC_RESULTS (7, 2) after (6, 18) "trusting every struct that a kfunc returns";
}

// Calls: `check_helper_call`, `check_func_call`, `check_kfunc_call`, and `btf_prepare_func_args` in
// kernel/bpf/btf.c.
features! {
    GLOBAL_FUNCTIONS (5, 6) "verifying global functions apart from their callers";
    READ_ONLY_PARAMETERS (5, 17) "refusing read-only memory unless a helper is marked as only reading";
    UNMOVED_RESERVATIONS (5, 17) "refusing to submit a moved pointer to a ring buffer";
    EMPTY_DATA_SECTIONS (5, 13) "BTF with a data section that has no variables";
    DECLARATION_TAGS (5, 16) "tags on declarations";
    LOCKS_AT_THROWS (7, 2) after (6, 18) "refusing an exception in a subprogram while a lock is held";
    MAPS_BY_PATH (6, 10) "one call of bpf_for_each_map_elem for several maps";
    ABNORMAL_RETURNS (7, 2) after (6, 18) "following the return that a classic load can cause";
    STRICT_DYNPTRS (6, 3) "invalidating a dynptr that is overwritten, and its slices";
    REPEATED_CALLBACKS (6, 7) "verifying a callback as if it ran any number of times";
    ARGUMENT_TAGS (6, 8) "tags on the arguments of global functions";
    CALLS_UNDER_LOCK (6, 9) "calls of static functions while a lock is held";
    CALLEES_CHANGE_PACKETS (6, 13) "invalidating packet pointers across tail calls and global functions";
    CONSTANT_KEYS (6, 14) "knowing that a constant key is in an array";
    NUMBER_ITERATORS_UNDER_LOCK (6, 14) "loops over numbers while a lock is held";
    GLOBAL_CALLS_IN_CRITICAL_SECTIONS (6, 15) "calls of global functions with preemption off";
    NESTED_RCU (6, 19) "nested RCU read-side sections";
    ANY_MEMORY_AS_KEYS (6, 2) "any memory as a map's key or value";
    NESTED_FIELDS (6, 11) "kptrs and locks in arrays and nested structs";
    OVERWRITTEN_CLONES (7, 2) after (6, 18) "overwriting a dynptr whose clone keeps its reference";
    CHECKED_SET_RETVAL (7, 3) after (6, 18) "limits on what bpf_set_retval takes and bpf_get_retval returns";
    TYPED_INNER_MAPS (7, 3) after (6, 18) "refusing an unchecked inner map as a helper's memory";
    FEWER_SOCKMAP_WRITERS (7, 3) after (7, 2) "keeping packet programs from changing a socket map";
    LOCKS_IN_GLOBAL_DATA (6, 2) "spin locks and timers in global data";
}

// Contexts and results: `check_return_code`, and each program type's `is_valid_access`.
features! {
    BIND_FLAGS (5, 12) "results of 2 and 3 from cgroup/bind programs";
    LARGE_RECORDS (5, 16) "tracepoint records of 8 KiB";
    RESULT_RANGES (6, 8) "checking a result by its range and not its bits";
    LSM_RESULTS (6, 11) "limits on what an LSM program returns";
    UPROBE_WRITES (6, 18) "writes to a uprobe's registers";
    VARIABLE_SYSCALL_CONTEXT (7, 2) after (6, 18) "moved pointers to a syscall program's context";
}

/// Features that a stable series gained, each with an update that is known to have it. Earlier
/// updates, and the series up to the feature's own release, may have it too.
const BACKPORTS: &[(Feature, Release, u64)] = &[
    (VARIABLE_STACK_ACCESS, Release(5, 10), 33),
    (feature::NARROW_SPILLS, Release(5, 10), 223),
    (feature::STORED_IMMEDIATES, Release(5, 10), 223),
    (feature::STORED_IMMEDIATES, Release(6, 1), 176),
    (UNWRITTEN_STACK, Release(5, 10), 223),
    (UNWRITTEN_STACK, Release(6, 1), 176),
    (FIXED_FLOW_KEYS, Release(6, 1), 176),
    (SPLIT_SIGNS, Release(6, 12), 117),
    (SPLIT_NARROW_SIGNS, Release(6, 12), 117),
    (ABNORMAL_RETURNS, Release(6, 12), 117),
    (LOCKS_AT_THROWS, Release(6, 12), 117),
    (PRIVATE_STACKS, Release(6, 12), 117),
    (SIGN_MASKS, Release(6, 12), 117),
    (KEPT_FRAMES, Release(6, 12), 117),
    (NULL_TRACEPOINT_ARGUMENTS, Release(6, 12), 117),
    (CALLEES_CHANGE_PACKETS, Release(6, 12), 117),
];

/// Returns each stable series that gained `feature`, with an update that is known to have it.
pub fn backports(feature: Feature) -> impl Iterator<Item = (Release, u64)> {
    let entries = BACKPORTS.iter();
    entries
        .filter_map(move |&(known, series, update)| (known == feature).then_some((series, update)))
}

/// `MAX_BPF_STACK`.
pub const STACK_SIZE: i64 = 512;
/// `BPF_MAX_VAR_OFF`: no offset or size reaches this.
pub const MAX_OFFSET: i64 = 1 << 29;
pub const MAX_ERRNO: i64 = 4095;

/// `rcu_protected_types`: a kptr to one of these can be used under RCU without a reference.
pub const RCU_PROTECTED_TYPES: &[&str] =
    &["bpf_cpumask", "bpf_crypto_ctx", "cgroup", "task_struct"];

/// The iterators whose `ctx_arg_info` marks their element `PTR_TRUSTED`.
pub const TRUSTED_ITERATORS: &[&str] = &["bpf_map", "cgroup", "kmem_cache", "task", "tcp", "udp"];

/// `bpf_tcp_ca_btf_struct_access` in net/ipv4/bpf_tcp_ca.c: the members of a `tcp_sock` that a
/// congestion control may write.
pub const CONGESTION_CONTROL_WRITES: &[&str] = &[
    "ecn_flags",
    "icsk_ca_priv",
    "pending",
    "sk_pacing_rate",
    "sk_pacing_status",
    "snd_cwnd",
    "snd_cwnd_cnt",
    "snd_ssthresh",
];

impl Helper {
    /// `bpf_helper_changes_pkt_data` in net/core/filter.c, but for the tail call.
    #[rustfmt::skip]
    pub fn changes_packets(self) -> bool {
        matches!(
            self,
            CloneRedirect | L3CsumReplace | L4CsumReplace | LwtPushEncap | LwtSeg6Action
                | LwtSeg6AdjustSrh | LwtSeg6StoreBytes | MsgPopData | MsgPullData | MsgPushData
                | SkbAdjustRoom | SkbChangeHead | SkbChangeProto | SkbChangeTail | SkbPullData
                | SkbStoreBytes | SkbVlanPop | SkbVlanPush | StoreHdrOpt | XdpAdjustHead
                | XdpAdjustMeta | XdpAdjustTail
        )
    }

    /// `is_ptr_cast_function`: the result shares its argument's reference.
    #[rustfmt::skip]
    pub fn casts_socket(self) -> bool {
        matches!(
            self,
            TcpSock | SkFullsock | SkcToTcpSock | SkcToTcp6Sock | SkcToUdp6Sock | SkcToMptcpSock
                | SkcToTcpTimewaitSock | SkcToTcpRequestSock
        )
    }

    /// `do_refine_retval_range`: the result is an errno, or at most the size that was passed.
    #[rustfmt::skip]
    pub fn returns_length(self) -> bool {
        matches!(
            self,
            GetStack | GetTaskStack | ProbeReadStr | ProbeReadKernelStr | ProbeReadUserStr
        )
    }
}

impl ProgramType {
    /// `may_access_direct_pkt_data`, for a program that has a pointer to the packet.
    pub fn may_write_packets(self) -> bool {
        use ProgramType::*;
        matches!(
            self,
            SchedCls | SchedAct | Xdp | LwtXmit | SkSkb | SkMsg | CgroupSockopt
        )
    }

    /// The types that have a `gen_ld_abs`, and so the classic loads from a packet.
    pub fn has_classic_loads(self) -> bool {
        matches!(self, Self::SocketFilter | Self::SchedCls | Self::SchedAct)
    }
}
