/*
 * Just enough of the kernel's uverbs ABI to read flow counters. libibverbs cannot do it for us,
 * as it opens only devices that it has a provider for.
 *
 * Every function exits the program on failure.
 */
#ifndef UVERBS_H
#define UVERBS_H

#include <stdint.h>

#include <rdma/rdma_user_ioctl_cmds.h>

/* The argument of RDMA_VERBS_IOCTL. */
union uverbs_request {
	struct ib_uverbs_ioctl_hdr header;
	char room[sizeof(struct ib_uverbs_ioctl_hdr) + 3 * sizeof(struct ib_uverbs_attr)];
};

/* Opens a device by its name, such as kctest0, and creates a context. */
int uverbs_open(const char *device);

/* Creates a counters object and returns its handle. */
uint32_t uverbs_create_counters(int fd);

/* Creates a queue pair with a flow that counts into the object, which makes it readable. */
void uverbs_attach_flow(int fd, uint32_t counters);

/* Creates a queue pair on a port. If the port binds counters by itself, it gets one. */
void uverbs_start_queue_pair(int fd, uint8_t port);

/* Starts a COUNTERS_READ request. With uverbs_add_read_flags(), it is ibv_read_counters()'s. */
void uverbs_prepare_read(union uverbs_request *request, uint32_t counters, void *buffer,
			 uint16_t bytes);
void uverbs_add_read_flags(union uverbs_request *request, uint64_t flags);

#endif
