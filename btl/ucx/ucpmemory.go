//go:build ucx && cgo && linux

package ucx

// #include "ucpmemory.h"
import "C"

import (
	"unsafe"

	"github.com/gorun-hpc/mpi/btl"
)

// mapMemory registers pinned memory and appends its packed remote key to rkey.
func (w worker) mapMemory(b, rkey []byte) (memHandle, []byte, error) {
	return mapped(C.gu_map(w.c, pointer(b), C.size_t(len(b))), rkey)
}

// importMemory is mapMemory for another machine's memory, given the handle that it exported.
func (w worker) importMemory(exported []byte) (memHandle, []byte, error) {
	return mapped(C.gu_import(w.c, unsafe.Pointer(&exported[0])), nil)
}

// export returns nothing unless a device can export the memory.
func (h memHandle) export() []byte {
	b := make([]byte, 4<<10)
	return b[:C.gu_export(C.uintptr_t(h), unsafe.Pointer(&b[0]), C.size_t(len(b)))]
}

func mapped(m C.gu_mapping, rkey []byte) (memHandle, []byte, error) {
	if err := status(m.status).err(); err != nil {
		return 0, nil, err
	}
	defer C.ucp_rkey_buffer_release(m.rkey)
	return memHandle(m.memh), append(rkey, unsafe.Slice((*byte)(m.rkey), m.rkey_size)...), nil
}

func (w worker) unmap(h memHandle) { C.gu_unmap(w.c, C.uintptr_t(h)) }

// invalidateCache drops whatever registration of b UCX has cached.
func invalidateCache(b []byte) { C.gu_forget(pointer(b), C.size_t(len(b))) }

func (ep epHandle) unpack(rkey []byte) (rkeyHandle, error) {
	r := C.gu_unpack(C.uintptr_t(ep), unsafe.Pointer(&rkey[0]))
	return rkeyHandle(r.handle), status(r.status).err()
}

func (k rkeyHandle) destroy() { C.gu_destroy_rkey(C.uintptr_t(k)) }

func (w worker) fetch(p payloadHandle, dst []byte, id uint64) status {
	return status(C.gu_fetch(w.c, C.uintptr_t(p), pointer(dst), C.size_t(len(dst)), C.uint64_t(id)))
}

// A place is an address in a peer's memory.
type place struct {
	ep      epHandle
	rkey    rkeyHandle
	address uint64
}

func (w worker) put(src []byte, p place, id uint64) status {
	return status(C.gu_put(w.c, C.uintptr_t(p.ep), pointer(src), C.size_t(len(src)), C.uint64_t(p.address), C.uintptr_t(p.rkey), C.uint64_t(id)))
}

func (w worker) get(dst []byte, p place, id uint64) status {
	return status(C.gu_get(w.c, C.uintptr_t(p.ep), pointer(dst), C.size_t(len(dst)), C.uint64_t(p.address), C.uintptr_t(p.rkey), C.uint64_t(id)))
}

// nativeOps holds the atomic operations that UCX has.
var nativeOps = map[btl.AtomicOp]C.ucp_atomic_op_t{
	btl.AtomicAdd: C.UCP_ATOMIC_OP_ADD, btl.AtomicAnd: C.UCP_ATOMIC_OP_AND, btl.AtomicOr: C.UCP_ATOMIC_OP_OR,
	btl.AtomicXor: C.UCP_ATOMIC_OP_XOR, btl.AtomicSwap: C.UCP_ATOMIC_OP_SWAP, btl.AtomicCompareSwap: C.UCP_ATOMIC_OP_CSWAP,
}

// atomic leaves the old value in reply. A compare-and-swap takes what it expects from operand, and what it stores from reply.
func (w worker) atomic(op btl.AtomicOp, operand, reply []byte, p place, id uint64) status {
	return status(C.gu_atomic(w.c, C.uintptr_t(p.ep), nativeOps[op], C.size_t(len(operand)), pointer(operand), pointer(reply),
		C.uint64_t(p.address), C.uintptr_t(p.rkey), C.uint64_t(id)))
}
