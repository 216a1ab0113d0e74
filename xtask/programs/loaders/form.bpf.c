/* Ways of writing an object that some loader refuses. Each variant has one, and a bystander. */
#include "../common.h"

#define USES(map) SEC("raw_tp/sys_exit") int user(void *ctx) { int key = 0; out = !bpf_map_lookup_elem(&map, &key); return 0; }
#define HASH __uint(type, 1); __uint(max_entries, 1); __type(key, int)

PLAIN(bystander) { return 0; }

#ifdef VARIANT_static_program
SEC("raw_tp/sys_exit") static int user(void *ctx) { return 0; }
#endif
#ifdef VARIANT_tc
SEC("tc") int user(void *ctx) { return 0; }
#endif
#ifdef VARIANT_prefix
SEC("xdp_filter") int user(void *ctx) { return 2; }
#endif
#ifdef VARIANT_bss_suffix
long apart SEC(".bss.apart");
SEC("raw_tp/sys_exit") int user(void *ctx) { apart++; return 0; }
#endif
#ifdef VARIANT_own_section
long apart SEC("own") = 1;
SEC("raw_tp/sys_exit") int user(void *ctx) { apart++; return 0; }
#endif

#ifdef VARIANT_legacy_map
struct { unsigned type, key_size, value_size, max_entries, flags, id; } map SEC("maps") = { 1, 4, 4, 1 };
USES(map)
#endif
#ifdef VARIANT_extended_map
struct { unsigned type, key_size, value_size, max_entries, flags, id; } map SEC("maps") = { 1, 4, 4, 1, 0, 7 };
USES(map)
#endif
#ifdef VARIANT_weak_map
struct { HASH; __type(value, int); } map SEC(".maps") __weak;
USES(map)
#endif
#ifdef VARIANT_numa_node
struct { HASH; __type(value, int); __uint(numa_node, 0); } map SEC(".maps");
USES(map)
#endif
#ifdef VARIANT_unknown_member
struct { HASH; __type(value, int); __uint(colour, 1); } map SEC(".maps");
USES(map)
#endif
#ifdef VARIANT_wide_member
struct { HASH; __type(value, int); __ulong(map_extra, 0); } map SEC(".maps");
USES(map)
#endif
#ifdef VARIANT_half_typed
struct { HASH; __uint(value_size, 4); } map SEC(".maps");
USES(map)
#endif
#ifdef VARIANT_float
struct { HASH; __type(value, struct { float mean; }); } map SEC(".maps");
USES(map)
#endif
#ifdef VARIANT_ring_size
struct { __uint(type, 27); __uint(max_entries, 5000); } map SEC(".maps");
#endif
#ifdef VARIANT_unsized
struct { __uint(type, 7); __uint(max_entries, 1); __uint(key_size, 4); } map SEC(".maps");
#endif
#ifdef VARIANT_task_storage
struct { __uint(type, 29); __uint(map_flags, 1); __type(key, int); __type(value, int); } map SEC(".maps");
#endif

/* A global function may take a pointer from Linux 5.12 on, and a static one always may. */
struct pair { int first, second; };
#define SUMS(attributes) \
	attributes __noinline int sum(struct pair *pair) { return pair ? pair->first + pair->second : 0; } \
	SEC("raw_tp/sys_exit") int user(void *ctx) { struct pair pair = { out, 1 }; out = sum(&pair); return 0; }
#ifdef VARIANT_hidden
SUMS(__hidden)
#endif
#ifdef VARIANT_global_function
SUMS()
#endif
