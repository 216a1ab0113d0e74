/* Attach targets that loaders find differently. */
#include "../common.h"

#define HOOK(section, name) SEC(section) int name(void *ctx) { return 0; }

HOOK("kprobe/vfs_read", plain)
HOOK("kprobe/sys_openat", without_prefix)
HOOK("kprobe/just_a_label", labelled)
HOOK("tp/sched/sched_switch/old", suffixed)
HOOK("tp/sched_switch", without_system)
HOOK("kprobe/ib_core:ib_register_device", kprobe_with_module)
HOOK("fentry/ib_core:ib_register_device", fentry_with_module)
HOOK("fentry/ib_register_device", fentry_in_module)
