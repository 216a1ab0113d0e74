// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Hardware statistics: what hw_counters/ and `rdma statistic` read.
 *
 * Each component of a value has its own decimal digits, so a wrong value reveals its origin.
 */

#include <linux/module.h>

#include "kctest.h"

/* The driver's own value. The last five digits count the reads of that device or port. */
#define PER_INDEX 100000ULL
#define PER_PORT 1000000ULL
#define PER_DEVICE 1000000000ULL
/* A bound counter's value, which ib_core adds to its port's. */
#define PER_UPDATE 100000000000ULL
#define PER_BOUND_INDEX 1000000000000000ULL
#define PER_BOUND_ID 10000000000000000ULL

/* By index: below 2^32, above it, and above 2^63. */
static const u64 magnitudes[] = { 0, 10000000000ULL, 10000000000000000000ULL, 0, 0 };

static unsigned int hwstats_limit;
module_param(hwstats_limit, uint, 0644);
MODULE_PARM_DESC(hwstats_limit, "Update only this many counters, which ib_core then never caches");

#if KERNEL_SINCE(5, 16)
typedef const struct rdma_stat_desc kctest_name_t;
#define NAME(text) { .name = text }
#else
typedef const char *const kctest_name_t;
#define NAME(text) text
#endif

static kctest_name_t device_names[] = { NAME("device_small"), NAME("device_large") };

static kctest_name_t port_names[] = {
	NAME("small"),
	NAME("large"),
	NAME("huge"),
	/* hfi1 has names like this one. */
	NAME("SwLinkUp,32"),
#if KERNEL_SINCE(5, 16)
	{ .name = "optional", .flags = IB_STAT_FLAG_OPTIONAL },
#endif
};

static_assert(ARRAY_SIZE(port_names) <= ARRAY_SIZE(magnitudes));

static atomic_t last_counter_id;

static struct rdma_hw_stats *kctest_alloc_device_stats(struct ib_device *ibdev)
{
	return rdma_alloc_hw_stats_struct(device_names, ARRAY_SIZE(device_names),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static struct rdma_hw_stats *kctest_alloc_port_stats(struct ib_device *ibdev, kctest_port_t port)
{
	struct rdma_hw_stats *stats = rdma_alloc_hw_stats_struct(port_names, ARRAY_SIZE(port_names),
								 RDMA_HW_STATS_DEFAULT_LIFESPAN);

#if KERNEL_SINCE(5, 16)
	if (stats)
		set_bit(ARRAY_SIZE(port_names) - 1, stats->is_disabled);
#endif
	return stats;
}

#if !KERNEL_SINCE(5, 14)
static struct rdma_hw_stats *kctest_alloc_stats(struct ib_device *ibdev, kctest_port_t port)
{
	return port ? kctest_alloc_port_stats(ibdev, port) : kctest_alloc_device_stats(ibdev);
}
#endif

static int kctest_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats,
			       kctest_port_t port, int index)
{
	struct kctest_device *device = to_device(ibdev);
	unsigned int count = stats->num_counters;
	int err = kctest_ask_hardware(KCTEST_HWSTATS);
	unsigned int i;
	u64 common;

	if (err)
		return err;

	/* ib_core's first call passes index == num_counters, and must fill every counter. */
	if (index != stats->num_counters)
		count = min_not_zero(count, READ_ONCE(hwstats_limit));
	common = (device->index + 1) * PER_DEVICE + port * PER_PORT +
		 atomic_inc_return(&device->ports[port].hwstats_reads);
	for (i = 0; i < count; i++)
		stats->value[i] = magnitudes[i] + common + i * PER_INDEX;
	return count;
}

#if KERNEL_SINCE(5, 16)
/* ib_core itself tracks which optional counters are enabled. */
static int kctest_modify_hw_stat(struct ib_device *ibdev, u32 port, unsigned int index, bool enable)
{
	return 0;
}
#endif

static struct rdma_hw_stats *kctest_counter_alloc_stats(struct rdma_counter *counter)
{
	return kctest_alloc_port_stats(counter->device, counter->port);
}

#if KERNEL_SINCE(6, 15)
struct kctest_counter {
	struct rdma_counter counter;
};

static void kctest_counter_init(struct rdma_counter *counter)
{
}

static int kctest_counter_bind_qp(struct rdma_counter *counter, struct ib_qp *qp, u32 port)
#else
static int kctest_counter_bind_qp(struct rdma_counter *counter, struct ib_qp *qp)
#endif
{
	int i;

	if (!counter->id) {
		counter->id = atomic_inc_return(&last_counter_id);
		for (i = 0; i < counter->stats->num_counters; i++)
			counter->stats->value[i] =
				counter->id * PER_BOUND_ID + (i + 1) * PER_BOUND_INDEX;
	}
	qp->counter = counter;
	return 0;
}

#if KERNEL_SINCE(6, 15)
static int kctest_counter_unbind_qp(struct ib_qp *qp, u32 port)
#else
static int kctest_counter_unbind_qp(struct ib_qp *qp)
#endif
{
	qp->counter = NULL;
	return 0;
}

static int kctest_counter_update_stats(struct rdma_counter *counter)
{
	int err = kctest_ask_hardware(KCTEST_BOUND);
	int i;

	for (i = 0; !err && i < counter->stats->num_counters; i++)
		counter->stats->value[i] += PER_UPDATE;
	return err;
}

static int kctest_counter_dealloc(struct rdma_counter *counter)
{
	return 0;
}

const struct ib_device_ops kctest_hwstats_ops = {
#if KERNEL_SINCE(5, 14)
	.alloc_hw_device_stats = kctest_alloc_device_stats,
	.alloc_hw_port_stats = kctest_alloc_port_stats,
#else
	.alloc_hw_stats = kctest_alloc_stats,
#endif
	.get_hw_stats = kctest_get_hw_stats,
#if KERNEL_SINCE(5, 16)
	.modify_hw_stat = kctest_modify_hw_stat,
#endif
	.counter_alloc_stats = kctest_counter_alloc_stats,
	.counter_bind_qp = kctest_counter_bind_qp,
	.counter_unbind_qp = kctest_counter_unbind_qp,
	.counter_update_stats = kctest_counter_update_stats,
	.counter_dealloc = kctest_counter_dealloc,

#if KERNEL_SINCE(6, 15)
	.counter_init = kctest_counter_init,
	INIT_RDMA_OBJ_SIZE(rdma_counter, kctest_counter, counter),
#endif
};
