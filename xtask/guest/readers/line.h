/*
 * Helpers shared by the readers. Each reader prints a JSON line for each call that it makes, with
 * the fields that a recording of that call should have. Tests compare a trace with those lines.
 */
#ifndef LINE_H
#define LINE_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define MAX_THREADS 4096

/* An unmapped address. */
extern void *const bad_address;

uint64_t now_ns(clockid_t clock);

/* Locks stdout until end_line(). */
void begin_line(const char *step);
void end_line(void);

void print_string(const char *key, const char *text);
void print_number(const char *key, uint64_t number);
/* Prints `count` numbers that are `stride` elements apart. */
void print_numbers(const char *key, const uint64_t *numbers, size_t count, size_t stride);
void print_error(int error);

/* Runs `job` in `count` threads at once, each with its index, and waits for them. */
void run_together(size_t count, void (*job)(size_t index));

/* Parses a command-line number, or exits. */
uint64_t parse_number(const char *text);

#endif
