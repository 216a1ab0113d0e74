//! Describes the process that makes a call: its user, parent, command line and cgroup.
//!
//! This is read in the kernel, because the process may be gone before user space could look at
//! `/proc`, and because a tracer in a container sees other pids and cgroup paths there.
//!
//! The functions are global, so that the verifier checks each once in a program, and not at each call.

use aya_ebpf::{
    helpers::{bpf_get_current_pid_tgid, bpf_get_current_task, bpf_get_current_uid_gid},
    macros::map,
    maps::LruHashMap,
};
use kcompat_ebpf::{Call, Caller, MAX_CMDLINE_BYTES, NO_OFFSET, tag};

use crate::{
    memory::{self, KERNFS_NODE_NAME, KERNFS_NODE_PARENT, member_or_zero, offsets},
    output::{self, Delivery, Source},
};

offsets!(
    TASK_START_TIME,
    TASK_EXEC_ID,
    TASK_PARENT,
    TASK_LEADER,
    TASK_TGID,
    TASK_COMM,
    TASK_MM,
    TASK_CGROUPS,
    MM_ARG_START,
    MM_ARG_END,
    CSS_SET_DEFAULT,
    CSS_SET_STATES,
    CSS_CGROUP,
    CSS_CONTROLLER,
    CONTROLLER_ID,
    CGROUP_LEVEL,
    CGROUP_NODE,
);

/// How long a description serves a thread's reads. A process can rewrite its command line, which
/// nothing cheap reveals.
pub const MAX_AGE_NS: u64 = 1_000_000_000;

const SHORT_CMDLINE_BYTES: usize = 256;
const MAX_CONTROLLERS: u64 = 16;
const MAX_CGROUP_DEPTH: u32 = 32;
/// Stands for the parent of a root. It is no address.
const AT_ROOT: u64 = 1;
/// `NAME_MAX`, and the terminator.
const NAME_LEN: usize = 256;

/// The last description of each thread.
#[map]
static DESCRIBED: LruHashMap<u64, Description> = LruHashMap::with_max_entries(4096, 0);

/// When a thread was described, and the values whose change outdates that.
#[repr(C)]
struct Description {
    time_ns: u64,
    start_time: u64,
    exec_id: u64,
    parent: u64,
    cgroup_id: u64,
    uid_and_gid: u64,
}

impl Description {
    #[inline(always)]
    fn is_of_same_caller(&self, other: &Self) -> bool {
        self.start_time == other.start_time
            && self.exec_id == other.exec_id
            && self.parent == other.parent
            && self.cgroup_id == other.cgroup_id
            && self.uid_and_gid == other.uid_and_gid
    }
}

/// Links `call`, which must be the current thread's, to a description that is younger than
/// `max_age_ns`. Sends one if there is none.
#[inline(always)]
pub fn describe(call: &mut Call, max_age_ns: u64) {
    // The plan sets all of the offsets, or none.
    if TASK_START_TIME.load() != NO_OFFSET {
        call.described_ns = describe_caller(call.thread, call.start_ns, call.cgroup_id, max_age_ns);
    }
}

/// Returns the time of the description, or zero if it could not be sent.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn describe_caller(
    thread: u64,
    time_ns: u64,
    cgroup_id: u64,
    max_age_ns: u64,
) -> u64 {
    find_or_send(thread, time_ns, cgroup_id, max_age_ns).unwrap_or(0)
}

#[inline(always)]
fn find_or_send(thread: u64, time_ns: u64, cgroup_id: u64, max_age_ns: u64) -> Option<u64> {
    // SAFETY: the helper takes no argument.
    let task = unsafe { bpf_get_current_task() };
    let now = Description {
        time_ns,
        start_time: member_or_zero(task, &TASK_START_TIME),
        exec_id: member_or_zero(task, &TASK_EXEC_ID),
        parent: member_or_zero(task, &TASK_PARENT),
        cgroup_id,
        uid_and_gid: bpf_get_current_uid_gid(),
    };
    // SAFETY: only the thread that an entry is keyed by changes it, and it is read at once.
    if let Some(last) = unsafe { DESCRIBED.get(thread) }
        && time_ns.wrapping_sub(last.time_ns) < max_age_ns
        && last.is_of_same_caller(&now)
    {
        return Some(last.time_ns);
    }

    let cmdline_len = send_cmdline(time_ns, task);
    let has_cgroup = send_cgroup(time_ns, deepest_cgroup(task));
    let delivery = output::deliver::<Caller>((thread, time_ns), tag::CALLER, |slot| {
        // SAFETY: the reservation is ours until it is sent, and any bytes are a `Caller`.
        let slot = unsafe { &mut *slot };
        slot.uid = now.uid_and_gid as u32;
        slot.ppid = member_or_zero(now.parent, &TASK_TGID);
        slot.cmdline_len = cmdline_len as u32;
        slot.has_cgroup = has_cgroup as u32;
        memory::kernel_string(process_name(task), &mut slot.comm);
        memory::kernel_string(process_name(now.parent), &mut slot.parent_comm);
        Some(size_of::<Caller>() as u32)
    });
    if delivery != Delivery::Sent {
        return None;
    }
    let _ = DESCRIBED.insert(thread, now, 0);
    Some(time_ns)
}

