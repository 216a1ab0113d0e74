/* Requests port statistics as `rdma statistic` does, but in batches or from many threads. */
#define _GNU_SOURCE
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "line.h"

#define MAX_VALUES 256
#define MAX_BATCH 64

struct number_attribute {
	struct nlattr header;
	uint32_t value;
};

struct request {
	struct nlmsghdr header;
	struct number_attribute device, port;
};

struct reply {
	const char *device;
	uint64_t values[MAX_VALUES];
	size_t count;
};

static const char *step;
static char **targets;

static struct request request_for(const char *target)
{
	struct request request = {
		.header.nlmsg_len = sizeof(request),
		.header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_STAT_GET),
		.header.nlmsg_flags = NLM_F_REQUEST,
		.device.header = { sizeof(request.device), RDMA_NLDEV_ATTR_DEV_INDEX },
		.port.header = { sizeof(request.port), RDMA_NLDEV_ATTR_PORT_INDEX },
	};

	if (sscanf(target, "%u/%u", &request.device.value, &request.port.value) != 2)
		errx(2, "%s is not INDEX/PORT", target);
	return request;
}

static void parse(const char *at, const char *end, struct reply *reply)
{
	while (at < end) {
		const struct nlattr *attribute = (const void *)at;
		const char *payload = at + NLA_HDRLEN;

		switch (attribute->nla_type & NLA_TYPE_MASK) {
		case RDMA_NLDEV_ATTR_DEV_NAME:
			reply->device = payload;
			break;
		case RDMA_NLDEV_ATTR_STAT_HWCOUNTERS:
		case RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY:
			parse(payload, at + attribute->nla_len, reply);
			break;
		case RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE:
			if (reply->count < MAX_VALUES)
				memcpy(&reply->values[reply->count++], payload, sizeof(uint64_t));
			break;
		}
		at += NLA_ALIGN(attribute->nla_len);
	}
}

static void receive(int fd, const struct request *request)
{
	union {
		struct nlmsghdr header;
		char bytes[16384];
	} message;
	struct reply reply = {};
	int error = 0;

	if (recv(fd, &message, sizeof(message), 0) < 0)
		err(1, "recv");
	if (message.header.nlmsg_type == NLMSG_ERROR)
		error = -((struct nlmsgerr *)NLMSG_DATA(&message.header))->error;
	else
		parse(NLMSG_DATA(&message.header), message.bytes + message.header.nlmsg_len, &reply);

	begin_line(step);
	if (reply.device)
		print_string("device", reply.device);
	print_number("port", request->port.value);
	print_string("via", "netlink");
	print_error(error);
	print_numbers("values", reply.values, reply.count, 1);
	end_line();
}

/* Sends the requests in one message, and then receives their replies. */
static void ask(size_t first, size_t count)
{
	struct request requests[MAX_BATCH];
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);

	if (fd < 0)
		err(1, "socket");
	if (count > MAX_BATCH)
		errx(2, "a batch has at most %d requests", MAX_BATCH);
	for (size_t i = 0; i < count; i++)
		requests[i] = request_for(targets[first + i]);
	if (send(fd, requests, count * sizeof(*requests), 0) < 0)
		err(1, "send");
	for (size_t i = 0; i < count; i++)
		receive(fd, &requests[i]);
	close(fd);
}

static void ask_one(size_t index)
{
	ask(index, 1);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: netlink-reader together|batch INDEX/PORT...");
	step = argv[1];
	targets = argv + 2;
	if (strcmp(step, "together") == 0)
		run_together(argc - 2, ask_one);
	else
		ask(0, argc - 2);
	return 0;
}
