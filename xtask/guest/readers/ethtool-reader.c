/* Reads interfaces' statistics without their names, as an exporter that has cached those does. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "line.h"

#define MAX_VALUES 10000

static void read_stats(int fd, const char *interface)
{
	struct ethtool_stats *stats = calloc(1, sizeof(*stats) + MAX_VALUES * sizeof(uint64_t));
	struct ifreq request = { .ifr_data = (void *)stats };

	if (!stats)
		err(1, "calloc");
	stats->cmd = ETHTOOL_GSTATS;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	int error = ioctl(fd, SIOCETHTOOL, &request) < 0 ? errno : 0;

	begin_line("stats");
	print_string("device", interface);
	print_string("via", "ioctl");
	print_error(error);
	print_numbers("values", (const uint64_t *)stats->data, error ? 0 : stats->n_stats, 1);
	end_line();
	free(stats);
}

int main(int argc, char **argv)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (argc < 2)
		errx(2, "usage: ethtool-reader INTERFACE...");
	for (int i = 1; i < argc; i++)
		read_stats(fd, argv[i]);
	return 0;
}
