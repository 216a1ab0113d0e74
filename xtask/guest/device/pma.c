// SPDX-License-Identifier: MIT OR GPL-2.0
/* The performance management agent: what counters/ and perfquery read. */

#include <linux/module.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

#include "kctest.h"

static bool pma_absent;
module_param(pma_absent, bool, 0644);
MODULE_PARM_DESC(pma_absent, "Answer no request, as a device with no PMA");

static bool pma_extended = true;
module_param(pma_extended, bool, 0644);
MODULE_PARM_DESC(pma_extended, "Have PortCountersExtended; counters/ goes by the value at loading");

static bool pma_like_mlx5;
module_param(pma_like_mlx5, bool, 0644);
MODULE_PARM_DESC(pma_like_mlx5, "Leave out a local reply's header, and the 32-bit traffic counters");

static unsigned int pma_saturated;
module_param(pma_saturated, uint, 0644);
MODULE_PARM_DESC(pma_saturated, "Report the counters in this mask as all ones");

/* In the order of their bits: CounterSelect's, CounterSelect2's, and the extended CounterSelect's. */
enum {
	SYMBOL_ERROR, LINK_ERROR_RECOVERY, LINK_DOWNED, RCV_ERRORS, RCV_REMOTE_PHYSICAL,
	RCV_SWITCH_RELAY, XMIT_DISCARDS, XMIT_CONSTRAINT, RCV_CONSTRAINT, LOCAL_LINK_INTEGRITY,
	BUFFER_OVERRUN, VL15_DROPPED, XMIT_DATA, RCV_DATA, XMIT_PACKETS, RCV_PACKETS,
	XMIT_WAIT,
	EXTENDED,
};

/* The initial values of kctest0's first port. For each width, one has the top bit set. */
static const u64 initial_values[KCTEST_PMA_COUNTERS] = {
	1000, 20, 30, 4000, 5000, 6000, 40000, 80, 190, 1, 9, 12000,
	1000000000, 2000000000, 3000000000, 4000000000, 500000000,
	2000000000000000000ULL, 4000000000000000000ULL, 6000000000000000000ULL,
	8000000000000000000ULL, 10000000000000000000ULL, 12000000000000000000ULL,
	14000000000000000000ULL, 16000000000000000000ULL,
};

/* The difference between two ports' initial values, in the counters that increase. */
#define PER_PORT 1000000

static DEFINE_SPINLOCK(counters_lock);

void kctest_init_pma(struct kctest_device *device)
{
	unsigned int port, i;

	for (port = 1; port <= device->ibdev.phys_port_cnt; port++) {
		/* At most 3, so that the 4-bit counters do not overflow. */
		unsigned int rank = device->index * 2 + (port - 1) % 2;

		for (i = 0; i < KCTEST_PMA_COUNTERS; i++)
			device->ports[port].pma[i] =
				initial_values[i] + rank * (i < XMIT_DATA ? 1 : PER_PORT);
	}
}

/* Copies counters [first, end) to `values`. A Set first clears those selected by `mask`. */
static void kctest_sample(u64 *counters, u64 *values, unsigned int first, unsigned int end,
			  u32 mask, bool is_set)
{
	unsigned int saturated = READ_ONCE(pma_saturated);
	unsigned int i;

	spin_lock(&counters_lock);
	for (i = first; i < end; i++) {
		if (is_set && mask & BIT(i - first))
			counters[i] = 0;
		values[i - first] = saturated & BIT(i) ? U64_MAX : counters[i];
		/* Simulates traffic, so that no two replies are equal. */
		if (!is_set && i >= XMIT_DATA)
			counters[i]++;
	}
	spin_unlock(&counters_lock);
}

static void kctest_port_counters(u64 *counters, const struct ib_pma_portcounters *in,
				 struct ib_pma_portcounters *out, bool is_set)
{
	/* reserved1 is CounterSelect2. */
	u32 mask = be16_to_cpu(in->counter_select) | in->reserved1 << XMIT_WAIT;
	u64 values[EXTENDED];

	kctest_sample(counters, values, 0, EXTENDED, mask, is_set);
	out->symbol_error_counter = cpu_to_be16(values[SYMBOL_ERROR]);
	out->link_error_recovery_counter = values[LINK_ERROR_RECOVERY];
	out->link_downed_counter = values[LINK_DOWNED];
	out->port_rcv_errors = cpu_to_be16(values[RCV_ERRORS]);
	out->port_rcv_remphys_errors = cpu_to_be16(values[RCV_REMOTE_PHYSICAL]);
	out->port_rcv_switch_relay_errors = cpu_to_be16(values[RCV_SWITCH_RELAY]);
	out->port_xmit_discards = cpu_to_be16(values[XMIT_DISCARDS]);
	out->port_xmit_constraint_errors = values[XMIT_CONSTRAINT];
	out->port_rcv_constraint_errors = values[RCV_CONSTRAINT];
	out->link_overrun_errors = values[LOCAL_LINK_INTEGRITY] << 4 | (values[BUFFER_OVERRUN] & 0xf);
	out->vl15_dropped = cpu_to_be16(values[VL15_DROPPED]);
	out->port_xmit_wait = cpu_to_be32(values[XMIT_WAIT]);
	if (READ_ONCE(pma_like_mlx5) && !is_set)
		return;
	out->port_xmit_data = cpu_to_be32(values[XMIT_DATA]);
	out->port_rcv_data = cpu_to_be32(values[RCV_DATA]);
	out->port_xmit_packets = cpu_to_be32(values[XMIT_PACKETS]);
	out->port_rcv_packets = cpu_to_be32(values[RCV_PACKETS]);
}

