//go:build ucx && cgo && linux

package ucx

// #include "ucpmemory.h"
import "C"

import (
	"unsafe"

	"github.com/gorun-hpc/mpi/btl"
)

// This fails to compile unless UCX numbers the kinds as package btl does.
var _ [C.UCS_MEMORY_TYPE_CUDA]byte = [btl.CUDAMemory]byte{}

func (w worker) knownKinds() btl.MemoryKinds { return btl.MemoryKinds(w.c.memory_types) }

// mapMemory registers memory and appends its packed remote key to rkey. A failure is silent.
func (w worker) mapMemory(b []byte, kind btl.MemoryKind, rkey []byte) (memHandle, []byte, error) {
	m := C.gu_map(w.c, pointer(b), C.size_t(len(b)), C.ucs_memory_type_t(kind))
	if err := status(m.status).err(); err != nil {
		return 0, nil, err
	}
	defer C.ucp_rkey_buffer_release(m.rkey)
	return memHandle(m.memh), append(rkey, unsafe.Slice((*byte)(m.rkey), m.rkey_size)...), nil
}

func (w worker) unmap(h memHandle, address uint64, size int) {
	C.gu_unmap(w.c, C.uintptr_t(h), C.uintptr_t(address), C.size_t(size))
}

// dropUnused has UCX's own cache unpin what has been taken out of it.
func (w worker) dropUnused() { C.gu_drop_unused(w.c) }

// print returns what UCX says of an endpoint, or with 0 of the context.
func (w worker) print(ep epHandle) string {
	text := C.gu_print(w.c, C.uintptr_t(ep))
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}

func (ep epHandle) unpack(rkey []byte) (rkeyHandle, error) {
	r := C.gu_unpack(C.uintptr_t(ep), unsafe.Pointer(&rkey[0]))
	return rkeyHandle(r.handle), status(r.status).err()
}

func (k rkeyHandle) destroy() { C.gu_destroy_rkey(C.uintptr_t(k)) }

// fetch has the payload sent as messages unless dst is registered.
func (w worker) fetch(p payloadHandle, dst []byte, h memHandle, id uint64) status {
	return status(C.gu_fetch(w.c, C.uintptr_t(p), pointer(dst), C.size_t(len(dst)), C.uintptr_t(h), C.uint64_t(id)))
}

// A place is an address in a peer's memory.
type place struct {
	ep      epHandle
	rkey    rkeyHandle
	address uint64
}

// transfer puts or gets. With an RDMA device, b has to be registered if it is larger than maxCopied.
func (w worker) transfer(k kind, b []byte, of btl.MemoryKind, h memHandle, p place, id uint64) status {
	return status(C.gu_transfer(w.unchecked(), C.uintptr_t(p.ep), k == get, pointer(b), C.size_t(len(b)),
		C.ucs_memory_type_t(of), C.uintptr_t(h), C.uint64_t(p.address), C.uintptr_t(p.rkey), C.uint64_t(id)))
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
