/* Maps, global functions and results that only some programs, or some kernels, may have. */
#include "common.h"

#define MAP(name, kind, flags, value_type) \
	struct { __uint(type, kind); __uint(map_flags, flags); __uint(max_entries, 1); \
		 __type(key, int); __type(value, value_type); } name SEC(".maps")
#define USES(section, name, map) SEC(section) int name(void *ctx) { int key = 0; out = !bpf_map_lookup_elem(&map, &key); return 0; }

struct bpf_spin_lock { __u32 val; };
struct locked { struct bpf_spin_lock lock; long count; };

MAP(plain, 2, 0, long);
MAP(per_cpu, 6, 0, long);
MAP(locks, 2, 0, struct locked);
struct { __uint(type, 3); __uint(max_entries, 1); __uint(key_size, 4); __uint(value_size, 4); } programs SEC(".maps");
struct { __uint(type, 4); __uint(max_entries, 1); __uint(key_size, 4); __uint(value_size, 4); } events SEC(".maps");

#define SLEEPABLE "lsm.s/bprm_committed_creds"

USES(SLEEPABLE, array_while_sleepable, plain)
USES(SLEEPABLE, per_cpu_while_sleepable, per_cpu)
USES("lsm.s/file_open", lock_while_sleepable, locks)
USES("kprobe/vfs_read", lock_in_a_kprobe, locks)
USES("socket", lock_in_a_filter, locks)
USES("tc", lock_in_a_classifier, locks)
SEC("uprobe.s") int events_while_sleepable(void *ctx) { long word = 0; return bpf_perf_event_output(ctx, &events, 0, &word, 8); }
SEC("uprobe.s") int tail_call_while_sleepable(void *ctx) { bpf_tail_call(ctx, &programs, 0); return 0; }

struct event { long value; };

__noinline int fill(struct event *event) { if (event) event->value = out; return 0; }
__noinline void bump(int by) { out += by; }

PLAIN(global_with_a_pointer) { struct event event = {}; fill(&event); out = event.value; return 0; }
PLAIN(global_without_a_result) { bump(2); return 0; }

SEC("fentry/vfs_read") int returns_one(void *ctx) { return 1; }
SEC("fexit/tcp_close") int result_of_void(__u64 *ctx) { out = ctx[2]; return 0; }
SEC("kretprobe/vfs_read+4") int return_at_an_offset(void *ctx) { return 0; }
SEC("tp/sched:sched_switch") int tracepoint_with_a_colon(void *ctx) { return 0; }

SEC("tp_btf/sys_enter") int address_of_a_tracepoint(void *ctx) { out = bpf_get_func_ip(ctx); return 0; }
SEC("tp_btf/sys_enter") int cookie_of_a_tracepoint(void *ctx) { out = bpf_get_attach_cookie(ctx); return 0; }
SEC("tp_btf/sys_enter") int arguments_of_a_tracepoint(void *ctx) { out = bpf_get_func_arg_cnt(ctx); return 0; }
SEC("kprobe/vfs_read") int overrides(void *ctx) { return bpf_override_return(ctx, 0); }

struct cgroup { int level; };
extern void cgroup_rstat_flush(struct cgroup *cgroup) __ksym __weak;
PLAIN(asks_for_a_kfunc) { out = bpf_ksym_exists(cgroup_rstat_flush); return 0; }
