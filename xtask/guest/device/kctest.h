/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * An RDMA device with no hardware behind it, so that tests can run the kernel's own ib_core,
 * ib_uverbs and ib_umad. It moves only MADs. Load it only in a guest that you will throw away.
 */
#ifndef KCTEST_H
#define KCTEST_H

#include <linux/kfifo.h>
#include <linux/version.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

#define KERNEL_SINCE(major, minor) (LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

#define KCTEST_DEVICES 2
#define KCTEST_MAX_PORTS 128
/* Higher ports have counters but no MAD layer, so that a device can have many cheaply. */
#define KCTEST_WIRED_PORTS 2

#if KERNEL_SINCE(5, 13)
typedef u32 kctest_port_t;
#else
typedef u8 kctest_port_t;
#endif

/* PortCounters' 17, then PortCountersExtended's 8. */
#define KCTEST_PMA_COUNTERS 25

struct kctest_port {
	atomic_t hwstats_reads;
	u64 pma[KCTEST_PMA_COUNTERS];
};

struct kctest_device {
	struct ib_device ibdev;
	unsigned int index;
	/* By port number. 0 stands for the device itself. */
	struct kctest_port ports[KCTEST_MAX_PORTS + 1];
};

struct kctest_ah {
	struct ib_ah ibah;
	u16 dlid;
};

struct kctest_cq {
	struct ib_cq ibcq;
	bool armed;
	DECLARE_KFIFO_PTR(completions, struct ib_wc);
};

struct kctest_receive {
	struct ib_cqe *cqe;
	struct ib_sge buffer;
};

struct kctest_qp {
	struct ib_qp ibqp;
	/* The port's LID for a QP1, the only kind of QP on the fabric; otherwise 0. */
	u16 lid;
	struct list_head on_wire;
	DECLARE_KFIFO_PTR(receives, struct kctest_receive);
};

#define to_device(pointer) container_of(pointer, struct kctest_device, ibdev)
#define to_ah(pointer) container_of(pointer, struct kctest_ah, ibah)
#define to_cq(pointer) container_of(pointer, struct kctest_cq, ibcq)
#define to_qp(pointer) container_of(pointer, struct kctest_qp, ibqp)

/* Each file defines one group of operations, and main.c sets them all on each device. */
extern const struct ib_device_ops kctest_port_ops;
extern const struct ib_device_ops kctest_verbs_ops;
extern const struct ib_device_ops kctest_wire_ops;
extern const struct ib_device_ops kctest_counters_ops;
extern const struct ib_device_ops kctest_hwstats_ops;
extern const struct ib_device_ops kctest_pma_ops;

enum kctest_path {
	KCTEST_UVERBS, KCTEST_HWSTATS, KCTEST_BOUND, KCTEST_PMA, KCTEST_ETHTOOL, KCTEST_PATHS
};

int kctest_ask_hardware(enum kctest_path path);

u16 kctest_lid(struct ib_device *ibdev, kctest_port_t port);

int kctest_plug(struct kctest_qp *qp, u16 lid, unsigned int receives);
void kctest_unplug(struct kctest_qp *qp);
void kctest_inject(u16 from, u16 to, struct ib_mad *mad);

bool kctest_remote_answer(u16 lid, struct ib_mad *mad);

bool kctest_is_mlx5(void);
int kctest_mlx5_read(struct ib_counters *counters, struct ib_counters_read_attr *attr,
		     struct uverbs_attr_bundle *attrs);

void kctest_init_pma(struct kctest_device *device);

int kctest_add_netdevs(void);
void kctest_remove_netdevs(void);

#endif
