// Registrations, keys and the operations that use them.

#pragma once

#include "ucp.h"

typedef struct {
	ucs_status_t status;
	uintptr_t memh;
	void *rkey;
	size_t rkey_size;
} gu_mapping;

gu_mapping gu_map(gu_worker *w, uintptr_t address, size_t size, ucs_memory_type_t type);
void gu_unmap(gu_worker *w, uintptr_t memh, uintptr_t address, size_t size);
void gu_drop_unused(gu_worker *w);
gu_result gu_unpack(uintptr_t ep, const void *rkey);
void gu_destroy_rkey(uintptr_t rkey);
// gu_print returns what UCX says of an endpoint, or with 0 of the context. The caller frees it.
char *gu_print(gu_worker *w, uintptr_t ep);

// These return UCS_INPROGRESS if a GU_DONE event with the given id is to follow.
ucs_status_t gu_fetch(gu_worker *w, uintptr_t announced, uintptr_t data, size_t size, uintptr_t memh, uint64_t id);
ucs_status_t gu_transfer(uintptr_t worker, uintptr_t ep, bool get, uintptr_t data, size_t size, ucs_memory_type_t type,
                         uintptr_t memh, uint64_t at, uintptr_t rkey, uint64_t id);
ucs_status_t gu_atomic(gu_worker *w, uintptr_t ep, ucp_atomic_op_t op, size_t width, uintptr_t operand, uintptr_t reply,
                       uint64_t at, uintptr_t rkey, uint64_t id);
