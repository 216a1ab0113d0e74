// SPDX-License-Identifier: MIT OR GPL-2.0
/* The interfaces kcnet0 and kcnet1: what `ethtool -S` reads. No two values are ever equal. */

#include <linux/etherdevice.h>
#include <linux/ethtool.h>

#include "kctest.h"

/* kcnet1 has more than 64 KiB of values, as an adapter with many queues does. */
static const unsigned int stat_counts[] = { 3, 8500 };
static struct net_device *netdevs[ARRAY_SIZE(stat_counts)];

static u64 kctest_next_value(void)
{
	static atomic_t count;
	u64 value = atomic_inc_return(&count);

	/* Every other one is above 2^63. */
	return value | value << 63;
}

static int kctest_begin(struct net_device *netdev)
{
	return kctest_ask_hardware(KCTEST_ETHTOOL);
}

/* node_exporter takes the number of statistics from this request. */
static void kctest_get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, KBUILD_MODNAME, sizeof(info->driver));
}

static int kctest_get_sset_count(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? (int)stat_counts[netdev->dev_port] : -EOPNOTSUPP;
}

static void kctest_get_strings(struct net_device *netdev, u32 set, u8 *names)
{
	unsigned int i;

	for (i = 0; i < stat_counts[netdev->dev_port]; i++)
		snprintf(names + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN, "net%u_stat%u",
			 netdev->dev_port, i);
}

static void kctest_get_stats(struct net_device *netdev, struct ethtool_stats *request, u64 *values)
{
	unsigned int i;

	for (i = 0; i < stat_counts[netdev->dev_port]; i++)
		values[i] = kctest_next_value();
}

#if KERNEL_SINCE(5, 13)
/* Sets every statistic in a group's struct. The core has marked them all as not set. */
static void kctest_fill(void *group, size_t size)
{
	u64 *word;

	for (word = group; (void *)word < group + size; word++) {
		if (*word == ETHTOOL_STAT_NOT_SET)
			*word = kctest_next_value();
	}
}

static void kctest_get_phy(struct net_device *netdev, struct ethtool_eth_phy_stats *group)
{
	kctest_fill(group, sizeof(*group));
}

static void kctest_get_mac(struct net_device *netdev, struct ethtool_eth_mac_stats *group)
{
	kctest_fill(group, sizeof(*group));
}

static void kctest_get_ctrl(struct net_device *netdev, struct ethtool_eth_ctrl_stats *group)
{
	kctest_fill(group, sizeof(*group));
}

static void kctest_get_rmon(struct net_device *netdev, struct ethtool_rmon_stats *group,
			    const struct ethtool_rmon_hist_range **ranges)
{
	static const struct ethtool_rmon_hist_range buckets[] = {
		{ 0, 64 }, { 65, 127 }, { 128, 0 }, {}
	};

	kctest_fill(group, sizeof(*group));
	*ranges = buckets;
}
#endif

static const struct ethtool_ops kctest_ethtool_ops = {
	.begin = kctest_begin,
	.get_drvinfo = kctest_get_drvinfo,
	.get_sset_count = kctest_get_sset_count,
	.get_strings = kctest_get_strings,
	.get_ethtool_stats = kctest_get_stats,
#if KERNEL_SINCE(5, 13)
	.get_eth_phy_stats = kctest_get_phy,
	.get_eth_mac_stats = kctest_get_mac,
	.get_eth_ctrl_stats = kctest_get_ctrl,
	.get_rmon_stats = kctest_get_rmon,
#endif
};

static netdev_tx_t kctest_drop(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops kctest_netdev_ops = { .ndo_start_xmit = kctest_drop };

int kctest_add_netdevs(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(netdevs); i++) {
		struct net_device *netdev = alloc_netdev(0, "kcnet%d", NET_NAME_ENUM, ether_setup);
		int err;

		if (!netdev)
			return -ENOMEM;
		netdev->dev_port = i;
		netdev->netdev_ops = &kctest_netdev_ops;
		netdev->ethtool_ops = &kctest_ethtool_ops;
		err = register_netdev(netdev);
		if (err) {
			free_netdev(netdev);
			return err;
		}
		netdevs[i] = netdev;
	}
	return 0;
}

void kctest_remove_netdevs(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(netdevs) && netdevs[i]; i++) {
		unregister_netdev(netdevs[i]);
		free_netdev(netdevs[i]);
	}
}
