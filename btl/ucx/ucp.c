//go:build ucx && cgo && linux

#include "ucp.h"

#include <string.h>

#include "ucplog.h"

// Exported by every libucs, though not every release installs its header.
void ucs_debug_disable_signals(void);

// libucs takes SIGSEGV, SIGHUP and others as it is loaded, and some releases then ignore
// attempts to replace its handlers. This runs after that and before Go's runtime starts.
__attribute__((constructor)) static void leave_signals_to_go(void) { ucs_debug_disable_signals(); }

unsigned gu_version(void) {
	unsigned major, minor, release;
	ucp_get_version(&major, &minor, &release);
	return 100 * major + minor;
}

static size_t event_size(size_t carried) { return sizeof(gu_event) + ((carried + 7) & ~(size_t)7); }

// add queues an event with room for what it carries, and returns it or NULL.
static inline gu_event *add(gu_worker *w, enum gu_kind kind, size_t carried) {
	gu_queue *q = w->filling;
	size_t end = q->used + event_size(carried);
	if (end > q->room) {
		char *bytes = realloc(q->bytes, 2 * end);
		if (bytes == NULL) {
			w->starved = 1;
			return NULL;
		}
		q->bytes = bytes;
		q->room = 2 * end;
	}
	gu_event *e = (gu_event *)(q->bytes + q->used);
	e->kind = kind;
	e->carried = carried;
	q->used = end;
	return e;
}

static char *cargo(gu_event *e) { return (char *)(e + 1); }

// empty discards a queue's events, and gives UCX back the buffers that they hold.
static inline void empty(gu_worker *w, gu_queue *q) {
	for (size_t at = 0; q->held > 0;) {
		gu_event *e = (gu_event *)(q->bytes + at);
		at += event_size(e->carried);
		if (e->kind == GU_HELD) {
			q->held--;
			ucp_am_data_release(w->worker, (void *)e->id);
		}
	}
	q->used = 0;
}

static ucs_status_t hold_batch(gu_worker *w, void *data, size_t size) {
	gu_event *e = add(w, GU_HELD, 0);
	if (e == NULL) {
		return UCS_OK;
	}
	e->id = (uintptr_t)data;
	e->size = size;
	w->filling->held++;
	return UCS_INPROGRESS;
}

static ucs_status_t on_batch(void *arg, const void *header, size_t header_size, void *data, size_t size,
                             const ucp_am_recv_param_t *param) {
	if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
		return UCS_ERR_REJECTED;
	}
	if (size > GU_SMALL && (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA)) {
		return hold_batch(arg, data, size);
	}
	gu_event *e = add(arg, GU_BATCH, size);
	if (e != NULL) {
		memcpy(cargo(e), data, size);
	}
	return UCS_OK;
}

static ucs_status_t on_foreign(void *arg, const void *header, size_t header_size, void *data, size_t size,
                               const ucp_am_recv_param_t *param) {
	if (!(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)) {
		return UCS_OK; // nothing says who sent it
	}
	int announced = (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
	gu_event *e = add(arg, announced ? GU_ANNOUNCED : GU_FOREIGN, header_size + (announced ? 0 : size));
	if (e == NULL) {
		return UCS_OK;
	}
	e->id = (uintptr_t)data;
	e->ep = (uintptr_t)param->reply_ep;
	e->header = header_size;
	e->size = size;
	memcpy(cargo(e), header, header_size);
	if (announced) {
		return UCS_INPROGRESS;
	}
	memcpy(cargo(e) + header_size, data, size);
	return UCS_OK;
}

static void on_broken(void *arg, ucp_ep_h ep, ucs_status_t status) {
	gu_event *e = add(arg, GU_BROKEN, 0);
	if (e != NULL) {
		e->status = status;
		e->ep = (uintptr_t)ep;
	}
}

// Our part of a request holds its id, which is 0 until gu_track has seen the request.
static void clear_id(void *request) { *(uint64_t *)request = 0; }

// The size of UCX's part, which precedes ours. Every context stores the same value.
static _Atomic size_t ucx_request_size;

// UCX (1.13 to 1.22) sets no datatype in its reply to an emulated get, yet reads it if the endpoint closes first,
// and may then free a wild pointer. A request that starts as zeros has the right one.
static void clear_request(void *request) {
	size_t size = ucx_request_size;
	memset((char *)request - size, 0, size);
	clear_id(request);
}

void gu_on_done(void *request, ucs_status_t status, void *arg) {
	uint64_t id = *(uint64_t *)request;
	if (id == 0) {
		return;
	}
	gu_event *e = add(arg, GU_DONE, 0);
	if (e != NULL) {
		e->status = status;
		e->id = id;
	}
	clear_id(request);
	ucp_request_free(request);
}

ucp_request_param_t gu_notify(gu_worker *w, uint32_t more) {
	return (ucp_request_param_t){
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | more,
		.cb.send = gu_on_done, .user_data = w, .memory_type = UCS_MEMORY_TYPE_HOST,
	};
}

static ucs_status_t handle(gu_worker *w, unsigned id, ucp_am_recv_callback_t cb) {
	ucp_am_handler_param_t p = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
		              UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = id, .flags = UCP_AM_FLAG_WHOLE_MSG, .cb = cb, .arg = w,
	};
	return ucp_worker_set_am_recv_handler(w->worker, &p);
}

