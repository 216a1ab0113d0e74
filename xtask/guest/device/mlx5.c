// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Runs the stock mlx5_ib_read_counters() without hardware, on a fake counters object whose firmware
 * query is implemented here.
 */

#include <linux/module.h>

#include "kctest.h"

static unsigned long mlx5_read;
module_param(mlx5_read, ulong, 0644);
MODULE_PARM_DESC(mlx5_read, "The address of mlx5_ib_read_counters, to serve each read through it");

/* These mirror mlx5_ib's private structs. A test compares them with its BTF. */
struct kctest_mlx5_query {
	void *handle;
	u64 *out;
	u32 flags;
};

struct kctest_mlx5_slot {
	u32 description;
	u32 index;
};

struct kctest_mlx5_counters {
	struct ib_counters common;
	u32 type;
	u32 kinds;
	void *handle;
	int (*query)(struct ib_device *ibdev, struct kctest_mlx5_query *query);
	u32 slots_needed;
	u32 slot_count;
	struct kctest_mlx5_slot *slots;
	struct mutex lock;
};

/* Slot 1 is unused, and slot 3 sums packets and bytes. */
static struct kctest_mlx5_slot slots[] = {
	{ IB_COUNTER_BYTES, 0 },
	{ IB_COUNTER_PACKETS, 2 },
	{ IB_COUNTER_PACKETS, 3 },
	{ IB_COUNTER_BYTES, 3 },
};

static int kctest_mlx5_query(struct ib_device *ibdev, struct kctest_mlx5_query *query)
{
	query->out[IB_COUNTER_PACKETS] = 7;
	query->out[IB_COUNTER_BYTES] = 7000;
	return 0;
}

bool kctest_is_mlx5(void)
{
	return READ_ONCE(mlx5_read);
}

int kctest_mlx5_read(struct ib_counters *counters, struct ib_counters_read_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	typeof(&kctest_mlx5_read) read = (void *)READ_ONCE(mlx5_read);
	struct kctest_mlx5_counters object = {
		.common.device = counters->device,
		.kinds = 2,
		.query = kctest_mlx5_query,
		.slots_needed = 4,
		.slot_count = ARRAY_SIZE(slots),
		.slots = slots,
	};

	mutex_init(&object.lock);
	return read(&object.common, attr, attrs);
}
