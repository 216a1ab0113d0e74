// SPDX-License-Identifier: MIT OR GPL-2.0
/* Device and port attributes: InfiniBand ports that are always active. */

#include <rdma/ib_mad.h>

#include "kctest.h"

#define MAX_OBJECTS 1024
#define LINK_LOCAL_PREFIX 0xfe80000000000000ULL

/* 1001 is kctest0's first port, and 2002 is kctest1's second. */
u16 kctest_lid(struct ib_device *ibdev, kctest_port_t port)
{
	return (to_device(ibdev)->index + 1) * 1000 + port;
}

static int kctest_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			       struct ib_udata *udata)
{
#if KERNEL_SINCE(5, 19)
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
#else
	attr->device_cap_flags = IB_DEVICE_LOCAL_DMA_LKEY;
#endif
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
	attr->lid = kctest_lid(ibdev, port);
	attr->sm_lid = 1;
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
	if (port <= KCTEST_WIRED_PORTS) {
		immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
		immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	} else {
		immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB;
	}
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = 1;
	return 0;
}

static int kctest_query_gid(struct ib_device *ibdev, kctest_port_t port, int index,
			    union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(LINK_LOCAL_PREFIX);
	gid->global.interface_id = cpu_to_be64(be64_to_cpu(ibdev->node_guid) + (port << 8));
	return 0;
}

static int kctest_query_pkey(struct ib_device *ibdev, kctest_port_t port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

/* ib_cm sets a capability bit through this. */
static int kctest_modify_port(struct ib_device *ibdev, kctest_port_t port, int mask,
			      struct ib_port_modify *change)
{
	return 0;
}

const struct ib_device_ops kctest_port_ops = {
	.query_device = kctest_query_device,
	.query_port = kctest_query_port,
	.modify_port = kctest_modify_port,
	.get_port_immutable = kctest_get_port_immutable,
	.query_gid = kctest_query_gid,
	.query_pkey = kctest_query_pkey,
};
