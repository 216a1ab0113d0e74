/* Programs that only a booted kernel can judge. Each variant is an object of its own. */
#include "../common.h"

/* The verifier walks every turn of a bounded loop. */
#define LOOP(turns) asm volatile("r1 = 0; 1: r1 += 1; if r1 < " #turns " goto 1b" ::: "r1")

#ifdef VARIANT_long
PLAIN(near_the_limit) { LOOP(420000); return 0; }
#endif

#ifdef VARIANT_heavy
/* It takes an emulated guest far more than a few seconds to find this too complex, as the verifier
 * marks each byte of the buffer on each turn. */
PLAIN(endless)
{
	char buffer[496];

#pragma nounroll
	for (int turn = 0; turn < 1000000; turn++)
		bpf_probe_read_kernel(buffer, sizeof buffer, 0);
	return 0;
}
PLAIN(light) { return 0; }
#endif

#ifdef VARIANT_deadly
/* A trampoline calls this function itself, which Linux 6.1 does not yet refuse to hook. */
PLAIN(before) { return 0; }
SEC("fentry/__rcu_read_lock") int recurses(void *ctx) { return 0; }
SEC("kprobe/vfs_read") int after(void *ctx) { return 0; }
#endif

#ifdef VARIANT_clashing
/* A program array belongs to the type of the first program that uses it. */
struct { __uint(type, 3); __uint(max_entries, 1); __type(key, __u32); __type(value, __u32); } jumps SEC(".maps");

PLAIN(owner) { bpf_tail_call(ctx, &jumps, 0); return 0; }
SEC("kprobe/vfs_read") int intruder(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return 0; }
#endif

#ifdef VARIANT_refused
/* The key of an array has four bytes. */
struct { __uint(type, 2); __uint(max_entries, 1); __type(key, __u64); __type(value, long); } wide SEC(".maps");

PLAIN(never_verified) { return 0; }
#endif

#ifdef VARIANT_
/* A hash map whose size is left to the loader. */
struct { __uint(type, 1); __type(key, __u32); __type(value, long); } counts SEC(".maps");

const volatile bool trusts_lookup = 0;

static __noinline long count_of(__u32 key)
{
	long *count = bpf_map_lookup_elem(&counts, &key);

	return *count;
}

SEC("kprobe/vfs_read") int no_null_check(void *ctx) { out = count_of(1); return 0; }

/* The verifier stops at the first mistake, which is not the one that can be predicted. */
PLAIN(two_mistakes) { out = count_of(2); out = NEVER; return 0; }

PLAIN(by_global)
{
	__u32 key = 0;
	long *count = bpf_map_lookup_elem(&counts, &key);

	if (trusts_lookup || count)
		out = *(volatile long *)count;
	return 0;
}

SEC("fentry/dummy_xmit") int in_module(void *ctx) { return 0; }
SEC("fentry") int chosen_target(void *ctx) { return 0; }
SEC("xdp") int on_packet(void *ctx) { return 2; }
/* Inside an instruction, on amd64 and arm64 alike. */
SEC("kprobe/vfs_read+1") int misplaced(void *ctx) { return 0; }
#endif
