/* Empty programs on the hooks that every read and ioctl passes, to measure kcompat's against. */
#include "common.h"

SEC("fexit/vfs_read") int after_read(void *ctx) { return 0; }
SEC("fexit/__x64_sys_ioctl") int after_ioctl(void *ctx) { return 0; }