// After a failure the caller still calls gu_close.
ucs_status_t gu_open(gu_worker *w, ucp_config_t *config, size_t endpoints, bool atomics) {
	w->filling = &w->queues[0];
	w->taken = &w->queues[1];
	w->batch_params = gu_notify(w, UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE);
	w->batch_params.flags = UCP_AM_SEND_FLAG_EAGER;
	ucp_params_t context = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT |
		              UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP | (atomics ? UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 : 0),
		.request_size = sizeof(uint64_t), .request_init = clear_request, .estimated_num_eps = endpoints,
	};
	// Goroutines move between threads, and the library's lock keeps them apart.
	ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = UCS_THREAD_MODE_SERIALIZED};
	ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
	ucp_context_attr_t facts = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE | UCP_ATTR_FIELD_MEMORY_TYPES};
	ucs_status_t s;
	if ((s = ucp_init(&context, config, &w->context)) || (s = ucp_context_query(w->context, &facts))) {
		return s;
	}
	ucx_request_size = facts.request_size;
	w->memory_types = facts.memory_types;
	if ((s = ucp_worker_create(w->context, &worker, &w->worker)) ||
	    (s = handle(w, GU_AM_BATCH, on_batch)) || (s = handle(w, GU_AM_FOREIGN, on_foreign)) ||
	    (s = ucp_worker_get_efd(w->worker, &w->fd)) || (s = ucp_worker_query(w->worker, &attr))) {
		return s;
	}
	// A header has to fit into the first fragment, so its limit tells the size of one.
	w->fragment_size = attr.max_am_header;
	return ucp_worker_get_address(w->worker, &w->address, &w->address_size);
}

void gu_close(gu_worker *w) {
	if (w->address != NULL) {
		ucp_worker_release_address(w->worker, w->address);
	}
	if (w->worker != NULL) {
		empty(w, w->taken);
		empty(w, w->filling);
		ucp_worker_destroy(w->worker);
	}
	if (w->context != NULL) {
		ucp_cleanup(w->context);
	}
	free(w->queues[0].bytes);
	free(w->queues[1].bytes);
	free(w);
}

void gu_progress(uintptr_t worker) {
	gu_worker *w = (gu_worker *)worker;
	empty(w, w->taken);
	w->progressed = ucp_worker_progress(w->worker);
	gu_queue *spare = w->taken;
	w->taken = w->filling;
	w->filling = spare;
}

// gu_arm returns UCS_INPROGRESS if there is work, and UCS_ERR_BUSY if there is none but UCX will not sleep.
ucs_status_t gu_arm(gu_worker *w) {
	ucs_status_t s = UCS_ERR_BUSY;
	for (int tries = 0; tries < 3 && s == UCS_ERR_BUSY; tries++) {
		if (ucp_worker_progress(w->worker) > 0 || w->filling->used > 0) {
			return UCS_INPROGRESS;
		}
		s = ucp_worker_arm(w->worker);
	}
	return s;
}

gu_result gu_dial(gu_worker *w, const void *address, bool hush) {
	// Only this mode ends every request when the peer dies.
	ucp_ep_params_t p = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address, .err_mode = UCP_ERR_HANDLING_MODE_PEER, .err_handler = {on_broken, w},
	};
	ucp_ep_h ep = NULL;
	gu_hushed = hush;
	ucs_status_t s = ucp_ep_create(w->worker, &p, &ep);
	gu_hushed = false;
	return (gu_result){s, (uintptr_t)ep};
}

void gu_decline(gu_worker *w, uintptr_t announced) { ucp_am_data_release(w->worker, (void *)announced); }

ucs_status_t gu_track(ucs_status_ptr_t request, uint64_t id) {
	if (!UCS_PTR_IS_PTR(request)) {
		return UCS_PTR_STATUS(request);
	}
	// A request can end before the call that made it returns.
	ucs_status_t s = ucp_request_check_status(request);
	if (s == UCS_INPROGRESS) {
		*(uint64_t *)request = id;
	} else {
		ucp_request_free(request);
	}
	return s;
}

ucs_status_t gu_hang_up(gu_worker *w, uintptr_t ep, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_FLAGS);
	p.flags = UCP_EP_CLOSE_FLAG_FORCE;
	return gu_track(ucp_ep_close_nbx((ucp_ep_h)ep, &p), id);
}

void gu_send(uintptr_t worker, uintptr_t ep, uintptr_t data, size_t size) {
	gu_worker *w = (gu_worker *)worker;
	w->sending = (uintptr_t)ucp_am_send_nbx((ucp_ep_h)ep, GU_AM_BATCH, NULL, 0, (void *)data, size, &w->batch_params);
}

ucs_status_t gu_track_send(gu_worker *w, uint64_t id) { return gu_track((ucs_status_ptr_t)w->sending, id); }

ucs_status_t gu_send_header(gu_worker *w, uintptr_t ep, uintptr_t header, size_t size, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, 0);
	return gu_track(ucp_am_send_nbx((ucp_ep_h)ep, GU_AM_FOREIGN, (void *)header, size, NULL, 0, &p), id);
}

ucs_status_t gu_flush(gu_worker *w, uintptr_t ep, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, 0);
	return gu_track(ucp_ep_flush_nbx((ucp_ep_h)ep, &p), id);
}
