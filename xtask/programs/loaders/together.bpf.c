/* Programs whose fate depends on the others that are loaded with them. */
#include "../common.h"

#define PROGRAM_ARRAY __uint(type, 3); __uint(max_entries, 1); __uint(key_size, 4)
#define JUMPS(section, name) SEC(section) int name(void *ctx) { bpf_tail_call(ctx, &next, 0); return 1; }

PLAIN(bystander) { return 0; }

#ifdef VARIANT_one_fails
SEC("raw_tp/sys_exit") int broken(void *ctx) { out = NEVER; return 0; }
#endif
#ifdef VARIANT_optional_fails
SEC("?raw_tp/sys_exit") int broken(void *ctx) { out = NEVER; return 0; }
#endif

#ifdef VARIANT_two_types
struct { PROGRAM_ARRAY; __uint(value_size, 4); } next SEC(".maps");
JUMPS("socket", owner)
JUMPS("xdp", intruder)
#endif
#ifdef VARIANT_two_attach_types
struct { PROGRAM_ARRAY; __uint(value_size, 4); } next SEC(".maps");
JUMPS("cgroup/connect4", owner)
JUMPS("cgroup/sendmsg4", intruder)
#endif
#ifdef VARIANT_broken_slot
SEC("socket") int broken(void *ctx) { out = bpf_core_field_size(struct task_struct___never, no_such_member); return 0; }
struct { PROGRAM_ARRAY; __array(values, int(void *)); } next SEC(".maps") = { .values = { broken } };
JUMPS("socket", user)
#endif

#ifdef VARIANT_broken_member
struct tcp_congestion_ops { int (*ssthresh)(__u64 *), (*cong_avoid)(__u64 *), (*undo_cwnd)(__u64 *); char name[16]; };
SEC("struct_ops") int threshold(__u64 *ctx) { return 2; }
SEC("struct_ops") int avoid(__u64 *ctx) { return 0; }
SEC("struct_ops") int broken(__u64 *ctx) { return bpf_core_field_size(struct task_struct___never, no_such_member); }
SEC(".struct_ops.link") struct tcp_congestion_ops operations = { threshold, avoid, broken, "kcompat_test" };
#endif

/* User ring buffers came with Linux 6.1. */
#ifdef VARIANT_new_map
struct { __uint(type, 31); __uint(max_entries, 4096); } requests SEC(".maps");
enum bpf_map_type___new { BPF_MAP_TYPE_USER_RINGBUF___new = 31 };
static __always_inline void mention(void) { asm volatile("" :: "r"(&requests)); }
SEC("raw_tp/sys_exit") int unguarded(void *ctx) { mention(); return 0; }
SEC("raw_tp/sys_exit") int guarded(void *ctx) { if (bpf_core_enum_value_exists(enum bpf_map_type___new, BPF_MAP_TYPE_USER_RINGBUF___new)) mention(); return 0; }
#endif
