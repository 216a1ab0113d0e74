/* Prints the latency in ns of a perf event read, an unrelated read and an unrelated ioctl. */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/perf_event.h>

/* Batches are short, so that few are interrupted. The median discards those that are. */
#define BATCHES 51
#define CALLS 25
/* Between batches, so that a tracer can empty its buffer. */
#define PAUSE_US 5000

static int compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long cost(int file, int is_ioctl)
{
	long times[BATCHES], word;

	for (int batch = 0; batch < BATCHES; batch++) {
		long start = nanoseconds();

		for (int call = 0; call < CALLS; call++)
			if ((is_ioctl ? ioctl(file, FIOCLEX) : read(file, &word, sizeof(word))) < 0)
				err(1, "a call failed");
		times[batch] = (nanoseconds() - start) / CALLS;
		usleep(PAUSE_US);
	}
	qsort(times, BATCHES, sizeof(*times), compare);
	return times[BATCHES / 2];
}

int main(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
	};
	int event = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0), zero = open("/dev/zero", O_RDONLY);
	long traced = cost(event, 0), unrelated = cost(zero, 0);

	printf("%ld %ld %ld\n", traced, unrelated, cost(zero, 1));
	return 0;
}
