// SPDX-License-Identifier: MIT OR GPL-2.0
/* The parameters in /sys/module/kctest/parameters, with which a test makes the device misbehave. */

#include <linux/delay.h>
#include <linux/module.h>

#include "kctest.h"

static unsigned int fail_errno;
module_param(fail_errno, uint, 0644);
MODULE_PARM_DESC(fail_errno, "Fail each read with this errno, such as 5 for EIO");

static unsigned int delay_ms;
module_param(delay_ms, uint, 0644);
MODULE_PARM_DESC(delay_ms, "Sleep this long in each read");

static atomic_t sleepers;

static int kctest_get_sleepers(char *buffer, const struct kernel_param *param)
{
	return sprintf(buffer, "%d\n", atomic_read(&sleepers));
}

static int kctest_refuse_write(const char *value, const struct kernel_param *param)
{
	return -EPERM;
}

module_param_call(sleepers, kctest_refuse_write, kctest_get_sleepers, NULL, 0444);
MODULE_PARM_DESC(sleepers, "How many readers are asleep in the driver now");

static int kctest_warn(const char *value, const struct kernel_param *param)
{
	WARN_ON(true);
	return 0;
}

module_param_call(warn, kctest_warn, NULL, NULL, 0200);
MODULE_PARM_DESC(warn, "Raise a kernel warning when written, to test that the lab notices");

/* Stands for the firmware command behind a real read, which sleeps and can fail. */
int kctest_ask_hardware(void)
{
	unsigned int delay = READ_ONCE(delay_ms);

	if (delay) {
		atomic_inc(&sleepers);
		/* Interruptible, so that a killed reader does not hold up the end of a test. */
		msleep_interruptible(delay);
		atomic_dec(&sleepers);
	}
	return -(int)min_t(unsigned int, READ_ONCE(fail_errno), MAX_ERRNO);
}
