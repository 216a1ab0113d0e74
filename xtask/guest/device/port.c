// SPDX-License-Identifier: MIT OR GPL-2.0
/* What the device says of itself: one InfiniBand port that is always up. */

#include <rdma/ib_mad.h>

#include "kctest.h"

#define MAX_OBJECTS 1024
#define LINK_LOCAL_PREFIX 0xfe80000000000000ULL

static int kctest_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			       struct ib_udata *udata)
{
	attr->max_pd = MAX_OBJECTS;
	attr->max_cq = MAX_OBJECTS;
	attr->max_qp = MAX_OBJECTS;
	attr->max_pkeys = 1;
	return 0;
}

static int kctest_query_port(struct ib_device *ibdev, kctest_port_t port,
			     struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->lid = 1;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = 1;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	return 0;
}

static int kctest_get_port_immutable(struct ib_device *ibdev, kctest_port_t port,
				     struct ib_port_immutable *immutable)
{
	/* Without the MAD capability, ib_core wants no working queue pair of its own. */
	immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB;
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = 1;
	return 0;
}

static int kctest_query_gid(struct ib_device *ibdev, kctest_port_t port, int index,
			    union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(LINK_LOCAL_PREFIX);
	gid->global.interface_id = ibdev->node_guid;
	return 0;
}

static int kctest_query_pkey(struct ib_device *ibdev, kctest_port_t port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

const struct ib_device_ops kctest_port_ops = {
	.query_device = kctest_query_device,
	.query_port = kctest_query_port,
	.get_port_immutable = kctest_get_port_immutable,
	.query_gid = kctest_query_gid,
	.query_pkey = kctest_query_pkey,
};
