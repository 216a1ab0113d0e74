/* Mistakes that are the program's own, and the same on every kernel. */
#include "common.h"

struct task_struct___wide { long pid; } KERNEL;
struct task_struct___pointer { void *pid; } KERNEL;

PLAIN(wrong_size) { out = BPF_CORE_READ(CURRENT(task_struct___wide), pid); return 0; }
PLAIN(wrong_kind) { out = (long)BPF_CORE_READ(CURRENT(task_struct___pointer), pid); return 0; }
PLAIN(scalar_as_pointer) { out = *(long *)bpf_get_current_task(); return 0; }
PLAIN(no_such_opcode) { asm volatile(".byte 0xff, 0, 0, 0, 0, 0, 0, 0"); return 0; }

#define LEVEL(name, next) static __noinline long name(void) { return next() + out; }
#define FOUR_LEVELS(name, next) LEVEL(name##3, next) LEVEL(name##2, name##3) LEVEL(name##1, name##2) LEVEL(name, name##1)

FOUR_LEVELS(fifth, bpf_ktime_get_ns)
FOUR_LEVELS(fourth, fifth)
FOUR_LEVELS(third, fourth)
FOUR_LEVELS(second, third)
FOUR_LEVELS(first, second)

/* Deeper than kcompat follows. Its target is absent, so that it fails unless a config gives another. */
SEC("kprobe/no_such_function") int deep_calls(void *ctx) { out = first(); return 0; }
