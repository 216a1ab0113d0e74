/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * An RDMA device with no hardware behind it, so that tests can run the kernel's own ib_core and
 * ib_uverbs. It moves no data. Load it only in a guest that you will throw away.
 */
#ifndef KCTEST_H
#define KCTEST_H

#include <linux/version.h>
#include <rdma/ib_verbs.h>

#define KERNEL_SINCE(major, minor) (LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

#if KERNEL_SINCE(5, 13)
typedef u32 kctest_port_t;
#else
typedef u8 kctest_port_t;
#endif

/* Each file brings the operations of its own job, and main.c gives them all to each device. */
extern const struct ib_device_ops kctest_port_ops;
extern const struct ib_device_ops kctest_verbs_ops;
extern const struct ib_device_ops kctest_counters_ops;

int kctest_ask_hardware(void);

#endif
