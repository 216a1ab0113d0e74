/* Reads software perf events in every read_format, with valid and invalid buffers. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "line.h"

#define FORMAT_LOST (1 << 4)
#define FORMATS 32
#define MAX_WORDS 2048

static const struct {
	uint64_t config;
	const char *name;
} kinds[] = {
	{ PERF_COUNT_SW_TASK_CLOCK, "task-clock" },
	{ PERF_COUNT_SW_PAGE_FAULTS, "page-faults" },
	{ PERF_COUNT_SW_CONTEXT_SWITCHES, "context-switches" },
};
#define KINDS (sizeof(kinds) / sizeof(*kinds))

static const char *step;
static uint64_t buffers[3][MAX_WORDS];

/* The nth event of a group is of the nth kind. */
static int open_event(size_t position, uint64_t format, int leader)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER0,
		.config = kinds[position % KINDS].config,
		.read_format = format,
		.disabled = leader < 0,
	};

	return syscall(SYS_perf_event_open, &attr, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

/* Opens a group of up to `size` events, generates activity, and returns how many it opened. */
static size_t open_group(int *events, size_t size, uint64_t format)
{
	size_t count = 0;

	while (count < size && (events[count] = open_event(count, format, count ? *events : -1)) >= 0)
		count++;
	if (count < size && errno != E2BIG && !(errno == EINVAL && format & FORMAT_LOST))
		err(1, "perf_event_open");
	if (count) {
		ioctl(*events, PERF_EVENT_IOC_ENABLE, 0);
		munmap(mmap(NULL, 1 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
		       1 << 16);
		usleep(1);
	}
	return count;
}

static void close_group(const int *events, size_t count)
{
	while (count--)
		close(events[count]);
}

/* Prints what a read of the event at `position` of its group put in `words`. */
static void print_read(uint64_t format, size_t position, const uint64_t *words, int error)
{
	int is_group = !!(format & PERF_FORMAT_GROUP), has_id = !!(format & PERF_FORMAT_ID);
	size_t count = error ? 0 : is_group ? words[0] : 1;
	size_t stride = 1 + has_id + !!(format & FORMAT_LOST);
	const uint64_t *next = words + 1;

	begin_line(step);
	print_number("read_format", format);
	print_error(error);
	if (!error && format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		print_number("time_enabled", *next++);
	if (!error && format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		print_number("time_running", *next++);
	print_numbers("values", is_group ? next++ : words, count, stride);
	if (has_id)
		print_numbers("ids", next++, count, stride);
	if (format & FORMAT_LOST)
		print_numbers("losts", next, count, stride);
	printf(",\"names\":[");
	for (size_t i = 0; i < count; i++)
		printf("%s\"%s\"", i ? "," : "", kinds[(is_group ? i : position) % KINDS].name);
	putchar(']');
	end_line();
}

static ssize_t read_event(const int *events, size_t position, uint64_t format, void *into, size_t len)
{
	ssize_t got = read(events[position], into, len);

	print_read(format, position, into, got < 0 ? errno : 0);
	return got;
}

/* A kernel that lacks PERF_FORMAT_LOST opens none of the formats that have it. */
static void step_formats(void)
{
	for (uint64_t format = 0; format < FORMATS; format++) {
		int events[KINDS];

		if (!open_group(events, KINDS, format))
			continue;
		read_event(events, 0, format, buffers[0], sizeof(buffers[0]));
		size_t size = read_event(events, 1, format, buffers[0], sizeof(buffers[0]));

		/* The third buffer is not filled, so readv() stops before the fourth. */
		struct iovec vector[] = {
			{ buffers[0], size }, { buffers[1], size }, { buffers[2], size + 8 }, { NULL, size }
		};
		if (readv(events[2], vector, 4) != (ssize_t)(3 * size))
			err(1, "readv");
		for (int i = 0; i < 3; i++)
			print_read(format, 2, buffers[i], 0);
		close_group(events, KINDS);
	}
}

static void step_largest(void)
{
	static int events[MAX_WORDS + 1];
	struct rlimit files = { 2 * MAX_WORDS, 2 * MAX_WORDS };

	setrlimit(RLIMIT_NOFILE, &files);
	size_t count = open_group(events, MAX_WORDS + 1, PERF_FORMAT_GROUP);

	read_event(events, 0, PERF_FORMAT_GROUP, buffers, sizeof(buffers));
	close_group(events, count);
}

static void step_faults(void)
{
	int event;

	open_group(&event, 1, 0);
	/* mmap() also calls security_perf_event_read(), but must not be recorded as a read. */
	munmap(mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, event, 0), getpagesize());
	read_event(&event, 0, 0, buffers[0], 4);
	read_event(&event, 0, 0, bad_address, 8);

	/* readv() returns the length of the first buffer, and drops the second one's error. */
	struct iovec too_short[] = { { buffers[0], 8 }, { buffers[1], 4 } };
	struct iovec unmapped[] = { { buffers[1], 8 }, { bad_address, 8 } };
	if (readv(event, too_short, 2) != 8 || readv(event, unmapped, 2) != 8)
		err(1, "readv");
	print_read(0, 0, buffers[0], 0);
	print_read(0, 0, buffers[0], ENOSPC);
	print_read(0, 0, buffers[1], 0);
	print_read(0, 0, buffers[1], EFAULT);
	close(event);
}

static void step_spin(uint64_t count)
{
	int event;

	open_group(&event, 1, 0);
	while (count--) {
		if (read(event, buffers[0], 8) != 8)
			err(1, "read");
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		step = argv[i];
		if (strcmp(step, "formats") == 0)
			step_formats();
		else if (strcmp(step, "largest") == 0)
			step_largest();
		else if (strcmp(step, "faults") == 0)
			step_faults();
		else if (strncmp(step, "spin:", 5) == 0)
			step_spin(parse_number(step + 5));
		else
			errx(2, "usage: perf-reader [formats] [largest] [faults] [spin:COUNT]");
	}
	return 0;
}
