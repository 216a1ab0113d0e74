//! The ways in which users may spell a type, member, function or tracepoint.

use serde_json::json;

use crate::common::{Sandbox, btf::Btf};

/// Returns a sandbox with the kernel folders `old` and `new`, in which `pid` and two enumerators
/// differ.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for (folder, step) in [("old", 0), ("new", 1)] {
        let mut btf = Btf::new();
        let mm = btf.structure("mm", 8, &[("pgd", Btf::LONG, 0)]);
        let mm = btf.pointer(mm);
        let pid = ("pid", Btf::INT, 64 + 32 * step as u32);
        btf.structure("task", 16, &[("mm", mm, 0), pid]);
        btf.function("vfs_read", Btf::INT, &[("from", mm)]);
        btf.function("bpf_lsm_file_open", Btf::INT, &[]);
        let mut types = vec![("MAP_TYPE_HASH", 1), ("MAP_TYPE_RING", 27 + step)];
        types.extend((step == 1).then_some(("MAP_TYPE_ARENA", 33)));
        btf.enumeration("map_type", &types);
        btf.enumeration("", &[("NAME_MAX", 16 << step), ("no_flags", 0)]);
        let callback = btf.prototype(0, &[("", Btf::LONG), ("", mm)]);
        let callback = btf.pointer(callback);
        for event in ["sched_switch", "9p_request"] {
            btf.typedef(&format!("btf_trace_{event}"), callback);
            btf.structure(&format!("trace_event_raw_{event}"), 16, &[pid]);
        }
        sandbox.write(format!("{folder}/vmlinux"), btf.bytes());
        sandbox.write(
            format!("{folder}/available_events"),
            "sched:sched_switch\n9p-net:9p_request\n",
        );
    }
    sandbox
}

#[test]
fn every_spelling_gives_the_same_result_as_the_plain_name() {
    let sandbox = sandbox();
    let results = |name: &str| {
        let lines = ["show -k old -k new", "diff old new", "lock -k old -o -"];
        lines.map(|line| {
            let run = sandbox.run(line.split(' ').chain([name]));
            (run.status, run.stdout, run.stderr)
        })
    };
    for spellings in [
        "task.pid|task->pid|task::pid| task -> pid |struct task->pid;|offsetof(struct task, pid)",
        "task|struct task *|struct  task;|const struct task * const|struct\ttask {|task **",
        "vfs_read|vfs_read()|int vfs_read(struct mm *from);|kprobe/vfs_read|kprobe:vfs_read\
         |kretprobe/vfs_read|kprobe/vfs_read+0x10|fentry.s/vfs_read|fexit:vmlinux:vfs_read\
         |SEC(\"?fentry/vfs_read\")",
        "bpf_lsm_file_open|lsm/file_open",
        "sched:sched_switch|sched/sched_switch|tracepoint/sched/sched_switch|tp/sched/sched_switch\
         |tracepoint:sched:sched_switch|tp_btf/sched_switch|tracepoint sched:sched_switch|sched:*\
         |/sys/kernel/tracing/events/sched/sched_switch/format",
        "9p_request|9p-net:9p_request",
        "NAME_MAX|constant NAME_MAX|NAME_MAX,|NAME_M*",
    ] {
        let mut spellings = spellings.split('|');
        let plain = results(spellings.next().unwrap());
        assert_eq!((plain[0].0, plain[2].0), (0, 0), "{plain:?}");
        for spelling in spellings {
            assert_eq!(results(spelling), plain, "{spelling}");
        }
    }
}

