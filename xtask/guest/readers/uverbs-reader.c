/* Reads flow counters as ibv_read_counters() does, with valid and invalid requests. */
#define _GNU_SOURCE
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_verbs.h>

#include "line.h"
#include "uverbs.h"

/* An attribute's length has 16 bits. */
#define MAX_BYTES UINT16_MAX
#define MAX_COUNTERS (MAX_BYTES / sizeof(uint64_t))
/* The number of counters that a step reads if it takes no count. */
#define FEW_COUNTERS 2
#define I386_NR_IOCTL 54

/* One read call. Fields left at zero give libibverbs' behaviour. */
struct call {
	uint32_t handle;
	uint16_t bytes;
	uint64_t flags;
	bool omit_flags;
	bool bad_buffer;
	/* Makes the system call, and returns 0 or an errno. */
	int (*enter)(union uverbs_request *request);
};

/* Memory that a 32-bit caller can point to. */
struct low_memory {
	union uverbs_request request;
	uint64_t values[MAX_COUNTERS + 1];
};

static const char *device = "kctest0";
static const char *step_name;
static int fd;

static void *map(size_t size, int protection, int flags, int file)
{
	void *memory = mmap(NULL, size, protection, MAP_PRIVATE | flags, file, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static int enter_native(union uverbs_request *request)
{
	return ioctl(fd, RDMA_VERBS_IOCTL, request) < 0 ? errno : 0;
}

#ifdef __x86_64__
static int enter_compat(union uverbs_request *request)
{
	int result;

	__asm__ volatile("int $0x80"
			 : "=a"(result)
			 : "0"(I386_NR_IOCTL), "b"(fd), "c"(RDMA_VERBS_IOCTL), "d"(request)
			 : "memory", "cc", "r8", "r9", "r10", "r11");
	return -result;
}
#else
/* On other architectures, only a 32-bit program can use the compat entry. */
#define enter_compat enter_native
#define MAP_32BIT 0
#endif

/* The kernel faults the request in; a probe at the system call's entry cannot. */
static int enter_cold(union uverbs_request *request)
{
	int file = memfd_create("request", MFD_CLOEXEC);

	if (file < 0 || write(file, request, sizeof(*request)) != sizeof(*request))
		err(1, "cannot write the request to a file");
	void *untouched = map(sizeof(*request), PROT_READ | PROT_WRITE, 0, file);
	int error = enter_native(untouched);

	munmap(untouched, sizeof(*request));
	close(file);
	return error;
}

static void read_and_print(struct call call)
{
	struct low_memory *low =
		map(sizeof(*low), PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_32BIT, -1);

	uverbs_prepare_read(&low->request, call.handle, call.bad_buffer ? NULL : low->values,
			    call.bytes);
	if (!call.omit_flags)
		uverbs_add_read_flags(&low->request, call.flags);

	uint64_t before = now_ns(CLOCK_REALTIME);
	int error = (call.enter ? call.enter : enter_native)(&low->request);
	uint64_t after = now_ns(CLOCK_REALTIME);

	begin_line(step_name);
	print_string("device", device);
	print_number("flags", call.flags);
	print_error(error);
	print_number("before_ns", before);
	print_number("after_ns", after);
	print_numbers("values", low->values, error ? 0 : call.bytes / sizeof(uint64_t), 1);
	end_line();
	munmap(low, sizeof(*low));
}

/* A call that succeeds. The first one sets up the object that all of them read. */
static struct call good_call(uint64_t counters)
{
	static uint32_t handle;
	static bool ready;

	if (!ready) {
		handle = uverbs_create_counters(fd);
		uverbs_attach_flow(fd, handle);
		ready = true;
	}
	return (struct call){ .handle = handle, .bytes = counters * sizeof(uint64_t) };
}

static void step_early(const uint64_t *args)
{
	(void)args;
	read_and_print((struct call){ .handle = uverbs_create_counters(fd),
				      .bytes = FEW_COUNTERS * sizeof(uint64_t) });
}

static void step_read(const uint64_t *args)
{
	read_and_print(good_call(args[0]));
}

static void step_cached(const uint64_t *args)
{
	struct call call = good_call(args[0]);

	call.flags = IB_UVERBS_READ_COUNTERS_PREFER_CACHED;
	read_and_print(call);
}

static void step_flags(const uint64_t *args)
{
	struct call call = good_call(FEW_COUNTERS);

	call.flags = args[0];
	read_and_print(call);
}

static void step_no_flags(const uint64_t *args)
{
	struct call call = good_call(args[0]);

	call.omit_flags = true;
	read_and_print(call);
}

static void step_odd(const uint64_t *args)
{
	struct call call = good_call(0);

	call.bytes = args[0];
	read_and_print(call);
}

static void step_bad_buffer(const uint64_t *args)
{
	struct call call = good_call(FEW_COUNTERS);

	(void)args;
	call.bad_buffer = true;
	read_and_print(call);
}

static void step_bad_handle(const uint64_t *args)
{
	(void)args;
	read_and_print((struct call){ .handle = INT32_MAX,
				      .bytes = FEW_COUNTERS * sizeof(uint64_t) });
}

static void step_compat(const uint64_t *args)
{
	struct call call = good_call(args[0]);

	call.enter = enter_compat;
	read_and_print(call);
}

static void step_cold(const uint64_t *args)
{
	struct call call = good_call(args[0]);

	call.enter = enter_cold;
	read_and_print(call);
}

/* The threads share one object, since a read takes only a shared lock on it. */
static struct call shared_call;

static void read_in_thread(size_t index)
{
	(void)index;
	read_and_print(shared_call);
}

static void step_threads(const uint64_t *args)
{
	shared_call = good_call(args[1]);
	run_together(args[0], read_in_thread);
}

static void step_repeat(const uint64_t *args)
{
	for (uint64_t i = 0; i < args[0]; i++)
		read_and_print(good_call(args[1]));
}

static void step_spin(const uint64_t *args)
{
	static uint64_t values[MAX_COUNTERS];
	struct call call = good_call(args[1]);
	uint64_t start = now_ns(CLOCK_MONOTONIC);
	uint64_t errors = 0;

	for (uint64_t i = 0; i < args[0]; i++) {
		union uverbs_request request;

		uverbs_prepare_read(&request, call.handle, values, call.bytes);
		uverbs_add_read_flags(&request, 0);
		errors += enter_native(&request) != 0;
	}
	uint64_t elapsed = now_ns(CLOCK_MONOTONIC) - start;

	begin_line(step_name);
	print_number("count", args[0]);
	print_number("errors", errors);
	print_number("elapsed_ns", elapsed);
	end_line();
}

static void step_bind(const uint64_t *args)
{
	uverbs_start_queue_pair(fd, args[0]);
}

static void step_sleep(const uint64_t *args)
{
	struct timespec time = { .tv_sec = args[0] / 1000, .tv_nsec = args[0] % 1000 * 1000000 };

	nanosleep(&time, NULL);
}

#define MAX_ARGS 2

static const struct step {
	const char *name;
	const char *args;
	/* The largest value of each argument; 0 where there is none. */
	uint64_t limits[MAX_ARGS];
	void (*run)(const uint64_t *args);
	const char *help;
} steps[] = {
	{ "early", "", {}, step_early, "read an object that no flow uses" },
	{ "read", ":N", { MAX_COUNTERS }, step_read, "read N counters, 0 to 8191" },
	{ "cached", ":N", { MAX_COUNTERS }, step_cached, "read with PREFER_CACHED" },
	{ "flags", ":F", { UINT64_MAX }, step_flags, "read with these flags" },
	{ "no-flags", ":N", { MAX_COUNTERS }, step_no_flags, "leave out the flags attribute" },
	{ "odd", ":BYTES", { MAX_BYTES }, step_odd, "read into a buffer of this length" },
	{ "bad-buffer", "", {}, step_bad_buffer, "read into a null pointer" },
	{ "bad-handle", "", {}, step_bad_handle, "read an object that does not exist" },
	{ "compat", ":N", { MAX_COUNTERS }, step_compat, "read through the 32-bit entry" },
	{ "cold", ":N", { MAX_COUNTERS }, step_cold, "read with the request not paged in" },
	{ "threads", ":T:N", { MAX_THREADS, MAX_COUNTERS }, step_threads, "read in T threads" },
	{ "repeat", ":COUNT:N", { UINT64_MAX, MAX_COUNTERS }, step_repeat, "read COUNT times" },
	{ "spin", ":COUNT:N", { UINT64_MAX, MAX_COUNTERS }, step_spin, "repeat, with one summary" },
	{ "bind", ":PORT", { UINT8_MAX }, step_bind, "start a queue pair, which can get a counter" },
	{ "sleep", ":MS", { UINT32_MAX }, step_sleep, "wait" },
	{},
};

static _Noreturn void usage(void)
{
	fputs("usage: uverbs-reader [--device NAME] [--quiet] STEP...\n", stderr);
	for (const struct step *step = steps; step->name; step++)
		fprintf(stderr, "  %s%-*s %s\n", step->name, 16 - (int)strlen(step->name),
			step->args, step->help);
	exit(2);
}

static bool parse_args(const struct step *step, char *text, uint64_t *args)
{
	for (int i = 0; i < MAX_ARGS && step->limits[i]; i++) {
		if (text[0] != ':' || !isdigit((unsigned char)text[1]))
			return false;
		errno = 0;
		args[i] = strtoull(text + 1, &text, 0);
		if (errno || args[i] > step->limits[i])
			return false;
	}
	return text[0] == '\0';
}

static const struct step *parse_step(char *text, uint64_t *args)
{
	for (const struct step *step = steps; step->name; step++) {
		size_t length = strlen(step->name);

		if (strncmp(text, step->name, length) == 0 && parse_args(step, text + length, args))
			return step;
	}
	warnx("%s is not a step", text);
	usage();
}

int main(int argc, char **argv)
{
	uint64_t args[MAX_ARGS];
	int first = 1;

	for (; first < argc && argv[first][0] == '-'; first++) {
		if (strcmp(argv[first], "--device") == 0 && first + 1 < argc)
			device = argv[++first];
		else if (strcmp(argv[first], "--quiet") != 0)
			usage();
		else if (!freopen("/dev/null", "w", stdout))
			err(1, "/dev/null");
	}
	if (first == argc)
		usage();
	/* Refuse a mistyped step before any read is made. */
	for (int i = first; i < argc; i++)
		parse_step(argv[i], args);

	fd = uverbs_open(device);
	for (int i = first; i < argc; i++) {
		const struct step *step = parse_step(argv[i], args);

		step_name = step->name;
		step->run(args);
	}
	return 0;
}
