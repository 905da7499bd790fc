// An initiator of the upstream RDMO protocol that knows only libucp.
//
// It writes its worker's address to standard output, behind a 64-bit length, and reads from standard
// input a struct target and the DPU worker's address. Then it sends requests, and exits with status 0
// if each got the reply that it should. The client checks its memory.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

struct target {
	uint64_t client, tail_address, tail_key, data_key, table_address, table_key, address_size;
};

enum { FLUSH, APPEND, SCATTER };
enum { FENCE = 1 };
// The worker's extension for a request that failed.
enum { REFUSED = 0x102 };
#ifndef LARGE
#define LARGE (1 << 20)
#endif

struct header {
	uint64_t id;
	uint32_t op_id, flags;
	uint64_t words[4];
};

struct iov {
	uint64_t addr, rkey;
	uint16_t len;
};

static ucp_context_h context;
static struct target target;
static uint64_t flushed, refusals;

static void require(int good, const char *what) {
	if (!good) {
		fprintf(stderr, "initiator: %s\n", what);
		exit(1);
	}
}

static ucs_status_t on_reply(void *arg, const void *header, size_t size, void *data, size_t length,
                             const ucp_am_recv_param_t *param) {
	uint32_t kind;
	require(size >= 12 && length == 0, "a reply is not a header alone");
	memcpy(&kind, header, 4);
	if (kind == REFUSED) {
		refusals++;
	} else {
		require(kind == 0 && size == 12, "a reply is not upstream's");
		memcpy(&flushed, (const char *)header + 4, 8);
	}
	return UCS_OK;
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status) { require(0, ucs_status_string(status)); }

struct link {
	ucp_worker_h worker;
	ucp_ep_h ep;
};

static struct link open_worker(void) {
	struct link l;
	ucp_worker_params_t params = {0};
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .id = 0, .cb = on_reply,
	};
	require(ucp_worker_create(context, &params, &l.worker) == UCS_OK, "create a worker");
	require(ucp_worker_set_am_recv_handler(l.worker, &handler) == UCS_OK, "set the handler");
	return l;
}

static void connect_to(struct link *l, const void *address) {
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address, .err_mode = UCP_ERR_HANDLING_MODE_PEER, .err_handler = {on_error, NULL},
	};
	require(ucp_ep_create(l->worker, &params, &l->ep) == UCS_OK, "connect");
}

static void finish(struct link l, ucs_status_ptr_t request) {
	require(!UCS_PTR_IS_ERR(request), "start a request");
	if (request != NULL) {
		while (ucp_request_check_status(request) == UCS_INPROGRESS) {
			ucp_worker_progress(l.worker);
		}
		require(ucp_request_check_status(request) == UCS_OK, "finish a request");
		ucp_request_free(request);
	}
}

static ucs_status_ptr_t start(struct link l, const struct header *h, size_t size, const void *data, size_t length, uint32_t how) {
	ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_REPLY | how};
	return ucp_am_send_nbx(l.ep, 0, h, size, data, length, &params);
}

static void request(struct link l, struct header h, size_t size, const void *data, size_t length) {
	finish(l, start(l, &h, size, data, length, 0));
}

static void flush(struct link l, uint64_t want_refusals, const char *what) {
	uint64_t id = flushed + 1;
	request(l, (struct header){target.client, FLUSH, FENCE, {id}}, 24, NULL, 0);
	while (flushed != id) {
		ucp_worker_progress(l.worker);
	}
	require(refusals == want_refusals, what);
	refusals = 0;
}

static size_t add_write(char *payload, size_t used, uint64_t offset, const char *text) {
	struct iov v = {target.table_address + offset, target.table_key, strlen(text)};
	memcpy(payload + used, &v, sizeof v);
	memcpy(payload + used + sizeof v, text, v.len);
	return used + sizeof v + v.len;
}

int main(void) {
	// Over shared memory, UCX 1.13 aborts unless both ends choose the same lanes.
	ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_AM | UCP_FEATURE_RMA};
	require(ucp_init(&params, NULL, &context) == UCS_OK, "start UCX");
	struct link l = open_worker(), stranger = open_worker();

	ucp_address_t *own;
	size_t own_size;
	require(ucp_worker_get_address(l.worker, &own, &own_size) == UCS_OK, "get the address");
	require(fwrite(&own_size, 8, 1, stdout) && fwrite(own, own_size, 1, stdout) && fflush(stdout) == 0, "write the address");
	require(fread(&target, sizeof target, 1, stdin), "read the target");
	void *address = malloc(target.address_size);
	require(address && fread(address, target.address_size, 1, stdin), "read the worker's address");
	connect_to(&l, address);
	connect_to(&stranger, address);

	// A worker that the client has not admitted is not heard.
	struct header append = {target.client, APPEND, 0, {target.tail_address, target.tail_key, target.data_key}};
	ucp_request_param_t plain = {0};
	request(stranger, append, 40, "stranger", 8);
	finish(stranger, ucp_ep_flush_nbx(stranger.ep, &plain));

	// The append behind a rendezvous must not overtake it.
	static char large[LARGE];
	for (size_t i = 0; i < LARGE; i++) {
		large[i] = (char)(i % 251);
	}
	request(l, append, 40, "first", 5);
	ucs_status_ptr_t pending = start(l, &append, 40, large, LARGE, UCP_AM_SEND_FLAG_RNDV);
	request(l, append, 40, "last", 4);
	finish(l, pending);

	char payload[128];
	size_t used = add_write(payload, add_write(payload, 0, 1, "odd"), 10, "even");
	request(l, (struct header){target.client, SCATTER, 0, {2}}, 24, payload, used);
	flush(l, 0, "a good request was refused");

	// Joined to their payloads, the first two would read as good appends.
	request(l, append, 32, &append.words[2], 16);
	request(l, append, 48, "long", 4);
	request(l, append, 4, NULL, 0);
	finish(l, start(l, &append, 32, large, LARGE, UCP_AM_SEND_FLAG_RNDV));
	flush(l, 4, "a header of the wrong length was not refused");

	request(l, (struct header){target.client, 77}, 24, NULL, 0);
	request(l, (struct header){target.client, SCATTER, 0, {3}}, 24, payload, used);
	request(l, (struct header){target.client, SCATTER, 0, {1}}, 24, payload, add_write(payload, 0, 15, "beyond"));
	flush(l, 3, "a bad request was not refused");
	return 0;
}
