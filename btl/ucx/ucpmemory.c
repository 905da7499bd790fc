//go:build ucx && cgo && linux

#include "ucpmemory.h"

#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <ucm/api/ucm.h>

#include "ucplog.h"

// Go returns pages to the kernel without libc, so any registration cache in UCX has to be told.
static void forget(uintptr_t address, size_t size) { ucm_vm_munmap((void *)address, size); }

gu_mapping gu_map(gu_worker *w, uintptr_t address, size_t size, ucs_memory_type_t type) {
	// UCX (1.13 to 1.22) ignores the field prot, and always asks for write access.
	ucp_mem_map_params_t p = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = (void *)address, .length = size, .memory_type = type,
	};
	ucp_mem_h memh;
	forget(address, size);
	gu_hushed = true;
	gu_mapping m = {ucp_mem_map(w->context, &p, &memh)};
	gu_hushed = false;
	if (m.status != UCS_OK) {
		return m;
	}
	m.memh = (uintptr_t)memh;
	if ((m.status = ucp_rkey_pack(w->context, memh, &m.rkey, &m.rkey_size)) != UCS_OK) {
		gu_unmap(w, m.memh, address, size);
	}
	return m;
}

void gu_unmap(gu_worker *w, uintptr_t memh, uintptr_t address, size_t size) {
	// In the other order, UCX's cache would leave the pages pinned until its next miss.
	forget(address, size);
	ucp_mem_unmap(w->context, (ucp_mem_h)memh);
}

// UCX's cache does that only at a miss.
void gu_drop_unused(gu_worker *w) {
	static char byte;
	gu_mapping m = gu_map(w, (uintptr_t)&byte, 1, UCS_MEMORY_TYPE_HOST);
	if (m.status == UCS_OK) {
		ucp_rkey_buffer_release(m.rkey);
		gu_unmap(w, m.memh, (uintptr_t)&byte, 1);
	}
}

gu_result gu_unpack(uintptr_t ep, const void *packed) {
	ucp_rkey_h rkey = NULL;
	ucs_status_t s = ucp_ep_rkey_unpack((ucp_ep_h)ep, packed, &rkey);
	return (gu_result){s, (uintptr_t)rkey};
}

void gu_destroy_rkey(uintptr_t rkey) { ucp_rkey_destroy((ucp_rkey_h)rkey); }

char *gu_print(gu_worker *w, uintptr_t ep) {
	char *text = NULL;
	size_t size;
	FILE *f = open_memstream(&text, &size);
	if (f == NULL) {
		return NULL;
	}
	if (ep == 0) {
		ucp_context_print_info(w->context, f);
	} else {
		ucp_ep_print_info((ucp_ep_h)ep, f);
	}
	fclose(f);
	return text;
}

static ucp_request_param_t on_memory(gu_worker *w, uintptr_t memh) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE | (memh != 0 ? UCP_OP_ATTR_FIELD_MEMH : 0));
	p.memh = (ucp_mem_h)memh;
	return p;
}

// UCX cannot see the memory behind a generic datatype, and so registers none. This one is plain bytes.
static void *start_unpack(void *context, void *buffer, size_t count) {
	struct iovec *state = malloc(sizeof *state);
	if (state != NULL) {
		*state = (struct iovec){buffer, count};
	}
	return state;
}

static size_t packed_size(void *state) { return state == NULL ? 0 : ((struct iovec *)state)->iov_len; }

static ucs_status_t unpack(void *state, size_t offset, const void *src, size_t size) {
	if (state == NULL) {
		return UCS_ERR_NO_MEMORY;
	}
	memcpy((char *)((struct iovec *)state)->iov_base + offset, src, size);
	return UCS_OK;
}

static ucp_datatype_t copied_bytes;

__attribute__((constructor)) static void make_copied_bytes(void) {
	static const ucp_generic_dt_ops_t ops = {.start_unpack = start_unpack, .packed_size = packed_size, .unpack = unpack, .finish = free};
	if (ucp_dt_create_generic(&ops, NULL, &copied_bytes) != UCS_OK) {
		copied_bytes = ucp_dt_make_contig(1);
	}
}

static void on_fetched(void *request, ucs_status_t status, size_t size, void *arg) { gu_on_done(request, status, arg); }

ucs_status_t gu_fetch(gu_worker *w, uintptr_t announced, uintptr_t data, size_t size, uintptr_t memh, uint64_t id) {
	ucp_request_param_t p = on_memory(w, memh);
	p.cb.recv_am = on_fetched;
	if (memh == 0) {
		p.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
		p.datatype = copied_bytes;
	}
	return gu_track(ucp_am_recv_data_nbx(w->worker, (void *)announced, (void *)data, size, &p), id);
}

ucs_status_t gu_transfer(uintptr_t worker, uintptr_t ep, bool get, uintptr_t data, size_t size, ucs_memory_type_t type,
                         uintptr_t memh, uint64_t at, uintptr_t rkey, uint64_t id) {
	ucp_request_param_t p = on_memory((gu_worker *)worker, memh);
	p.memory_type = type;
	// UCX 1.13 ignores memh. It finds the registration in its own cache, or else makes another, which can fail.
	gu_hushed = memh != 0;
	ucs_status_ptr_t request = get ? ucp_get_nbx((ucp_ep_h)ep, (void *)data, size, at, (ucp_rkey_h)rkey, &p)
	                               : ucp_put_nbx((ucp_ep_h)ep, (void *)data, size, at, (ucp_rkey_h)rkey, &p);
	gu_hushed = false;
	return gu_track(request, id);
}

ucs_status_t gu_atomic(gu_worker *w, uintptr_t ep, ucp_atomic_op_t op, size_t width, uintptr_t operand, uintptr_t reply,
                       uint64_t at, uintptr_t rkey, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER);
	p.datatype = ucp_dt_make_contig(width);
	p.reply_buffer = (void *)reply;
	return gu_track(ucp_atomic_op_nbx((ucp_ep_h)ep, op, (void *)operand, 1, at, (ucp_rkey_h)rkey, &p), id);
}
