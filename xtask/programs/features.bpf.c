/* Helpers, kfuncs and instructions. */
#include "common.h"

enum bpf_func_id { BPF_FUNC_get_current_task_btf };

extern struct task_struct *bpf_task_from_pid(int pid) __ksym __weak;
extern void bpf_task_release(struct task_struct *task) __ksym __weak;
extern void no_such_kfunc(void) __ksym __weak;

#define BTF_TRACEPOINT(name) SEC("tp_btf/sys_enter") int name(void *ctx)

__u64 counter;

PLAIN(new_helper) { out = (long)bpf_get_current_task_btf() != 0; return 0; }
PLAIN(guarded_helper)
{
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf))
		out = bpf_get_current_task_btf()->pid;
	return 0;
}
PLAIN(helper_of_6_1) { out = bpf_ktime_get_tai_ns(); return 0; }
PLAIN(helper_for_packets) { out = bpf_get_route_realm(ctx); return 0; }
PLAIN(helper_that_sleeps) { long word; out = bpf_copy_from_user(&word, 8, 0); return 0; }
SEC("xdp") int pid_in_xdp(void *ctx) { out = bpf_get_current_pid_tgid(); return 2; }
SEC("socket") int cgroup_in_a_filter(void *ctx) { out = bpf_get_current_cgroup_id(); return 0; }
SEC("cgroup/connect4") int name_in_a_cgroup(void *ctx) { char name[16]; out = bpf_get_current_comm(name, 16); return 1; }
SEC("kprobe/vfs_read") int function_address(void *ctx) { out = bpf_get_func_ip(ctx); return 0; }
SEC("kprobe/vfs_read") int coarse_time(void *ctx) { out = bpf_ktime_get_coarse_ns(); return 0; }

struct path { void *mnt; };
struct file { struct path f_path; } KERNEL;
char text[64];
#define PATH(section, name) SEC(section) int name(struct file **ctx) { bpf_d_path(&ctx[0]->f_path, text, 64); return 0; }

PATH("fentry/filp_close", path_where_allowed)
PATH("fentry/vfs_read", path_elsewhere)
PATH("lsm/file_open", path_in_a_security_hook)
PATH("lsm/file_permission", path_in_a_hook_that_cannot_sleep)

BTF_TRACEPOINT(kfunc)
{
	struct task_struct *task = bpf_task_from_pid(1);
	if (task)
		bpf_task_release(task);
	return 0;
}
BTF_TRACEPOINT(guarded_kfunc) { if (bpf_ksym_exists(no_such_kfunc)) no_such_kfunc(); return 0; }
BTF_TRACEPOINT(absent_kfunc) { no_such_kfunc(); return 0; }
BTF_TRACEPOINT(direct_load) { out = ((struct task_struct___new *)bpf_get_current_task_btf())->__state; return 0; }

PLAIN(atomic_add) { asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(&counter), "r"(1L)); return 0; }
PLAIN(atomic_fetch) { out = __sync_fetch_and_add(&counter, 1); return 0; }
PLAIN(atomic_in_dead_code) { if (HAS_NEVER) out = __sync_lock_test_and_set(&counter, 1); return 0; }

/* Written as numbers, so that the rest can be built for the third instruction set. */
#define RAW(name, bytes) PLAIN(name) { asm volatile("r0 = 1; .byte " bytes ::: "r0"); return 0; }
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
RAW(byte_swap, "0xd7, 0, 0, 0, 16, 0, 0, 0")
RAW(signed_move, "0xbf, 0, 8, 0, 0, 0, 0, 0")
RAW(signed_division, "0x37, 0, 1, 0, 3, 0, 0, 0")
RAW(long_jump, "0x06, 0, 0, 0, 0, 0, 0, 0")
RAW(may_goto, "0xe5, 0, 1, 0, 0, 0, 0, 0, 0xb7, 0, 0, 0, 0, 0, 0, 0")
#endif