#[inline(always)]
fn process_name(task: u64) -> u64 {
    member_or_zero::<u64>(task, &TASK_LEADER) + u64::from(TASK_COMM.load())
}

/// Sends the start of the command line, and returns its whole length.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_cmdline(time_ns: u64, task: u64) -> u64 {
    let mm = member_or_zero(task, &TASK_MM);
    let Some(start) = memory::member::<u64>(mm, &MM_ARG_START) else {
        return 0;
    };
    let len = member_or_zero::<u64>(mm, &MM_ARG_END).saturating_sub(start);
    let (key, source) = ((bpf_get_current_pid_tgid(), time_ns), Source::User(start));
    if len <= SHORT_CMDLINE_BYTES as u64 {
        output::deliver(
            key,
            tag::CMDLINE,
            output::copy_of::<SHORT_CMDLINE_BYTES>(source, len),
        );
    } else {
        let len = len.min(MAX_CMDLINE_BYTES as u64);
        output::deliver(
            key,
            tag::CMDLINE,
            output::copy_of::<MAX_CMDLINE_BYTES>(source, len),
        );
    }
    len
}

/// Sends the names in the path of `cgroup`, from the last to the first. Returns 1 if all were sent.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_cgroup(time_ns: u64, cgroup: u64) -> u64 {
    let mut node = member_or_zero(cgroup, &CGROUP_NODE);
    for _ in 0..=MAX_CGROUP_DEPTH {
        node = send_cgroup_name(time_ns, node);
        if node <= AT_ROOT {
            break;
        }
    }
    u64::from(node == AT_ROOT)
}

/// Sends the name of a kernfs node, and returns its parent. Returns [`AT_ROOT`] for the root, which
/// has no name, and zero on a failure.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn send_cgroup_name(time_ns: u64, node: u64) -> u64 {
    let parent = match memory::member(node, &KERNFS_NODE_PARENT) {
        None => return 0,
        Some(0) => return AT_ROOT,
        Some(parent) => parent,
    };
    let name = member_or_zero(node, &KERNFS_NODE_NAME);
    let key = (bpf_get_current_pid_tgid(), time_ns);
    let delivery = output::deliver::<[u8; NAME_LEN]>(key, tag::CGROUP_NAME, |slot| {
        // SAFETY: the reservation is ours until it is sent.
        memory::kernel_string(name, unsafe { &mut *slot });
        Some(NAME_LEN as u32)
    });
    if delivery == Delivery::Sent {
        parent
    } else {
        0
    }
}

/// Returns the task's cgroup v2, unless a controller has it in a deeper cgroup. That is so only with
/// cgroup v1, where Slurm and container runtimes leave the v2 hierarchy alone.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn deepest_cgroup(task: u64) -> u64 {
    let set = member_or_zero(task, &TASK_CGROUPS);
    let mut deepest = member_or_zero(set, &CSS_SET_DEFAULT);
    for index in 0..MAX_CONTROLLERS {
        deepest = deeper_cgroup(deepest, set, index);
    }
    deepest
}

/// Returns the cgroup of the controller `index` in a `css_set` if it is deeper than `cgroup`, and
/// otherwise that.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn deeper_cgroup(cgroup: u64, set: u64, index: u64) -> u64 {
    let level = |cgroup| member_or_zero::<u32>(cgroup, &CGROUP_LEVEL);
    let state = memory::kernel_or_zero(set + u64::from(CSS_SET_STATES.load()) + index * 8);
    let other = member_or_zero(state, &CSS_CGROUP);
    // The id differs past the last controller, whose number depends on the kernel's config.
    let id: u32 = member_or_zero(member_or_zero(state, &CSS_CONTROLLER), &CONTROLLER_ID);
    if u64::from(id) == index && level(other) > level(cgroup) {
        other
    } else {
        cgroup
    }
}
