/* Ways to keep a program from a member that the kernel lacks, and ways that only seem to. */
#include "common.h"

extern unsigned LINUX_KERNEL_VERSION __kconfig;
extern bool CONFIG_BPF_SYSCALL __kconfig __weak;
extern bool CONFIG_NO_SUCH_OPTION __kconfig __weak;
extern int CONFIG_HZ __kconfig __weak;
extern const void no_such_symbol __ksym __weak;

const volatile bool switched_off = 0;
const volatile int level = 3;
const volatile struct { int first, second; } pair = { 0, 1 };
bool writable;

PLAIN(old_state) { out = OLD_STATE; return 0; }
PLAIN(new_state) { out = NEW_STATE; return 0; }
PLAIN(either_state) { out = HAS_NEW_STATE ? NEW_STATE : OLD_STATE; return 0; }
PLAIN(wrong_way) { out = HAS_NEW_STATE ? OLD_STATE : NEW_STATE; return 0; }
PLAIN(by_version) { out = LINUX_KERNEL_VERSION >= KERNEL_VERSION(5, 14, 0) ? NEW_STATE : OLD_STATE; return 0; }
PLAIN(by_wrong_version) { out = LINUX_KERNEL_VERSION >= KERNEL_VERSION(6, 5, 0) ? NEW_STATE : OLD_STATE; return 0; }
PLAIN(by_size) { if (bpf_core_field_size(struct task_struct, pid) != 4) out = NEVER; return 0; }
PLAIN(by_option_that_is_on) { if (CONFIG_BPF_SYSCALL) out = NEVER; return 0; }
PLAIN(by_option_that_is_off) { if (CONFIG_NO_SUCH_OPTION) out = NEVER; return 0; }
PLAIN(by_number) { if (CONFIG_HZ < 10) out = NEVER; return 0; }
PLAIN(by_weak_symbol) { if (&no_such_symbol) out = NEVER; return 0; }
PLAIN(by_global) { if (switched_off) out = NEVER; return 0; }
PLAIN(by_arithmetic) { if ((level * 5 + 1) >> 2 != 4) out = NEVER; return 0; }
PLAIN(by_member_that_is_set) { if (pair.second) out = NEVER; return 0; }
PLAIN(by_writable_global) { if (writable) out = NEVER; return 0; }
PLAIN(by_chance) { if (bpf_get_prandom_u32() == 7) out = NEVER; return 0; }
PLAIN(by_range) { volatile __u64 low = bpf_get_prandom_u32() & 7; if (low > 100) out = NEVER; return 0; }
PLAIN(through_the_stack) { volatile long has = HAS_NEVER; bpf_ktime_get_ns(); if (has) out = NEVER; return 0; }
PLAIN(through_a_narrow_slot) { volatile int lacks = !HAS_NEVER; bpf_ktime_get_ns(); if (!lacks) out = NEVER; return 0; }
PLAIN(overwritten) { long has = HAS_NEVER; bpf_get_current_comm(&has, 8); if (has) out = NEVER; return 0; }

static __noinline long has_never(void) { return HAS_NEVER; }
static __noinline long read_if(long wanted) { return wanted ? NEVER : 0; }
__noinline long global_read_if(long wanted) { return wanted ? NEVER : 0; }

static __noinline long read_if_flagged(long flags) { return flags & 2 ? NEVER : flags; }

PLAIN(through_a_bit) { out = read_if_flagged((HAS_NEVER ? 2 : 0) | (bpf_get_prandom_u32() & 5)); return 0; }
PLAIN(through_a_result) { if (has_never()) out = NEVER; return 0; }
PLAIN(through_an_argument) { out = read_if(HAS_NEVER); return 0; }
PLAIN(through_a_true_argument) { out = read_if(!HAS_NEVER); return 0; }
/* A global function is verified by itself, for any argument. */
PLAIN(through_a_global_function) { out = global_read_if(HAS_NEVER); return 0; }
PLAIN(global_function_not_reached) { if (HAS_NEVER) out = global_read_if(1); return 0; }

PLAIN(after_a_loop)
{
	long has = HAS_NEVER;
#pragma nounroll
	for (int i = 0; i < 2000; i++)
		out += i;
	if (has)
		out = NEVER;
	return 0;
}

PLAIN(late_in_a_loop)
{
#pragma nounroll
	for (int i = 0; i < level * 100; i++)
		out = i == 250 ? NEVER : i;
	return 0;
}

static long each(__u32 index, void *context) { out = OLD_STATE; return 0; }
static long each_guarded(__u32 index, void *context) { if (HAS_NEVER) out = NEVER; return 0; }

PLAIN(in_a_callback) { bpf_loop(3, each, 0, 0); return 0; }
PLAIN(guarded_in_a_callback) { bpf_loop(3, each_guarded, 0, 0); return 0; }
