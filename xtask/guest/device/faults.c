// SPDX-License-Identifier: MIT OR GPL-2.0
/* Fault injection and call counts for every read path, in /sys/module/kctest/parameters. */

#include <linux/module.h>
#include <linux/wait.h>

#include "kctest.h"

static unsigned int fail_errno;
module_param(fail_errno, uint, 0644);
MODULE_PARM_DESC(fail_errno, "Fail each read with this errno, such as 5 for EIO");

static unsigned int delay_ms;
static DECLARE_WAIT_QUEUE_HEAD(delay_changed);

static int kctest_set_delay(const char *value, const struct kernel_param *param)
{
	int err = param_set_uint(value, param);

	wake_up_all(&delay_changed);
	return err;
}

module_param_call(delay_ms, kctest_set_delay, param_get_uint, &delay_ms, 0644);
MODULE_PARM_DESC(delay_ms, "Sleep this long in each read; 0 also wakes those asleep");

static int kctest_get_count(char *buffer, const struct kernel_param *param)
{
	return sprintf(buffer, "%d\n", atomic_read((atomic_t *)param->arg));
}

static int kctest_refuse_write(const char *value, const struct kernel_param *param)
{
	return -EPERM;
}

#define COUNT_PARAM(name, count, description)                                       \
	module_param_call(name, kctest_refuse_write, kctest_get_count, count, 0444); \
	MODULE_PARM_DESC(name, description)

static atomic_t sleepers;
static atomic_t calls[KCTEST_PATHS];

COUNT_PARAM(sleepers, &sleepers, "How many readers are asleep in the driver now");
COUNT_PARAM(uverbs_calls, &calls[KCTEST_UVERBS], "How often read_counters was called");
COUNT_PARAM(hwstats_calls, &calls[KCTEST_HWSTATS], "How often get_hw_stats was called");
COUNT_PARAM(bound_calls, &calls[KCTEST_BOUND], "How often counter_update_stats was called");
COUNT_PARAM(pma_calls, &calls[KCTEST_PMA], "How many requests the PMA has had");

static int kctest_warn(const char *value, const struct kernel_param *param)
{
	WARN_ON(true);
	return 0;
}

module_param_call(warn, kctest_warn, NULL, NULL, 0200);
MODULE_PARM_DESC(warn, "Raise a kernel warning when written, to test that the lab notices");

/* Simulates the firmware command behind a real read, which can sleep and fail. */
int kctest_ask_hardware(enum kctest_path path)
{
	unsigned int delay = READ_ONCE(delay_ms);

	atomic_inc(&calls[path]);
	if (delay) {
		atomic_inc(&sleepers);
		/* Interruptible, so that a killed reader does not hold up the end of a test. */
		wait_event_interruptible_timeout(delay_changed, !READ_ONCE(delay_ms),
						 msecs_to_jiffies(delay));
		atomic_dec(&sleepers);
	}
	return -(int)min_t(unsigned int, READ_ONCE(fail_errno), MAX_ERRNO);
}
