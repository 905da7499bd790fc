// The C half of the module. UCX's callbacks never enter Go: they queue events,
// which Go reads after each round of progress.

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

enum gu_kind {
	GU_BATCH,    // a batch of messages follows
	GU_HELD,     // id is the address of a batch of size bytes in UCX's memory
	GU_DONE,     // the request id has ended with status
	GU_BROKEN,   // ep has failed with status
	GU_FOREIGN,  // a header and size bytes of payload follow, from ep
	GU_ANNOUNCED // a header follows, from ep; id is the handle of size bytes yet to be fetched
};

// Active-message ids. The upstream RDMO protocol has 0.
enum { GU_AM_FOREIGN = 0, GU_AM_BATCH = 1 };

// A batch of up to GU_SMALL bytes is copied into the queue, which costs less than holding UCX's buffer and releasing it.
enum { GU_SMALL = 256 };

// An event is followed by carried bytes, padded to a multiple of 8. Only the fields that its kind names are set.
typedef struct {
	int32_t kind, status;
	uint64_t id, ep, header, size, carried;
} gu_event;

typedef struct {
	char *bytes;
	size_t used, room;
	// held counts the events of the kind GU_HELD.
	size_t held;
} gu_queue;

typedef struct {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_address_t *address;
	size_t address_size;
	// fragment_size is what UCX can send in one piece on any of its transports.
	size_t fragment_size;
	// memory_types has a bit for each ucs_memory_type_t that UCX recognises.
	uint64_t memory_types;
	int fd;
	// Callbacks add to filling while Go reads taken.
	gu_queue *filling, *taken, queues[2];
	// batch_params is the same for every batch, and costly to clear each time.
	ucp_request_param_t batch_params;
	// The results of gu_progress and gu_send. cgo makes a call that returns nothing faster.
	unsigned progressed;
	uintptr_t sending;
	// starved is set when an event was lost for lack of memory.
	int starved;
} gu_worker;

// Handles and addresses cross as integers: Go pins what they point to.
typedef struct {
	ucs_status_t status;
	uintptr_t handle;
} gu_result;

unsigned gu_version(void);
ucs_status_t gu_open(gu_worker *w, ucp_config_t *config, size_t endpoints, bool atomics);
void gu_close(gu_worker *w);
void gu_progress(uintptr_t worker);
// gu_send leaves sending 0 if the batch has gone. Otherwise gu_track_send has to follow.
void gu_send(uintptr_t worker, uintptr_t ep, uintptr_t data, size_t size);
ucs_status_t gu_arm(gu_worker *w);

gu_result gu_dial(gu_worker *w, const void *address, bool hush);
void gu_decline(gu_worker *w, uintptr_t announced);

// These return UCS_INPROGRESS if a GU_DONE event with the given id is to follow.
ucs_status_t gu_hang_up(gu_worker *w, uintptr_t ep, uint64_t id);
ucs_status_t gu_track_send(gu_worker *w, uint64_t id);
ucs_status_t gu_send_header(gu_worker *w, uintptr_t ep, uintptr_t header, size_t size, uint64_t id);
ucs_status_t gu_flush(gu_worker *w, uintptr_t ep, uint64_t id);

// gu_notify returns the parameters of a request that ends with gu_on_done, and gu_track gives that request its id.
ucp_request_param_t gu_notify(gu_worker *w, uint32_t more);
void gu_on_done(void *request, ucs_status_t status, void *arg);
ucs_status_t gu_track(ucs_status_ptr_t request, uint64_t id);
