/* Hooks and helpers that the kernel restricts by a list, and programs that read the wrong thing. */
#include "common.h"
#include "bpf_tracing.h"

#define EMPTY(section, name) SEC(section) int name(void *ctx) { return 0; }

EMPTY("fmod_ret/bpf_modify_return_test", modifies_a_listed_function)
EMPTY("fentry.s/bpf_fentry_test1", sleeps_on_a_listed_function)
EMPTY("fentry.s/bpf_modify_return_test", sleeps_on_an_atomic_one)
EMPTY("fmod_ret/__x64_sys_sync_file_range", modifies_a_system_call)
EMPTY("fexit/do_exit", after_no_return)
EMPTY("fentry/release_pages", on_a_union_argument)
EMPTY("lsm/ismaclabel", on_a_disabled_hook)
EMPTY("lsm.s/inode_removexattr", sleeps_on_a_later_hook)
EMPTY("fentry/bpf_lsm_file_open", on_a_security_stub)
EMPTY("kprobe/__x64_sys_sync", on_an_alias)
EMPTY("kprobe/vfs_read+2", inside_an_instruction)
EMPTY("kprobe/ib_core:ib_register_device", names_a_module)
EMPTY("iter.s/task", sleeps_in_an_iterator)

SEC("fentry/vfs_read") int asks_for_the_result(void *ctx)
{
	__u64 result;

	out = bpf_get_func_ret(ctx, &result);
	return 0;
}

PLAIN(asks_for_the_address)
{
	out = bpf_get_func_ip(ctx);
	return 0;
}

/* As in Linux 5.10. */
SEC("fexit/udp_recvmsg")
int BPF_PROG(reads_the_flags, void *sk, void *msg, long len, int noblock, int flags)
{
	out = flags;
	return 0;
}

/* As in Linux 6.1. */
enum iter_type { ITER_IOVEC, ITER_KVEC, ITER_BVEC };
enum iter_type last_type;

PLAIN(compares_with_a_constant)
{
	out = last_type == ITER_KVEC;
	return 0;
}

PLAIN(compares_with_nothing)
{
	out = last_type;
	return 0;
}
