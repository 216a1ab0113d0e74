// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * A loopback fabric that connects the QP1 of every port, so that a MAD sent to a LID arrives
 * through the kernel's own receive path. remote.c stands in for other nodes. A MAD for an unknown
 * LID is dropped, as on a real fabric.
 */

#include "kctest.h"

/* Guards the list, and every queue of receives and of completions. */
static DEFINE_SPINLOCK(wire_lock);
static LIST_HEAD(wire);

int kctest_plug(struct kctest_qp *qp, u16 lid, unsigned int receives)
{
	int err = kfifo_alloc(&qp->receives, receives, GFP_KERNEL);

	if (err)
		return err;
	qp->lid = lid;
	spin_lock_irq(&wire_lock);
	list_add(&qp->on_wire, &wire);
	spin_unlock_irq(&wire_lock);
	return 0;
}

void kctest_unplug(struct kctest_qp *qp)
{
	if (!qp->lid)
		return;
	spin_lock_irq(&wire_lock);
	list_del(&qp->on_wire);
	spin_unlock_irq(&wire_lock);
	kfifo_free(&qp->receives);
}

static int kctest_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr,
			    struct ib_udata *udata)
{
	to_ah(ah)->dlid = rdma_ah_get_dlid(attr->ah_attr);
	return 0;
}

/* The MAD layer matches a reply to its request through this. */
static int kctest_query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = (struct rdma_ah_attr){ .type = ah->type };
	rdma_ah_set_dlid(attr, to_ah(ah)->dlid);
	return 0;
}

static int kctest_destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

/* The MAD layer's handler only queues work, so it can run under the lock. */
static void kctest_complete(struct ib_cq *ibcq, const struct ib_wc *wc)
{
	struct kctest_cq *cq = to_cq(ibcq);

	WARN_ON_ONCE(!kfifo_put(&cq->completions, *wc));
	if (cq->armed) {
		cq->armed = false;
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	}
}

/* With no DMA device, the addresses in a request are the kernel's own. */
static void *kctest_bytes(const struct ib_sge *sge)
{
	return (void *)(uintptr_t)sge->addr;
}

static void kctest_receive(struct kctest_qp *qp, u16 from, const struct ib_mad *mad)
{
	struct kctest_receive receive;
	struct ib_wc wc = {
		.qp = &qp->ibqp,
		.opcode = IB_WC_RECV,
		.src_qp = 1,
		.slid = from,
		.port_num = qp->ibqp.port,
		/* A datagram's buffer always begins with room for a GRH. */
		.byte_len = sizeof(struct ib_grh) + sizeof(*mad),
	};

	if (!kfifo_get(&qp->receives, &receive))
		return;
	wc.wr_cqe = receive.cqe;
	if (wc.byte_len > receive.buffer.length)
		wc.status = IB_WC_LOC_LEN_ERR;
	else
		memcpy(kctest_bytes(&receive.buffer) + sizeof(struct ib_grh), mad, sizeof(*mad));
	kctest_complete(qp->ibqp.recv_cq, &wc);
}

static void kctest_deliver(u16 from, u16 to, struct ib_mad *mad)
{
	struct kctest_qp *qp;

	if (kctest_remote_answer(to, mad))
		swap(from, to);
	list_for_each_entry(qp, &wire, on_wire) {
		if (qp->lid == to)
			kctest_receive(qp, from, mad);
	}
}

void kctest_inject(u16 from, u16 to, struct ib_mad *mad)
{
	spin_lock_irq(&wire_lock);
	kctest_deliver(from, to, mad);
	spin_unlock_irq(&wire_lock);
}

static void kctest_send(u16 from, const struct ib_send_wr *wr)
{
	const struct ib_sge *part;
	struct ib_mad mad = {};
	size_t len = 0;

	for (part = wr->sg_list; part < wr->sg_list + wr->num_sge; part++) {
		if (part->length > sizeof(mad) - len)
			return;
		memcpy((u8 *)&mad + len, kctest_bytes(part), part->length);
		len += part->length;
	}
	kctest_deliver(from, to_ah(ud_wr(wr)->ah)->dlid, &mad);
}

static int kctest_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			    const struct ib_send_wr **bad_wr)
{
	struct kctest_qp *from = to_qp(ibqp);
	unsigned long flags;

	if (ibqp->qp_type != IB_QPT_SMI && ibqp->qp_type != IB_QPT_GSI) {
		*bad_wr = wr;
		return -EOPNOTSUPP;
	}
	spin_lock_irqsave(&wire_lock, flags);
	for (; wr; wr = wr->next) {
		struct ib_wc sent = { .wr_cqe = wr->wr_cqe, .qp = ibqp, .opcode = IB_WC_SEND };

		if (from->lid)
			kctest_send(from->lid, wr);
		kctest_complete(ibqp->send_cq, &sent);
	}
	spin_unlock_irqrestore(&wire_lock, flags);
	return 0;
}

static int kctest_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			    const struct ib_recv_wr **bad_wr)
{
	struct kctest_qp *qp = to_qp(ibqp);

	/* Only QP1 receives anything, so the buffers of other QPs are not kept. */
	for (; qp->lid && wr; wr = wr->next) {
		struct kctest_receive receive = { .cqe = wr->wr_cqe, .buffer = wr->sg_list[0] };

		if (!kfifo_in_spinlocked(&qp->receives, &receive, 1, &wire_lock)) {
			*bad_wr = wr;
			return -ENOMEM;
		}
	}
	return 0;
}

static int kctest_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	return kfifo_out_spinlocked(&to_cq(cq)->completions, wc, count, &wire_lock);
}

static int kctest_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify)
{
	struct kctest_cq *cq = to_cq(ibcq);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&wire_lock, flags);
	cq->armed = true;
	missed = !kfifo_is_empty(&cq->completions);
	spin_unlock_irqrestore(&wire_lock, flags);
	return missed && (notify & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops kctest_wire_ops = {
	.create_ah = kctest_create_ah,
	.query_ah = kctest_query_ah,
	.destroy_ah = kctest_destroy_ah,
	.post_send = kctest_post_send,
	.post_recv = kctest_post_recv,
	.poll_cq = kctest_poll_cq,
	.req_notify_cq = kctest_req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, kctest_ah, ibah),
};
