#define _GNU_SOURCE
#include "uverbs.h"

#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

/* The kernel's exported headers leave these out. */
#define FLOW_SPEC_ACTION_COUNT 0x1003
#define QP_STATE (1 << 0)
#define QP_PORT (1 << 5)
#define QP_STATE_INIT 1

static bool file_holds(const char *path, const char *word)
{
	char found[64];
	FILE *file = fopen(path, "r");

	if (!file)
		err(1, "%s", path);
	bool holds = fscanf(file, "%63s", found) == 1 && strcmp(found, word) == 0;
	fclose(file);
	return holds;
}

static int open_device_file(const char *device)
{
	char path[PATH_MAX] = "";
	glob_t names;

	if (glob("/sys/class/infiniband_verbs/uverbs*/ibdev", 0, NULL, &names) == 0) {
		for (char **name = names.gl_pathv; *name; name++) {
			if (file_holds(*name, device))
				snprintf(path, sizeof(path), "/dev/infiniband/%s",
					 basename(dirname(*name)));
		}
		globfree(&names);
	}
	if (!path[0])
		errx(1, "there is no device %s; load-test-device makes kctest0 and kctest1", device);

	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

/* Sends a command of the older interface, a header and a body in one write(). */
static void send_command(int fd, const char *name, struct ib_uverbs_cmd_hdr header,
			 const void *body, size_t size)
{
	char message[256];

	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), body, size);
	if (write(fd, message, sizeof(header) + size) < 0)
		err(1, "%s", name);
}

/* A non-extended command counts its length in 4-byte words, including the header. */
#define CALL(fd, name, body, reply)                                                          \
	do {                                                                                 \
		struct ib_uverbs_cmd_hdr header = {                                          \
			.command = IB_USER_VERBS_CMD_##name,                                 \
			.in_words = (sizeof(header) + sizeof(body)) / 4,                     \
			.out_words = sizeof(reply) / 4,                                      \
		};                                                                           \
		(body).response = (uintptr_t)&(reply);                                       \
		send_command(fd, #name, header, &(body), sizeof(body));                      \
	} while (0)

int uverbs_open(const char *device)
{
	struct ib_uverbs_get_context body = {};
	struct ib_uverbs_get_context_resp reply = {};
	int fd = open_device_file(device);

	CALL(fd, GET_CONTEXT, body, reply);
	return fd;
}

static uint32_t create_queue_pair(int fd)
{
	struct ib_uverbs_alloc_pd new_pd = {};
	struct ib_uverbs_alloc_pd_resp pd = {};
	CALL(fd, ALLOC_PD, new_pd, pd);

	struct ib_uverbs_create_cq new_cq = { .cqe = 1, .comp_channel = -1 };
	struct ib_uverbs_create_cq_resp cq = {};
	CALL(fd, CREATE_CQ, new_cq, cq);

	struct ib_uverbs_create_qp new_qp = {
		.pd_handle = pd.pd_handle,
		.send_cq_handle = cq.cq_handle,
		.recv_cq_handle = cq.cq_handle,
		.qp_type = IB_UVERBS_QPT_UD,
	};
	struct ib_uverbs_create_qp_resp qp = {};
	CALL(fd, CREATE_QP, new_qp, qp);
	return qp.qp_handle;
}

void uverbs_start_queue_pair(int fd, uint8_t port)
{
	struct ib_uverbs_modify_qp change = {
		.qp_handle = create_queue_pair(fd),
		.attr_mask = QP_STATE | QP_PORT,
		.qp_state = QP_STATE_INIT,
		.port_num = port,
	};
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_MODIFY_QP,
		.in_words = (sizeof(header) + sizeof(change)) / 4,
	};

	send_command(fd, "MODIFY_QP", header, &change, sizeof(change));
}

void uverbs_attach_flow(int fd, uint32_t counters)
{
	struct ib_uverbs_create_flow_resp reply = {};
	struct ib_uverbs_ex_cmd_hdr extension = { .response = (uintptr_t)&reply };
	struct ib_uverbs_flow_spec_action_count action = {
		.type = FLOW_SPEC_ACTION_COUNT,
		.size = sizeof(action),
		.handle = counters,
	};
	struct ib_uverbs_create_flow flow = {
		.qp_handle = create_queue_pair(fd),
		.flow_attr = { .size = sizeof(action), .num_of_specs = 1, .port = 1 },
	};
	/* An extended command counts in 8-byte words, and leaves out both headers. */
	struct ib_uverbs_cmd_hdr header = {
		.command = IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_FLOW,
		.in_words = (sizeof(flow) + sizeof(action)) / 8,
		.out_words = sizeof(reply) / 8,
	};
	char body[sizeof(extension) + sizeof(flow) + sizeof(action)];
	char *end = body;

	end = mempcpy(end, &extension, sizeof(extension));
	end = mempcpy(end, &flow, sizeof(flow));
	memcpy(end, &action, sizeof(action));
	send_command(fd, "CREATE_FLOW", header, body, sizeof(body));
}

static void start_request(union uverbs_request *request, uint16_t method)
{
	memset(request, 0, sizeof(*request));
	request->header.length = sizeof(request->header);
	request->header.object_id = UVERBS_OBJECT_COUNTERS;
	request->header.method_id = method;
	request->header.driver_id = RDMA_DRIVER_UNKNOWN;
}

static void add_attribute(union uverbs_request *request, uint16_t id, uint16_t len, uint64_t data)
{
	request->header.attrs[request->header.num_attrs++] = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = len,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
	request->header.length += sizeof(struct ib_uverbs_attr);
}

uint32_t uverbs_create_counters(int fd)
{
	union uverbs_request request;

	start_request(&request, UVERBS_METHOD_COUNTERS_CREATE);
	add_attribute(&request, UVERBS_ATTR_CREATE_COUNTERS_HANDLE, 0, 0);
	if (ioctl(fd, RDMA_VERBS_IOCTL, &request) < 0)
		err(1, "COUNTERS_CREATE");
	return request.header.attrs[0].data;
}

void uverbs_prepare_read(union uverbs_request *request, uint32_t counters, void *buffer,
			 uint16_t bytes)
{
	start_request(request, UVERBS_METHOD_COUNTERS_READ);
	add_attribute(request, UVERBS_ATTR_READ_COUNTERS_HANDLE, 0, counters);
	add_attribute(request, UVERBS_ATTR_READ_COUNTERS_BUFF, bytes, (uintptr_t)buffer);
}

void uverbs_add_read_flags(union uverbs_request *request, uint64_t flags)
{
	/* libibverbs sends 4 bytes. The kernel also takes 8, so wider flags can be tested. */
	add_attribute(request, UVERBS_ATTR_READ_COUNTERS_FLAGS, flags > UINT32_MAX ? 8 : 4, flags);
}
