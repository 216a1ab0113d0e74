/* Requests PortCountersExtended through umad as perfquery does, and in less usual ways. */
#define _GNU_SOURCE
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rdma/ib_user_mad.h>

#include "line.h"

#define PMA_CLASS 4
#define GET 1
#define EXTENDED 0x1d
#define COUNTERS 8
#define GSI_QKEY 0x80010000
#define NO_SUCH_AGENT 31

struct mad {
	uint8_t base_version, class, class_version, method;
	uint16_t status, specific;
	uint64_t id;
	uint16_t attribute, reserved;
	uint32_t modifier;
	uint8_t key[40];
	uint8_t selects[8];
	uint64_t counters[23];
};

union packet {
	struct ib_user_mad_hdr header;
	char bytes[sizeof(struct ib_user_mad_hdr) + sizeof(struct mad)];
};

struct client {
	int fd;
	uint32_t agent;
	size_t header_len;
};

static const char *step;
static uint16_t lid;
static uint32_t timeout_ms;

static bool step_is(const char *name)
{
	return strcmp(step, name) == 0;
}

static struct client open_client(void)
{
	struct ib_user_mad_reg_req agent = { .qpn = 1 };
	struct client client = {
		.fd = open("/dev/infiniband/umad0", O_RDWR | O_CLOEXEC),
		.header_len = sizeof(struct ib_user_mad_hdr),
	};

	if (step_is("old-header"))
		client.header_len = sizeof(struct ib_user_mad_hdr_old);
	else if (ioctl(client.fd, IB_USER_MAD_ENABLE_PKEY) < 0)
		err(1, "umad0");
	if (ioctl(client.fd, IB_USER_MAD_REGISTER_AGENT, &agent) < 0)
		err(1, "cannot register with umad0");
	client.agent = step_is("bad-agent") ? NO_SUCH_AGENT : agent.id;
	return client;
}

static void print_result(int error, const uint64_t *values)
{
	begin_line(step);
	print_string("device", "kctest0");
	print_number("port", 1);
	print_string("via", "umad");
	print_number("target_lid", lid);
	print_error(error);
	print_numbers("values", values, error ? 0 : COUNTERS, 1);
	end_line();
}

static bool send_request(const struct client *client, uint32_t id)
{
	struct mad mad = { 1, PMA_CLASS, 1, GET, .id = htobe64(id), .attribute = htobe16(EXTENDED) };
	union packet packet = { .header = {
		.id = client->agent,
		.timeout_ms = timeout_ms,
		.qpn = htobe32(1),
		.qkey = htobe32(GSI_QKEY),
		.lid = htobe16(lid),
	} };

	memcpy(packet.bytes + client->header_len, &mad, sizeof(mad));
	if (write(client->fd, &packet, client->header_len + sizeof(mad)) > 0)
		return true;
	print_result(errno, NULL);
	return false;
}

static void take_answer(const struct client *client)
{
	union packet packet;
	struct mad mad;

	if (read(client->fd, &packet, sizeof(packet)) < 0)
		err(1, "read");
	memcpy(&mad, packet.bytes + client->header_len, sizeof(mad));
	for (int i = 0; i < COUNTERS; i++)
		mad.counters[i] = be64toh(mad.counters[i]);
	print_result(packet.header.status, mad.counters);
}

static void ask(size_t index)
{
	struct client client = open_client();
	/* In the `same-id` step, clients share a transaction id and differ only by file. */
	uint32_t id = step_is("same-id") ? 1 : getpid() << 12 | index << 2;
	int sent = send_request(&client, id);

	if (step_is("pipelined"))
		sent += send_request(&client, id + 1) + send_request(&client, id + 2);
	if (step_is("abandon")) {
		print_result(ECANCELED, NULL);
		sent = 0;
	}
	while (sent--)
		take_answer(&client);
	close(client.fd);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: umad-reader plain|same-id|old-header|pipelined|bad-agent|abandon|sweep "
			"CLIENTS LID TIMEOUT_MS");
	step = argv[1];
	lid = parse_number(argv[3]);
	timeout_ms = parse_number(argv[4]);
	if (step_is("sweep")) {
		/* One client after another, each with the next LID. */
		for (size_t i = 0; i < parse_number(argv[2]); i++, lid++)
			ask(i);
	} else {
		run_together(parse_number(argv[2]), ask);
	}
	return 0;
}
