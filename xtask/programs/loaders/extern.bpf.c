/* External symbols that loaders resolve differently. */
#include "../common.h"

#define USER SEC("tp_btf/sys_exit") int user(void *ctx)

PLAIN(bystander) { return 0; }

#ifdef VARIANT_option
extern int CONFIG_HZ __kconfig;
USER { out = CONFIG_HZ; return 0; }
#endif
#ifdef VARIANT_weak_option
extern int CONFIG_HZ __kconfig __weak;
USER { out = CONFIG_HZ; return 0; }
#endif
#ifdef VARIANT_absent_option
extern int CONFIG_HZ __kconfig, CONFIG_NO_SUCH_OPTION __kconfig;
USER { out = CONFIG_HZ; return 0; }
SEC("raw_tp/sys_exit") int other_user(void *ctx) { out = CONFIG_NO_SUCH_OPTION; return 0; }
#endif
#ifdef VARIANT_char_option
extern char CONFIG_BPF __kconfig;
USER { out = CONFIG_BPF; return 0; }
#endif
#ifdef VARIANT_typedef_version
extern __u32 LINUX_KERNEL_VERSION __kconfig;
USER { out = LINUX_KERNEL_VERSION; return 0; }
#endif
#ifdef VARIANT_cookie
extern _Bool LINUX_HAS_BPF_COOKIE __kconfig;
USER { out = LINUX_HAS_BPF_COOKIE; return 0; }
#endif

#ifdef VARIANT_void_symbol
extern void vfs_read __ksym;
USER { out = (long)&vfs_read; return 0; }
#endif
#ifdef VARIANT_const_symbol
extern const void vfs_read __ksym;
USER { out = (long)&vfs_read; return 0; }
#endif

#ifdef VARIANT_absent_kfunc
void no_such_kfunc(void) __ksym;
USER { no_such_kfunc(); return 0; }
#endif
#ifdef VARIANT_flavoured_kfunc
void bpf_rcu_read_lock___own(void) __ksym;
void bpf_rcu_read_unlock___own(void) __ksym;
USER { bpf_rcu_read_lock___own(); bpf_rcu_read_unlock___own(); return 0; }
#endif
#ifdef VARIANT_mismatched_kfunc
void bpf_rcu_read_lock(int, int) __ksym __weak;
USER { if (bpf_ksym_exists(bpf_rcu_read_lock)) bpf_rcu_read_lock(1, 2); return 0; }
#endif
