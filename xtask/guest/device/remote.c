// SPDX-License-Identifier: MIT OR GPL-2.0
/* The other nodes of the fabric, with LIDs from 5000 to 5999. Their counters are all zero. */

#include <linux/module.h>
#include <rdma/ib_pma.h>

#include "kctest.h"

#define FIRST_LID 5000
#define LAST_LID 5999

/* Turns a request for the PMA of another node into its answer. Returns whether it was one. */
bool kctest_remote_answer(u16 lid, struct ib_mad *mad)
{
	struct ib_mad_hdr *header = &mad->mad_hdr;

	if (lid < FIRST_LID || lid > LAST_LID || header->mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    header->method & IB_MGMT_METHOD_RESP)
		return false;
	header->method = IB_MGMT_METHOD_GET_RESP;
	return true;
}

static int kctest_remote_reset(const char *value, const struct kernel_param *param)
{
	struct ib_pma_mad request = { .mad_hdr = {
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_PERF_MGMT,
		.class_version = 1,
		.method = IB_MGMT_METHOD_SET,
		.attr_id = IB_PMA_PORT_COUNTERS,
	} };
	struct ib_pma_portcounters *selects = (void *)request.data;
	u16 lid;
	int err = kstrtou16(value, 0, &lid);

	if (err)
		return err;
	selects->port_select = lid % 1000;
	/* This is CounterSelect2. */
	selects->reserved1 = 1;
	kctest_inject(LAST_LID, lid, (struct ib_mad *)&request);
	return 0;
}

module_param_call(remote_reset, kctest_remote_reset, NULL, NULL, 0200);
MODULE_PARM_DESC(remote_reset, "Have LID 5999 reset PortXmitWait of the port whose LID is written");
