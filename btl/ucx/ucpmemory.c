//go:build ucx && cgo && linux

#include "ucpmemory.h"

#include <string.h>
#include <ucm/api/ucm.h>

static gu_mapping map(gu_worker *w, ucp_mem_map_params_t p) {
	ucp_mem_h memh;
	gu_mapping m = {ucp_mem_map(w->context, &p, &memh)};
	if (m.status != UCS_OK) {
		return m;
	}
	m.memh = (uintptr_t)memh;
	if ((m.status = ucp_rkey_pack(w->context, memh, &m.rkey, &m.rkey_size)) != UCS_OK) {
		ucp_mem_unmap(w->context, memh);
	}
	return m;
}

gu_mapping gu_map(gu_worker *w, uintptr_t address, size_t size) {
	return map(w, (ucp_mem_map_params_t){
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = (void *)address, .length = size, .memory_type = UCS_MEMORY_TYPE_HOST,
	});
}

#if HAS_EXPORTED_MEMH
gu_mapping gu_import(gu_worker *w, const void *exported) {
	return map(w, (ucp_mem_map_params_t){.field_mask = UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER, .exported_memh_buffer = exported});
}

size_t gu_export(uintptr_t memh, void *out, size_t room) {
	ucp_memh_pack_params_t p = {.field_mask = UCP_MEMH_PACK_PARAM_FIELD_FLAGS, .flags = UCP_MEMH_PACK_FLAG_EXPORT};
	void *packed;
	size_t size;
	if (ucp_memh_pack((ucp_mem_h)memh, &p, &packed, &size) != UCS_OK) {
		return 0;
	}
	size = size <= room ? size : 0;
	memcpy(out, packed, size);
	ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
	return size;
}
#else
gu_mapping gu_import(gu_worker *w, const void *exported) { return (gu_mapping){UCS_ERR_UNSUPPORTED}; }
size_t gu_export(uintptr_t memh, void *out, size_t room) { return 0; }
#endif

void gu_unmap(gu_worker *w, uintptr_t memh) { ucp_mem_unmap(w->context, (ucp_mem_h)memh); }

// Go returns pages to the kernel without libc, so UCX's registration caches have to be told.
void gu_forget(uintptr_t address, size_t size) { ucm_vm_munmap((void *)address, size); }

gu_result gu_unpack(uintptr_t ep, const void *packed) {
	ucp_rkey_h rkey = NULL;
	ucs_status_t s = ucp_ep_rkey_unpack((ucp_ep_h)ep, packed, &rkey);
	return (gu_result){s, (uintptr_t)rkey};
}

void gu_destroy_rkey(uintptr_t rkey) { ucp_rkey_destroy((ucp_rkey_h)rkey); }

static void on_fetched(void *request, ucs_status_t status, size_t size, void *arg) { gu_on_done(request, status, arg); }

ucs_status_t gu_fetch(gu_worker *w, uintptr_t announced, uintptr_t data, size_t size, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
	p.cb.recv_am = on_fetched;
	return gu_track(ucp_am_recv_data_nbx(w->worker, (void *)announced, (void *)data, size, &p), id);
}

ucs_status_t gu_put(gu_worker *w, uintptr_t ep, uintptr_t data, size_t size, uint64_t at, uintptr_t rkey, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
	return gu_track(ucp_put_nbx((ucp_ep_h)ep, (void *)data, size, at, (ucp_rkey_h)rkey, &p), id);
}

ucs_status_t gu_get(gu_worker *w, uintptr_t ep, uintptr_t data, size_t size, uint64_t at, uintptr_t rkey, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
	return gu_track(ucp_get_nbx((ucp_ep_h)ep, (void *)data, size, at, (ucp_rkey_h)rkey, &p), id);
}

ucs_status_t gu_atomic(gu_worker *w, uintptr_t ep, ucp_atomic_op_t op, size_t width, uintptr_t operand, uintptr_t reply,
                       uint64_t at, uintptr_t rkey, uint64_t id) {
	ucp_request_param_t p = gu_notify(w, UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER);
	p.datatype = ucp_dt_make_contig(width);
	p.reply_buffer = (void *)reply;
	return gu_track(ucp_atomic_op_nbx((ucp_ep_h)ep, op, (void *)operand, 1, at, (ucp_rkey_h)rkey, &p), id);
}
