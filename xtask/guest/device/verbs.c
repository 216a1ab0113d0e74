// SPDX-License-Identifier: MIT OR GPL-2.0
/* The objects that flows, bound counters and ib_core's MAD layer need. */

#include <linux/slab.h>

#include "kctest.h"

/* ib_core allocates these, and requires each to be embedded in a driver struct. */
struct kctest_ucontext {
	struct ib_ucontext ibucontext;
};

struct kctest_pd {
	struct ib_pd ibpd;
};

/* Numbers 0 and 1 belong to the management queue pairs. */
static atomic_t last_qp_num = ATOMIC_INIT(1);

static int kctest_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

static void kctest_dealloc_ucontext(struct ib_ucontext *context)
{
}

static int kctest_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int kctest_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

#if KERNEL_SINCE(6, 11)
static int kctest_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			    struct uverbs_attr_bundle *attrs)
#else
static int kctest_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			    struct ib_udata *udata)
#endif
{
	return kfifo_alloc(&to_cq(cq)->completions, max(attr->cqe, 2U), GFP_KERNEL);
}

static int kctest_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	kfifo_free(&to_cq(cq)->completions);
	return 0;
}

static int kctest_init_qp(struct ib_device *ibdev, struct kctest_qp *qp,
			  const struct ib_qp_init_attr *attr)
{
	switch (attr->qp_type) {
	case IB_QPT_SMI:
		qp->ibqp.qp_num = 0;
		return 0;
	case IB_QPT_GSI:
		qp->ibqp.qp_num = 1;
		return kctest_plug(qp, kctest_lid(ibdev, attr->port_num), attr->cap.max_recv_wr);
	default:
		qp->ibqp.qp_num = atomic_inc_return(&last_qp_num);
		return 0;
	}
}

#if KERNEL_SINCE(5, 15)
static int kctest_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	return kctest_init_qp(qp->device, to_qp(qp), attr);
}
#else
static struct ib_qp *kctest_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr,
				      struct ib_udata *udata)
{
	struct kctest_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	int err = qp ? kctest_init_qp(pd->device, qp, attr) : -ENOMEM;

	if (err) {
		kfree(qp);
		return ERR_PTR(err);
	}
	return &qp->ibqp;
}
#endif

static int kctest_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	kctest_unplug(to_qp(qp));
#if !KERNEL_SINCE(5, 15)
	kfree(to_qp(qp));
#endif
	return 0;
}

static int kctest_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			    struct ib_udata *udata)
{
	return 0;
}

/* `rdma statistic qp bind` looks its queue pair up through this. */
static int kctest_query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			   struct ib_qp_init_attr *init_attr)
{
	*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_INIT, .port_num = qp->port };
	*init_attr = (struct ib_qp_init_attr){ .qp_type = qp->qp_type };
	return 0;
}

/* There are no memory regions, but ib_core runs no MAD layer on a device without these three. */
static struct ib_mr *kctest_get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

#if KERNEL_SINCE(6, 17)
static struct ib_mr *kctest_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address,
					int access, struct ib_dmah *dmah, struct ib_udata *udata)
#else
static struct ib_mr *kctest_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address,
					int access, struct ib_udata *udata)
#endif
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int kctest_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

const struct ib_device_ops kctest_verbs_ops = {
	.alloc_ucontext = kctest_alloc_ucontext,
	.dealloc_ucontext = kctest_dealloc_ucontext,
	.alloc_pd = kctest_alloc_pd,
	.dealloc_pd = kctest_dealloc_pd,
	.create_cq = kctest_create_cq,
	.destroy_cq = kctest_destroy_cq,
	.create_qp = kctest_create_qp,
	.destroy_qp = kctest_destroy_qp,
	.modify_qp = kctest_modify_qp,
	.query_qp = kctest_query_qp,
	.get_dma_mr = kctest_get_dma_mr,
	.reg_user_mr = kctest_reg_user_mr,
	.dereg_mr = kctest_dereg_mr,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, kctest_ucontext, ibucontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, kctest_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_cq, kctest_cq, ibcq),
#if KERNEL_SINCE(5, 15)
	INIT_RDMA_OBJ_SIZE(ib_qp, kctest_qp, ibqp),
#endif
};
