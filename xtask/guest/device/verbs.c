// SPDX-License-Identifier: MIT OR GPL-2.0
/* The objects that a flow needs before it can exist: context, domain, queue and queue pair. */

#include <linux/slab.h>

#include "kctest.h"

/* ib_core allocates these, and wants each inside a struct of the driver's. */
struct kctest_ucontext {
	struct ib_ucontext ibucontext;
};

struct kctest_pd {
	struct ib_pd ibpd;
};

struct kctest_cq {
	struct ib_cq ibcq;
};

struct kctest_qp {
	struct ib_qp ibqp;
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
	return 0;
}

static int kctest_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return 0;
}

#if KERNEL_SINCE(5, 15)
static int kctest_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	qp->qp_num = atomic_inc_return(&last_qp_num);
	return 0;
}

static int kctest_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	return 0;
}
#else
static struct ib_qp *kctest_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr,
				      struct ib_udata *udata)
{
	struct ib_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);

	if (!qp)
		return ERR_PTR(-ENOMEM);
	qp->qp_num = atomic_inc_return(&last_qp_num);
	return qp;
}

static int kctest_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	kfree(qp);
	return 0;
}
#endif

const struct ib_device_ops kctest_verbs_ops = {
	.alloc_ucontext = kctest_alloc_ucontext,
	.dealloc_ucontext = kctest_dealloc_ucontext,
	.alloc_pd = kctest_alloc_pd,
	.dealloc_pd = kctest_dealloc_pd,
	.create_cq = kctest_create_cq,
	.destroy_cq = kctest_destroy_cq,
	.create_qp = kctest_create_qp,
	.destroy_qp = kctest_destroy_qp,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, kctest_ucontext, ibucontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, kctest_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_cq, kctest_cq, ibcq),
#if KERNEL_SINCE(5, 15)
	INIT_RDMA_OBJ_SIZE(ib_qp, kctest_qp, ibqp),
#endif
};
