/*
 * Reads flow counters as ibv_read_counters() does, in good ways and bad, and prints a JSON line
 * of what each call gave it. Tests hold a trace of the same calls against those lines.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_verbs.h>

#include "uverbs.h"

/* An attribute's length has 16 bits. */
#define MAX_BYTES UINT16_MAX
#define MAX_COUNTERS (MAX_BYTES / sizeof(uint64_t))
#define MAX_THREADS 4096
/* What a step reads when it takes no count. */
#define FEW_COUNTERS 2
#define NS_PER_SECOND 1000000000
#define I386_NR_IOCTL 54

/* One read call. What is left at zero is as libibverbs has it. */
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

static uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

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

static int enter_compat(union uverbs_request *request)
{
	int result;

	__asm__ volatile("int $0x80"
			 : "=a"(result)
			 : "0"(I386_NR_IOCTL), "b"(fd), "c"(RDMA_VERBS_IOCTL), "d"(request)
			 : "memory", "cc", "r8", "r9", "r10", "r11");
	return -result;
}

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

static void print_string(const char *key, const char *text)
{
	printf(",\"%s\":\"", key);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\' || iscntrl((unsigned char)*text))
			printf("\\u%04x", *text);
		else
			putchar(*text);
	}
	putchar('"');
}

/* Until end_line(), no other thread prints. */
static void begin_line(void)
{
	char comm[16] = "";

	prctl(PR_GET_NAME, comm);
	flockfile(stdout);
	printf("{\"step\":\"%s\",\"pid\":%d,\"tid\":%d", step_name, getpid(), gettid());
	print_string("comm", comm);
	print_string("device", device);
}

static void end_line(void)
{
	puts("}");
	if (fflush(stdout) != 0)
		err(1, "standard output");
	funlockfile(stdout);
}

static void print_error(int error)
{
	const char *name = strerrorname_np(error);

	if (!error)
		printf(",\"error\":null");
	else if (name)
		print_string("error", name);
	else
		printf(",\"error\":\"E%d\"", error);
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

	begin_line();
	printf(",\"flags\":%" PRIu64, call.flags);
	print_error(error);
	printf(",\"before_ns\":%" PRIu64 ",\"after_ns\":%" PRIu64 ",\"values\":[", before, after);
	for (size_t i = 0; !error && i < call.bytes / sizeof(uint64_t); i++)
		printf("%s%" PRIu64, i ? "," : "", low->values[i]);
	putchar(']');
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

static pthread_barrier_t all_started;

static void *read_in_thread(void *call)
{
	pthread_barrier_wait(&all_started);
	read_and_print(*(struct call *)call);
	return NULL;
}

/* The threads share one object: a read takes only a shared hold on it. */
static void step_threads(const uint64_t *args)
{
	static pthread_t threads[MAX_THREADS];
	struct call call = good_call(args[1]);

	pthread_barrier_init(&all_started, NULL, args[0] + 1);
	for (uint64_t i = 0; i < args[0]; i++) {
		errno = pthread_create(&threads[i], NULL, read_in_thread, &call);
		if (errno)
			err(1, "cannot start a thread");
	}
	pthread_barrier_wait(&all_started);
	for (uint64_t i = 0; i < args[0]; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&all_started);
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

	begin_line();
	printf(",\"count\":%" PRIu64 ",\"errors\":%" PRIu64 ",\"elapsed_ns\":%" PRIu64, args[0],
	       errors, elapsed);
	end_line();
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
