/* Maps that some kernels do not create. Each takes an object, as all of an object's are created. */
#include "common.h"

#define MAP(kind, flags, key, value) \
	struct { __uint(type, kind); __uint(map_flags, flags); __uint(max_entries, 1); \
		 __uint(key_size, key); __uint(value_size, value); } map SEC(".maps")

enum { HASH = 1, ARRAY = 2, PERCPU_ARRAY = 6, ARRAY_OF_MAPS = 12, NO_PREALLOC = 1 };

#ifdef VARIANT_long_key
MAP(HASH, 0, 520, 8);
#endif
#ifdef VARIANT_wide_index
MAP(ARRAY, 0, 8, 8);
#endif
#ifdef VARIANT_large_per_cpu_value
MAP(PERCPU_ARRAY, 0, 4, 40000);
#endif
#ifdef VARIANT_foreign_flag
MAP(ARRAY, NO_PREALLOC, 4, 8);
#endif
#ifdef VARIANT_inner_lock
struct bpf_spin_lock { __u32 val; };
struct locked { struct bpf_spin_lock lock; int count; };
struct inner { __uint(type, ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, struct locked); } inner SEC(".maps");
struct { __uint(type, ARRAY_OF_MAPS); __uint(max_entries, 1); __type(key, int); __array(values, struct inner); } map SEC(".maps");
#endif

PLAIN(beside_the_map) { return 0; }
