/* What the test programs share. They declare only the members that they use, as CO-RE allows. */
typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef signed char __s8;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef _Bool bool;

#include "bpf_helpers.h"
#include "bpf_core_read.h"

#define KERNEL __attribute__((preserve_access_index))
/* A program that any kernel can attach. */
#define PLAIN(name) SEC("raw_tp/sys_enter") int name(void *ctx)
#define CURRENT(type) ((struct type *)bpf_get_current_task())

char licence[] SEC("license") =
#ifdef VARIANT_proprietary
	"Proprietary";
#else
	"Dual MIT/GPL";
#endif

volatile long out;

struct task_struct {
	int pid;
	char comm[16];
	struct task_struct *real_parent;
	unsigned in_execve : 1;
} KERNEL;

/* Until Linux 5.13, and from 5.14. */
struct task_struct___old { long state; } KERNEL;
struct task_struct___new { unsigned __state; } KERNEL;
struct task_struct___never { int no_such_member; } KERNEL;

#define OLD_STATE BPF_CORE_READ(CURRENT(task_struct___old), state)
#define NEW_STATE BPF_CORE_READ(CURRENT(task_struct___new), __state)
#define NEVER BPF_CORE_READ(CURRENT(task_struct___never), no_such_member)
#define HAS_NEW_STATE bpf_core_field_exists(struct task_struct___new, __state)
#define HAS_NEVER bpf_core_field_exists(struct task_struct___never, no_such_member)
