/* first.bpf.c, for older kernels too. */
#include "common.h"

struct task_struct {
	unsigned int __state;
} __attribute__((preserve_access_index));

/* Until Linux 5.13. The loader ignores what follows the three underscores. */
struct task_struct___old {
	long state;
} __attribute__((preserve_access_index));

SEC("raw_tp/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1];

	if (bpf_core_field_exists(prev->__state))
		count(BPF_CORE_READ(prev, __state));
	else
		count(BPF_CORE_READ((struct task_struct___old *)prev, state));
	return 0;
}
