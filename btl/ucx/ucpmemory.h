// Registrations, keys and the operations that use them.

#pragma once

#include "ucp.h"

typedef struct {
	ucs_status_t status;
	uintptr_t memh;
	void *rkey;
	size_t rkey_size;
} gu_mapping;

gu_mapping gu_map(gu_worker *w, uintptr_t address, size_t size);
gu_mapping gu_import(gu_worker *w, const void *exported);
// gu_export returns the size of a packed memory handle that it has stored in out, or 0.
size_t gu_export(uintptr_t memh, void *out, size_t room);
void gu_unmap(gu_worker *w, uintptr_t memh);
void gu_forget(uintptr_t address, size_t size);
gu_result gu_unpack(uintptr_t ep, const void *rkey);
void gu_destroy_rkey(uintptr_t rkey);

// These return UCS_INPROGRESS if a GU_DONE event with the given id is to follow.
ucs_status_t gu_fetch(gu_worker *w, uintptr_t announced, uintptr_t data, size_t size, uint64_t id);
ucs_status_t gu_put(gu_worker *w, uintptr_t ep, uintptr_t data, size_t size, uint64_t at, uintptr_t rkey, uint64_t id);
ucs_status_t gu_get(gu_worker *w, uintptr_t ep, uintptr_t data, size_t size, uint64_t at, uintptr_t rkey, uint64_t id);
ucs_status_t gu_atomic(gu_worker *w, uintptr_t ep, ucp_atomic_op_t op, size_t width, uintptr_t operand, uintptr_t reply,
                       uint64_t at, uintptr_t rkey, uint64_t id);
