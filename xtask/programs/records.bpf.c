/* Reads of tracepoints' records. The tests also aim these programs at other events. */
#include "common.h"

#define READS(name, event, type, offset) \
	SEC("tp/" event) int name(char *ctx) { out = *(volatile type *)(ctx + offset); return 0; }
#define COPIES(name, event, offset) \
	SEC("tp/" event) int name(char *ctx) { int word; bpf_probe_read_kernel(&word, 4, ctx + offset); out = word; return 0; }

SEC("tp/sched/sched_wakeup") int no_record_read(void *ctx) { out = 1; return 0; }

READS(record_field, "sched/sched_switch", int, 24)
READS(past_the_record, "sched/sched_switch", int, 400)
READS(unaligned_in_record, "sched/sched_switch", int, 10)
COPIES(copies_a_field, "sched/sched_switch", 24)
COPIES(copies_past_the_record, "sched/sched_switch", 400)

READS(last_syscall_argument, "syscalls/sys_enter_kill", long, 24)
READS(syscall_result, "syscalls/sys_exit_kill", long, 16)
READS(past_syscall_result, "syscalls/sys_exit_kill", long, 24)
