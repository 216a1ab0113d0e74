/* The verifier's type rules. Most programs are a newcomer's mistake, beside its repair. */
#include "common.h"

#define MAP(name, kind, key_type, value_type) \
	struct { __uint(type, kind); __uint(max_entries, 4); __type(key, key_type); __type(value, value_type); } name SEC(".maps")
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

struct bpf_spin_lock { __u32 val; };
struct row { char bytes[16]; };
struct guarded { struct bpf_spin_lock lock; int count; };
struct xdp_md { __u32 data, data_end; };
struct __sk_buff { __u32 len, pkt_type, mark, rest[43]; __u64 hwtstamp; };
struct sock { int sk_rcvbuf; } KERNEL;
struct socket { struct sock *sk; } KERNEL;

MAP(rows, 1, int, struct row);
MAP(slots, 2, int, long);
MAP(locked, 2, int, struct guarded);
struct { __uint(type, 27); __uint(max_entries, 4096); } ring SEC(".maps");

extern struct task_struct *bpf_task_acquire(struct task_struct *task) __ksym __weak;
extern void bpf_task_release(struct task_struct *task) __ksym __weak;

static __always_inline void *first(void *map)
{
	int key = 0;
	return bpf_map_lookup_elem(map, &key);
}

#define ROW(name) struct row *name = first(&rows); if (!name) return 0

PLAIN(unchecked_lookup) { struct row *row = first(&rows); return row->bytes[0]; }
PLAIN(checked_lookup) { ROW(row); return row->bytes[0]; }
PLAIN(constant_key) { long *slot = first(&slots); return *slot; }
SEC("lsm/socket_listen") int unchecked_member(struct socket **ctx) { out = ctx[0]->sk->sk_rcvbuf; return 0; }

PLAIN(unbounded_index) { ROW(row); return row->bytes[bpf_get_prandom_u32()]; }
PLAIN(index_one_too_far) { ROW(row); __u64 at = bpf_get_prandom_u32(); OPAQUE(at); return at > 16 ? 0 : row->bytes[at]; }
PLAIN(bounded_index) { ROW(row); __u64 at = bpf_get_prandom_u32(); OPAQUE(at); return at > 15 ? 0 : row->bytes[at]; }
PLAIN(late_in_a_loop)
{
	ROW(row);
#pragma nounroll
	for (__u64 at = 0; at < 17; at++) {
		OPAQUE(at);
		out = row->bytes[at];
	}
	return 0;
}
PLAIN(copy_too_long) { ROW(row); return bpf_probe_read_kernel(row, 17, ctx); }
PLAIN(size_not_zero)
{
	ROW(row);
	__u64 size = bpf_get_prandom_u32() & 15;
	asm volatile goto("if %0 == 0 goto %l[empty]" :: "r"(size) :: empty);
	bpf_get_current_comm(row, size);
empty:
	return 0;
}
PLAIN(unwritten_key) { int key, *pointer = &key; OPAQUE(pointer); return bpf_map_lookup_elem(&rows, pointer) != 0; }
PLAIN(number_as_key) { return bpf_map_lookup_elem(&rows, (void *)out) != 0; }
PLAIN(wrong_map) { return bpf_ringbuf_output(&rows, (void *)&out, 8, 0); }

#define PACKET char *data = (char *)(long)ctx->data, *end = (char *)(long)ctx->data_end
SEC("xdp") int short_packet(struct xdp_md *ctx) { PACKET; return data + 14 > end ? 1 : data[14]; }
SEC("xdp") int checked_packet(struct xdp_md *ctx) { PACKET; return data + 14 > end ? 1 : data[13]; }
SEC("xdp") int moved_packet(struct xdp_md *ctx) { PACKET; if (data + 14 > end) return 1; bpf_xdp_adjust_head(ctx, 4); return data[0]; }
SEC("socket") int read_only_member(struct __sk_buff *ctx) { ctx->mark = 1; return 0; }
SEC("tc") int new_member(struct __sk_buff *ctx) { return ctx->hwtstamp != 0; }

#define RESERVE long *record = bpf_ringbuf_reserve(&ring, 8, 0); if (!record) return 0
PLAIN(leaked_record) { RESERVE; if (out) bpf_ringbuf_submit(record, 0); return 0; }
PLAIN(submitted_record) { RESERVE; *record = 1; bpf_ringbuf_submit(record, 0); return 0; }
PLAIN(used_after_submit) { RESERVE; bpf_ringbuf_submit(record, 0); return *record; }
SEC("tp_btf/task_newtask") int leaked_task(struct task_struct **ctx) { out = bpf_task_acquire(ctx[0]) != 0; return 0; }
SEC("tp_btf/task_newtask") int task_under_rcu(struct task_struct **ctx)
{
	struct task_struct *task = bpf_task_acquire(ctx[0]->real_parent->real_parent->real_parent);
	if (task)
		bpf_task_release(task);
	return 0;
}

#define LOCK struct guarded *value = first(&locked); if (!value) return 0; bpf_spin_lock(&value->lock)
SEC("tc") int lock_not_released(void *ctx) { LOCK; return 0; }
SEC("tc") int helper_under_lock(void *ctx) { LOCK; value->count = bpf_get_prandom_u32(); bpf_spin_unlock(&value->lock); return 0; }
SEC("tc") int lock_released(void *ctx) { LOCK; value->count++; bpf_spin_unlock(&value->lock); return 0; }

SEC("cgroup/bind4") int result_with_a_flag(void *ctx) { return 3; }
SEC("lsm/file_open") int positive_result(void *ctx) { return 1; }

#define BUFFER char buffer[300], *bytes = buffer; OPAQUE(bytes); bytes[0] = 1
static __noinline int fills_stack(void) { BUFFER; return out; }
SEC("tc") int deep_stack(void *ctx) { BUFFER; return fills_stack() + 1; }
PLAIN(endless) { while (out) {} return 0; }

__noinline int trusts_caller(struct row *row) { return row->bytes[0]; }
PLAIN(global_function) { struct row row = {}; return trusts_caller(&row); }

static long advance(__u32 index, __u64 *at) { return ++*at > 1000; }
PLAIN(repeated_callback)
{
	ROW(row);
	__u64 at = 0;
	bpf_loop(32, advance, &at, 0);
	return row->bytes[at];
}
