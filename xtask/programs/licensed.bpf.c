/* What a licence that is not GPL-compatible bars. */
#define VARIANT_proprietary
#include "common.h"

SEC("lsm/file_open") int security_hook(void *ctx) { return 0; }

PLAIN(old_probe_read)
{
	long word;

	return bpf_probe_read(&word, sizeof(word), ctx);
}

PLAIN(reads_the_clock) { return bpf_ktime_get_ns() & 1; }
