/* Reads RDMA counter files in sysfs, with valid and invalid buffers. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "line.h"

static const char *step;
static char **paths;

static void read_file(size_t index)
{
	char text[64] = "", device[64], *end;
	const char *path = paths[index];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	unsigned int port;

	if (fd < 0)
		err(1, "%s", path);
	int known = sscanf(path, "/sys/class/infiniband/%63[^/]/ports/%u", device, &port);
	if (known < 1)
		errx(2, "%s is not in /sys/class/infiniband", path);

	char *buffer = strcmp(step, "bad-buffer") == 0 ? bad_address : text;
	bool is_bytewise = strcmp(step, "bytewise") == 0;
	uint64_t before = now_ns(CLOCK_REALTIME);
	ssize_t len = read(fd, buffer, is_bytewise ? 1 : sizeof(text) - 1);
	int error = len < 0 ? errno : 0;
	uint64_t after = now_ns(CLOCK_REALTIME);

	/* sysfs serves these reads from the text that the first read formatted. */
	while (len > 0 && len < (ssize_t)sizeof(text) - 1 && read(fd, text + len, 1) == 1)
		len++;
	close(fd);

	uint64_t value = strtoull(text, &end, 10);
	begin_line(step);
	print_string("device", device);
	if (known == 2)
		print_number("port", port);
	else
		printf(",\"port\":null");
	print_string("via", "sysfs");
	print_string("file", strrchr(path, '/') + 1);
	print_error(error);
	print_number("before_ns", before);
	print_number("after_ns", after);
	print_numbers("values", &value, end != text, 1);
	end_line();
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: sysfs-reader each|together|bytewise|bad-buffer FILE...");
	step = argv[1];
	paths = argv + 2;
	if (strcmp(step, "together") == 0) {
		run_together(argc - 2, read_file);
		return 0;
	}
	for (int i = 0; i < argc - 2; i++)
		read_file(i);
	return 0;
}
