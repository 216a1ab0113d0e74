/* CO-RE relocations that loaders resolve differently. */
#include "../common.h"

#define USER SEC("raw_tp/sys_exit") int user(void *ctx)
#define TYPED_USER SEC("tp_btf/sys_exit") int user(void *ctx)
#define TASK(flavour) ((struct task_struct___##flavour *)bpf_get_current_task_btf())

struct no_such_type { int member; } KERNEL;

PLAIN(bystander) { return 0; }

#ifdef VARIANT_missing_size
USER { out = bpf_core_type_size(struct no_such_type); return 0; }
#endif
#ifdef VARIANT_guarded_size
USER { if (bpf_core_type_exists(struct no_such_type)) out = bpf_core_type_size(struct no_such_type); return 0; }
#endif
#ifdef VARIANT_type_matches
USER { out = bpf_core_type_matches(struct no_such_type); return 0; }
#endif
#ifdef VARIANT_module_type
struct ib_uverbs_file { void *device; } KERNEL;
USER { out = (long)BPF_CORE_READ((struct ib_uverbs_file *)out, device); return 0; }
#endif

/* The kernel has `unsigned int flags` and `int pid`. */
#ifdef VARIANT_narrow_load
struct task_struct___narrow { unsigned short flags; } KERNEL;
TYPED_USER { out = TASK(narrow)->flags; return 0; }
#endif
#ifdef VARIANT_wide_load
struct task_struct___wide { unsigned long flags; } KERNEL;
TYPED_USER { out = TASK(wide)->flags; return 0; }
#endif
#ifdef VARIANT_guarded_signed_load
struct task_struct___signed { long pid; } KERNEL;
TYPED_USER { if (HAS_NEVER) out = TASK(signed)->pid; return 0; }
#endif

/* An amd64 kernel has this struct twice, with two sizes. */
#ifdef VARIANT_rivals
struct elf_thread_core_info { void *task; } KERNEL;
__noinline static long size(void) { return bpf_core_type_size(struct elf_thread_core_info); }
USER { out = size(); return 0; }
SEC("raw_tp/sys_exit") int agreeing(void *ctx) { out = bpf_core_field_offset(struct elf_thread_core_info, task); return 0; }
#endif
