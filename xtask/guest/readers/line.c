#define _GNU_SOURCE
#include "line.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000

void *const bad_address = (void *)8;

uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void print_string(const char *key, const char *text)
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

void begin_line(const char *step)
{
	char comm[16] = "";

	prctl(PR_GET_NAME, comm);
	flockfile(stdout);
	printf("{\"step\":\"%s\",\"pid\":%d,\"tid\":%d", step, getpid(), gettid());
	print_string("comm", comm);
}

void end_line(void)
{
	puts("}");
	if (fflush(stdout) != 0)
		err(1, "standard output");
	funlockfile(stdout);
}

void print_error(int error)
{
	const char *name = strerrorname_np(error);

	if (!error)
		printf(",\"error\":null");
	else if (name)
		print_string("error", name);
	else
		printf(",\"error\":\"E%d\"", error);
}

void print_number(const char *key, uint64_t number)
{
	printf(",\"%s\":%" PRIu64, key, number);
}

void print_numbers(const char *key, const uint64_t *numbers, size_t count, size_t stride)
{
	printf(",\"%s\":[", key);
	for (size_t i = 0; i < count; i++)
		printf("%s%" PRIu64, i ? "," : "", numbers[i * stride]);
	putchar(']');
}

static pthread_barrier_t all_started;
static void (*thread_job)(size_t index);

static void *run_thread(void *index)
{
	pthread_barrier_wait(&all_started);
	thread_job((size_t)index);
	return NULL;
}

void run_together(size_t count, void (*job)(size_t index))
{
	static pthread_t threads[MAX_THREADS];

	if (count > MAX_THREADS)
		errx(2, "at most %d threads", MAX_THREADS);
	thread_job = job;
	pthread_barrier_init(&all_started, NULL, count + 1);
	for (size_t i = 0; i < count; i++) {
		errno = pthread_create(&threads[i], NULL, run_thread, (void *)i);
		if (errno)
			err(1, "cannot start a thread");
	}
	pthread_barrier_wait(&all_started);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&all_started);
}

uint64_t parse_number(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 0);

	if (end == text || *end)
		errx(2, "%s is not a number", text);
	return number;
}