static void kctest_extended_counters(u64 *counters, const struct ib_pma_portcounters_ext *in,
				     struct ib_pma_portcounters_ext *out, bool is_set)
{
	u64 values[KCTEST_PMA_COUNTERS - EXTENDED];

	kctest_sample(counters, values, EXTENDED, KCTEST_PMA_COUNTERS,
		      be16_to_cpu(in->counter_select), is_set);
	out->port_xmit_data = cpu_to_be64(values[0]);
	out->port_rcv_data = cpu_to_be64(values[1]);
	out->port_xmit_packets = cpu_to_be64(values[2]);
	out->port_rcv_packets = cpu_to_be64(values[3]);
	out->port_unicast_xmit_packets = cpu_to_be64(values[4]);
	out->port_unicast_rcv_packets = cpu_to_be64(values[5]);
	out->port_multicast_xmit_packets = cpu_to_be64(values[6]);
	out->port_multicast_rcv_packets = cpu_to_be64(values[7]);
}

static void kctest_class_port_info(struct ib_class_port_info *info)
{
	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = 1;
	info->capability_mask = IB_PMA_CLASS_CAP_XMIT_WAIT;
	if (READ_ONCE(pma_extended))
		info->capability_mask |= IB_PMA_CLASS_CAP_EXT_WIDTH;
}

/* Fills the reply's data, and returns its status. */
static u16 kctest_answer(struct kctest_device *device, unsigned int port,
			 const struct ib_pma_mad *in, struct ib_pma_mad *out)
{
	const struct ib_pma_portcounters *request = (const void *)in->data;
	bool is_set = in->mad_hdr.method == IB_MGMT_METHOD_SET;
	__be16 attribute = in->mad_hdr.attr_id;
	bool is_extended = attribute == IB_PMA_PORT_COUNTERS_EXT && READ_ONCE(pma_extended);

	if (attribute == IB_PMA_CLASS_PORT_INFO) {
		kctest_class_port_info((void *)out->data);
		return 0;
	}
	if (attribute != IB_PMA_PORT_COUNTERS && !is_extended)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;

	/* Like a switch, the device answers for any of its ports. */
	port = request->port_select ?: port;
	if (!rdma_is_port_valid(&device->ibdev, port))
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	if (is_extended)
		kctest_extended_counters(device->ports[port].pma, (const void *)in->data,
					 (void *)out->data, is_set);
	else
		kctest_port_counters(device->ports[port].pma, request, (void *)out->data, is_set);
	return 0;
}

static void kctest_echo_selects(const struct ib_pma_mad *in, struct ib_pma_mad *out)
{
	/* PortCounters and PortCountersExtended begin with the same fields. */
	const struct ib_pma_portcounters *request = (const void *)in->data;
	struct ib_pma_portcounters *reply = (void *)out->data;

	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		return;
	reply->port_select = request->port_select;
	reply->counter_select = request->counter_select;
	if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		reply->reserved1 = request->reserved1;
}

static int kctest_process_mad(struct ib_device *ibdev, int flags, kctest_port_t port,
			      const struct ib_wc *wc, const struct ib_grh *grh,
			      const struct ib_mad *in_mad, struct ib_mad *out_mad, size_t *out_size,
			      u16 *out_pkey_index)
{
	const struct ib_pma_mad *in = (const void *)in_mad;
	struct ib_pma_mad *out = (void *)out_mad;
	u8 method = in->mad_hdr.method;
	u16 status;

	/* ib_core passes other MADs, including replies, to their registered agents. */
	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT || READ_ONCE(pma_absent) ||
	    (method != IB_MGMT_METHOD_GET && method != IB_MGMT_METHOD_SET))
		return IB_MAD_RESULT_SUCCESS;
	if (kctest_ask_hardware(KCTEST_PMA))
		return IB_MAD_RESULT_FAILURE;

	memset(out, 0, sizeof(*out));
	status = kctest_answer(to_device(ibdev), port, in, out);
	/* A reply that goes over the fabric needs its header to be routed back. */
	if (wc || !READ_ONCE(pma_like_mlx5)) {
		out->mad_hdr = in->mad_hdr;
		out->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
		out->mad_hdr.status = cpu_to_be16(status);
		kctest_echo_selects(in, out);
	}
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops kctest_pma_ops = {
	.process_mad = kctest_process_mad,
};
