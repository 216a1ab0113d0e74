/* A probe of the usual kind, and the one that the docs check: who reads files, and in what state. */
#include "common.h"

const volatile int only_pid = 0;

static int count(void)
{
	if (only_pid && BPF_CORE_READ(CURRENT(task_struct), pid) != only_pid)
		return 0;
	out += HAS_NEW_STATE ? NEW_STATE : OLD_STATE;
	return 0;
}

SEC("fentry/vfs_read") int on_read(void *ctx) { return count(); }
SEC("kprobe/vfs_read") int on_read_kprobe(void *ctx) { return count(); }

SEC("tp_btf/sched_switch") int on_switch(__u64 *ctx)
{
	if (!ctx[0])
		out = BPF_CORE_READ((struct task_struct___old *)ctx[1], state);
	return 0;
}
