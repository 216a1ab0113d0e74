// SPDX-License-Identifier: MIT OR GPL-2.0
/* Flow counters: what ibv_read_counters() reads. */

#include <linux/hash.h>
#include <linux/slab.h>

#include "kctest.h"

struct kctest_counters {
	struct ib_counters ibcounters;
};

/* The number of values returned so far, by all objects of all devices. */
static atomic64_t values_returned;

static int kctest_create_counters(struct ib_counters *counters, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

static int kctest_destroy_counters(struct ib_counters *counters)
{
	return 0;
}

/*
 * Every value is unique, so a tracer that takes one from the wrong slot, read or object cannot
 * match by luck. Multiplying by an odd number keeps values distinct and spreads them over all 64
 * bits; with this one, about half have the top bit set.
 */
static int kctest_read_counters(struct ib_counters *counters, struct ib_counters_read_attr *attr,
				struct uverbs_attr_bundle *attrs)
{
	int err = kctest_ask_hardware(KCTEST_UVERBS);
	u64 serial;
	u32 slot;

	if (err)
		return err;
	if (kctest_is_mlx5())
		return kctest_mlx5_read(counters, attr, attrs);

	serial = atomic64_fetch_add(attr->ncounters, &values_returned);
	for (slot = 0; slot < attr->ncounters; slot++)
		attr->counters_buff[slot] = ++serial * GOLDEN_RATIO_64;
	return 0;
}

/* ib_uverbs itself ties a flow's COUNT action to the counters object. */
static struct ib_flow *kctest_create_flow(struct ib_qp *qp, struct ib_flow_attr *attr,
					  struct ib_udata *udata)
{
	struct ib_flow *flow = kzalloc(sizeof(*flow), GFP_KERNEL);

	return flow ? flow : ERR_PTR(-ENOMEM);
}

static int kctest_destroy_flow(struct ib_flow *flow)
{
	kfree(flow);
	return 0;
}

const struct ib_device_ops kctest_counters_ops = {
	.create_counters = kctest_create_counters,
	.destroy_counters = kctest_destroy_counters,
	.read_counters = kctest_read_counters,
	.create_flow = kctest_create_flow,
	.destroy_flow = kctest_destroy_flow,

	INIT_RDMA_OBJ_SIZE(ib_counters, kctest_counters, ibcounters),
};
