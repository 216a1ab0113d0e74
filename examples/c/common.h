/* What the examples need of vmlinux.h. With CO-RE, a struct declares only the members that are read. */
typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;

enum bpf_map_type { BPF_MAP_TYPE_HASH = 1 };

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

char licence[] SEC("license") = "Dual MIT/GPL";

/* How often a task left the CPU in each state. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, __u64);
} switches SEC(".maps");

static __always_inline void count(__u32 state)
{
	__u64 one = 1, *total = bpf_map_lookup_elem(&switches, &state);

	if (total)
		__sync_fetch_and_add(total, 1);
	else
		bpf_map_update_elem(&switches, &state, &one, 0);
}
