/* What makes a whole object fail, and so takes an object each. */
#include "common.h"

#define MAP(kind, flags, entries) \
	struct { __uint(type, kind); __uint(map_flags, flags); __uint(max_entries, entries); \
		 __type(key, int); __type(value, long); } map SEC(".maps")

#ifdef VARIANT_task_storage
MAP(29, 1, 0);
#endif
#ifdef VARIANT_cgroup_storage
MAP(32, 1, 0);
#endif
#ifdef VARIANT_preallocated_storage
MAP(29, 0, 0);
#endif
#ifdef VARIANT_timer
struct bpf_timer { __u64 opaque[2]; } __attribute__((aligned(8)));
struct timed { struct bpf_timer timer; };
struct { __uint(type, 2); __uint(max_entries, 1); __type(key, int); __type(value, struct timed); } timers SEC(".maps");
#endif

PLAIN(uses_it)
{
#ifdef VARIANT_proprietary
	out = bpf_get_current_task();
#endif
#ifdef VARIANT_absent_option
	extern int CONFIG_NO_SUCH_OPTION __kconfig;
	out = CONFIG_NO_SUCH_OPTION;
#endif
#ifdef VARIANT_narrow_option
	extern unsigned char CONFIG_NR_CPUS __kconfig;
	out = CONFIG_NR_CPUS;
#endif
#ifdef VARIANT_timer
	int key = 0;
	struct timed *timed = bpf_map_lookup_elem(&timers, &key);
	if (timed)
		bpf_timer_init(&timed->timer, &timers, 1);
#endif
#ifdef VARIANT_symbol
	extern const void jiffies __ksym;
	out = (long)&jiffies;
#endif
#ifdef VARIANT_absent_symbol
	extern const void no_such_symbol __ksym;
	out = (long)&no_such_symbol;
#endif
#ifdef VARIANT_typed_symbol
	extern const unsigned long process_counts __ksym;
	out = *(unsigned long *)bpf_this_cpu_ptr(&process_counts);
#endif
#ifdef VARIANT_mistyped_symbol
	extern const struct task_struct process_counts __ksym;
	out = (long)&process_counts;
#endif
#ifdef VARIANT_absent_kfunc
	extern void no_such_kfunc(void) __ksym;
	if (HAS_NEVER)
		no_such_kfunc();
#endif
	return 0;
}

PLAIN(bystander) { return 0; }
