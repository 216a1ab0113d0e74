/* Each of the 13 kinds of CO-RE relocation, on what kernels have and on what they lack. */
#include "common.h"

struct list_head { struct list_head *next, *prev; };
struct list_head___reversed { int prev, next; };
struct no_such_type { int member; } KERNEL;
typedef int pid_t;
typedef struct { int counter; } atomic_t;
enum pid_type { PIDTYPE_SID = 40, PIDTYPE_NO_SUCH_VALUE };
enum perf_callchain_context { PERF_CONTEXT_USER = 0x1000000000ULL };

struct sk_buff {
	unsigned len;
	__u8 pkt_type : 3;
	char cb[48];
	struct net_device *dev;
	union { __u32 csum; struct { __u16 csum_start, csum_offset; }; };
} KERNEL;
struct perf_event_attr { __u64 read_format, precise_ip : 2; } KERNEL;
struct perf_event { struct perf_event_attr attr; } KERNEL;
struct task_struct___arrays { struct { struct list_head *next; } pid_links[9]; char comm[64]; } KERNEL;
struct task_struct___typed { struct { int inner; } pid; } KERNEL;
/* In the module ib_uverbs. */
struct ib_uverbs_file { void *device; } KERNEL;
/* vmlinux has two of these, for 64-bit and 32-bit programs. */
struct elf_thread_core_info { void *task; } KERNEL;

#define ASK(type, member, what) \
	out = __builtin_preserve_field_info(((struct type *)0)->member, BPF_FIELD_##what)
#define ASK_ALL(type, member) \
	ASK(type, member, BYTE_OFFSET); ASK(type, member, BYTE_SIZE); ASK(type, member, EXISTS); \
	ASK(type, member, SIGNED); ASK(type, member, LSHIFT_U64); ASK(type, member, RSHIFT_U64)
#define ASK_TYPE(type) \
	out = bpf_core_type_exists(type); out = bpf_core_type_matches(type); \
	out = bpf_core_type_size(type); out = bpf_core_type_id_local(type)

PLAIN(members) { ASK_ALL(task_struct, pid); ASK_ALL(sk_buff, len); ASK_ALL(perf_event, attr.read_format); return 0; }
PLAIN(anonymous) { ASK_ALL(sk_buff, csum_offset); ASK(sk_buff, dev, BYTE_OFFSET); return 0; }
PLAIN(bitfields) { ASK_ALL(sk_buff, pkt_type); ASK_ALL(task_struct, in_execve); ASK_ALL(perf_event, attr.precise_ip); return 0; }
PLAIN(arrays) { ASK(sk_buff, cb[7], BYTE_OFFSET); ASK(sk_buff, cb[7], BYTE_SIZE); ASK(task_struct___arrays, pid_links[2].next, BYTE_OFFSET); return 0; }
PLAIN(flavours) { ASK(task_struct___old, state, EXISTS); ASK(task_struct___new, __state, EXISTS); return 0; }
PLAIN(absent)
{
	ASK(no_such_type, member, EXISTS);
	ASK(task_struct___arrays, comm[40], EXISTS);
	ASK(task_struct___typed, pid.inner, EXISTS);
	return 0;
}
PLAIN(types) { ASK_TYPE(struct list_head); ASK_TYPE(struct list_head___reversed); ASK_TYPE(pid_t); ASK_TYPE(atomic_t); ASK_TYPE(enum pid_type); return 0; }
PLAIN(absent_type) { ASK_TYPE(struct no_such_type); return 0; }
PLAIN(type_ids) { out = bpf_core_type_id_kernel(struct sk_buff); out = bpf_core_type_id_kernel(struct no_such_type); return 0; }
PLAIN(values)
{
	out = bpf_core_enum_value(enum pid_type, PIDTYPE_SID);
	out = bpf_core_enum_value_exists(enum pid_type, PIDTYPE_SID);
	out = bpf_core_enum_value_exists(enum pid_type, PIDTYPE_NO_SUCH_VALUE);
	return 0;
}
PLAIN(wide_value) { out = bpf_core_enum_value(enum perf_callchain_context, PERF_CONTEXT_USER); return 0; }
PLAIN(absent_value) { out = bpf_core_enum_value(enum pid_type, PIDTYPE_NO_SUCH_VALUE); return 0; }
PLAIN(in_a_module) { ASK(ib_uverbs_file, device, BYTE_OFFSET); return 0; }
PLAIN(several_candidates) { ASK(elf_thread_core_info, task, BYTE_OFFSET); return 0; }
#ifdef VARIANT_disagreeing
PLAIN(candidates_disagree) { out = bpf_core_type_size(struct elf_thread_core_info); return 0; }
#endif
