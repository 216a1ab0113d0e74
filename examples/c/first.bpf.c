/* Counts context switches by the state of the task that leaves. It works only from Linux 5.14 on. */
#include "common.h"

struct task_struct {
	unsigned int __state;
} __attribute__((preserve_access_index));

SEC("raw_tp/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1];

	count(BPF_CORE_READ(prev, __state));
	return 0;
}
