// SPDX-License-Identifier: MIT OR GPL-2.0
/* Registers kctest0 and kctest1. With two devices, a test can detect a wrong device name. */

#include <linux/module.h>

#include "kctest.h"

#define NODE_GUID_BASE 0x0200000000000001ULL

static unsigned int ports = 2;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "How many ports each device has");

static unsigned int name_offset = offsetof(struct ib_device, name);
module_param(name_offset, uint, 0444);
MODULE_PARM_DESC(name_offset, "The offset of ib_device.name, which shows whose layout is in use");

static struct kctest_device *devices[KCTEST_DEVICES];

/* node_exporter reads no counter of a device that lacks these files. */
static ssize_t kctest_show_name(struct device *device, struct device_attribute *attr, char *buffer)
{
	return sprintf(buffer, KBUILD_MODNAME "\n");
}

static DEVICE_ATTR(board_id, 0444, kctest_show_name, NULL);
static DEVICE_ATTR(hca_type, 0444, kctest_show_name, NULL);
static struct attribute *kctest_attrs[] = { &dev_attr_board_id.attr, &dev_attr_hca_type.attr, NULL };
static const struct attribute_group kctest_group = { .attrs = kctest_attrs };

static const struct ib_device_ops kctest_driver_ops = {
#if KERNEL_SINCE(5, 14)
	.device_group = &kctest_group,
#endif
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = 1,
};

/* Later kernels allow every command that the device has the operations for. */
static void kctest_allow_commands(struct ib_device *ibdev)
{
#if !KERNEL_SINCE(5, 11)
	ibdev->uverbs_cmd_mask = BIT_ULL(IB_USER_VERBS_CMD_GET_CONTEXT) |
				 BIT_ULL(IB_USER_VERBS_CMD_ALLOC_PD) |
				 BIT_ULL(IB_USER_VERBS_CMD_CREATE_CQ) |
				 BIT_ULL(IB_USER_VERBS_CMD_CREATE_QP) |
				 BIT_ULL(IB_USER_VERBS_CMD_MODIFY_QP) |
				 BIT_ULL(IB_USER_VERBS_CMD_DESTROY_QP);
	ibdev->uverbs_ex_cmd_mask = BIT_ULL(IB_USER_VERBS_EX_CMD_CREATE_FLOW);
#endif
}

static int kctest_add(unsigned int index)
{
	struct kctest_device *device = ib_alloc_device(kctest_device, ibdev);
	struct ib_device *ibdev;
	int err;

	if (!device)
		return -ENOMEM;

	device->index = index;
	ibdev = &device->ibdev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = cpu_to_be64(NODE_GUID_BASE + index);
	ibdev->phys_port_cnt = ports;
	ibdev->num_comp_vectors = 1;
	kctest_init_pma(device);
	kctest_allow_commands(ibdev);
#if !KERNEL_SINCE(5, 14)
	rdma_set_device_sysfs_group(ibdev, &kctest_group);
#endif
	ib_set_device_ops(ibdev, &kctest_driver_ops);
	ib_set_device_ops(ibdev, &kctest_port_ops);
	ib_set_device_ops(ibdev, &kctest_verbs_ops);
	ib_set_device_ops(ibdev, &kctest_wire_ops);
	ib_set_device_ops(ibdev, &kctest_counters_ops);
	ib_set_device_ops(ibdev, &kctest_hwstats_ops);
	ib_set_device_ops(ibdev, &kctest_pma_ops);

	err = ib_register_device(ibdev, "kctest%d", NULL);
	if (err) {
		ib_dealloc_device(ibdev);
		return err;
	}
	devices[index] = device;
	return 0;
}

static void kctest_remove_all(void)
{
	unsigned int i;

	kctest_remove_netdevs();
	for (i = 0; i < ARRAY_SIZE(devices) && devices[i]; i++) {
		ib_unregister_device(&devices[i]->ibdev);
		ib_dealloc_device(&devices[i]->ibdev);
	}
}

static int __init kctest_init(void)
{
	unsigned int i;
	int err = 0;

	if (ports < 1 || ports > KCTEST_MAX_PORTS)
		return -EINVAL;
	for (i = 0; i < ARRAY_SIZE(devices) && !err; i++)
		err = kctest_add(i);
	err = err ?: kctest_add_netdevs();
	if (err)
		kctest_remove_all();
	return err;
}

module_init(kctest_init);
module_exit(kctest_remove_all);

MODULE_DESCRIPTION("RDMA devices with known counters, for kcompat's tests");
MODULE_LICENSE("Dual MIT/GPL");