#[test]
fn an_unusable_name_is_an_error_with_its_cause() {
    let sandbox = sandbox();
    for (name, status, cause) in [
        ("task->mm->pgd", 1, "pointers are not followed"),
        ("map_type::MAP_TYPE_RING", 1, "did you mean MAP_TYPE_RING"),
        ("MAP_TYPE_RIGN", 1, "did you mean MAP_TYPE_RING"),
        ("irq/sched_switch", 1, "is in no kernel"),
        ("ksyscall/openat", 2, "'__*_sys_openat'"),
        ("uprobe/libc:malloc", 2, "user space"),
        ("struct kprobe/vfs_read", 2, "different kinds"),
        ("task->", 2, "empty name"),
        (" ;", 2, "no name"),
        ("new/vmlinux", 2, "-k new/vmlinux"),
        ("new", 1, "-k new"),
        ("fleet/node", 1, "-k fleet/node"),
        ("fleet/*.btf", 2, "-k fleet/*.btf"),
        ("/boot/none", 2, "-k /boot/none"),
        ("mine=new", 2, "-k mine=new"),
    ] {
        let run = sandbox.run(["show", "task", name, "-k", "old"]);
        run.assert_status(status).assert_stderr_has(cause);
    }
}

#[test]
fn the_library_takes_the_same_spellings() {
    let sandbox = sandbox();
    let kernel = kcompat::Layouts::open(sandbox.path("new")).unwrap();
    for path in ["task.pid", "task->pid", " struct task::pid; "] {
        assert_eq!(kernel.offset_of(path).unwrap(), 12, "{path}");
    }
    let error = kernel.offset_of("task->mm->pgd").unwrap_err().to_string();
    assert!(error.contains("pointers are not followed"), "{error}");
}

#[test]
fn an_enumerator_has_its_enum_and_its_value_on_each_kernel() {
    let sandbox = sandbox();
    let line = "show MAP_TYPE_RING NAME_MAX no_flags MAP_TYPE_ARENA -k old -k new";
    let page = (sandbox
        .kcompat(&format!("{line} --format json"))
        .assert_status(0))
    .json();
    let values = |item: usize| {
        [0, 1].map(|kernel| {
            let found = &page["items"][item]["kernels"][kernel]["definitions"][0];
            found["values"][0]["value"].clone()
        })
    };
    assert_eq!(
        json!([0, 1, 2, 3].map(values)),
        json!([[27, 28], [16, 32], [0, 0], [null, 33]])
    );
    assert_eq!(page["items"][0]["kind"], "constant");
    assert_eq!(page["items"][3]["kernels"][0]["status"], "absent");
    (sandbox.kcompat(line).assert_stdout_has("enum map_type {"))
        .assert_stdout_has("MAP_TYPE_RING = 28");
}

#[test]
fn an_enumerator_is_compared_and_pinned_apart_from_its_enum() {
    let sandbox = sandbox();
    sandbox
        .kcompat("diff old new MAP_TYPE_HASH")
        .assert_status(0);
    let diff = sandbox
        .kcompat("diff old new MAP_TYPE_RING")
        .assert_status(1);
    assert_eq!(diff.stdout.matches("27 -> 28").count(), 1, "{diff:?}");
    let names = "MAP_TYPE_HASH MAP_TYPE_RING MAP_TYPE_ARENA NAME_MAX";
    for depth in ["", "--depth 0"] {
        (sandbox.kcompat(&format!("lock {names} -k new {depth}"))).assert_status(0);
        (sandbox.kcompat("check --lock kcompat.lock -k new -k old --format json")).assert_verdicts(
            "MAP_TYPE_HASH: ok | ok
             MAP_TYPE_RING: ok | fail lock-changed
             MAP_TYPE_ARENA: ok | fail lock-missing
             NAME_MAX: ok | fail lock-changed",
        );
    }
}

#[test]
fn an_unmatched_glob_is_reported_even_if_other_names_match() {
    let sandbox = sandbox();
    for glob in ["none_*", "task.none_*", "NONE_*", "none:*"] {
        for (line, status) in [("show -k old", 1), ("diff old old", 2), ("lock -k old", 2)] {
            let run = sandbox.kcompat(&format!("{line} task {glob}"));
            run.assert_status(status)
                .assert_stderr_has("* is in no kernel");
        }
    }
    assert!(!sandbox.path("kcompat.lock").exists());
}
