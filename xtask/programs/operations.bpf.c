/* A congestion control, as a struct_ops. */
#include "common.h"

struct tcp_congestion_ops {
	int (*ssthresh)(__u64 *), (*cong_avoid)(__u64 *), (*undo_cwnd)(__u64 *);
#ifdef VARIANT_absent_member
	int (*no_such_operation)(__u64 *);
#endif
	char name[16];
};

#define OPERATION(name) SEC("struct_ops/" #name) int name(__u64 *ctx) { return 2; }

OPERATION(threshold)
OPERATION(avoid)
OPERATION(undo)
#ifdef VARIANT_absent_member
OPERATION(extra)
#endif

SEC(".struct_ops") struct tcp_congestion_ops operations = {
	.ssthresh = threshold,
	.cong_avoid = avoid,
	.undo_cwnd = undo,
#ifdef VARIANT_absent_member
	.no_such_operation = extra,
#endif
	.name = "kcompat_test",
};
