//go:build ucx && cgo && linux

package ucx

// Only this file, ucpmemory.go and ucplog.go use cgo or unsafe.

/*
#cgo pkg-config: ucx
#include "ucp.h"
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A status is the result of a UCX call.
type status int8

const (
	success     status = C.UCS_OK
	inProgress  status = C.UCS_INPROGRESS
	unreachable status = C.UCS_ERR_UNREACHABLE
)

func (s status) err() error {
	if s == success {
		return nil
	}
	return fmt.Errorf("UCX: %s", C.GoString(C.ucs_status_string(C.ucs_status_t(s))))
}

// UCX's handles. Zero is none.
type (
	epHandle      uintptr
	memHandle     uintptr
	rkeyHandle    uintptr
	payloadHandle uintptr
)

// version returns that of the library in use, as 100*major + minor.
func version() int { return int(C.gu_version()) }

// A worker is a UCP context with one UCP worker. Memory given to a method that
// takes a request id must be pinned, or not Go's, until the request has ended.
type worker struct{ c *C.gu_worker }

// openWorker tells UCX how many endpoints to expect, by which it chooses among its transports.
func openWorker(overrides map[string]string, endpoints int, atomics bool) (worker, error) {
	var config *C.ucp_config_t
	if err := status(C.ucp_config_read(nil, nil, &config)).err(); err != nil { //nolint:gocritic // it objects to code that cgo generates
		return worker{}, fmt.Errorf("read the UCX_* variables: %w", err)
	}
	defer C.ucp_config_release(config)
	for name, value := range overrides {
		if err := status(C.ucp_config_modify(config, cString(name), cString(value))).err(); err != nil {
			return worker{}, fmt.Errorf("set UCX_%s=%s: %w", name, value, err)
		}
	}
	w := worker{(*C.gu_worker)(C.malloc(C.sizeof_gu_worker))}
	clear(unsafe.Slice((*byte)(unsafe.Pointer(w.c)), C.sizeof_gu_worker))
	if err := status(C.gu_open(w.c, config, C.size_t(endpoints), C.bool(atomics))).err(); err != nil {
		w.close()
		return worker{}, err
	}
	return w, nil
}

func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(&append([]byte(s), 0)[0])) }

func (w worker) close()  { C.gu_close(w.c) }
func (w worker) fd() int { return int(w.c.fd) }

// fragmentSize returns the size of the largest message that UCX need not split and put together again.
func (w worker) fragmentSize() int { return int(w.c.fragment_size) }

// unchecked returns the worker as an integer. The calls made for every message use it to avoid cgo's costly check of
// pointers.
func (w worker) unchecked() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(w.c))) }

func (w worker) address() []byte {
	return C.GoBytes(unsafe.Pointer(w.c.address), C.int(w.c.address_size))
}

// allocate returns C memory, for release.
func allocate(n int) []byte { return unsafe.Slice((*byte)(C.malloc(C.size_t(n))), n) }
func release(b []byte)      { C.free(unsafe.Pointer(unsafe.SliceData(b))) }

type eventKind int32

const (
	batchArrived     eventKind = C.GU_BATCH
	batchHeld        eventKind = C.GU_HELD
	requestEnded     eventKind = C.GU_DONE
	endpointBroke    eventKind = C.GU_BROKEN
	foreignArrived   eventKind = C.GU_FOREIGN
	foreignAnnounced eventKind = C.GU_ANNOUNCED
)

// An event has the layout of a gu_event.
type event struct {
	kind                  eventKind
	code                  int32
	id, ep                uint64
	header, size, carried int64
}

// This fails to compile if the sizes differ.
var _ [C.sizeof_gu_event]byte = [unsafe.Sizeof(event{})]byte{}

func (e *event) status() status     { return status(e.code) }
func (e *event) endpoint() epHandle { return epHandle(e.ep) }

// held returns the batch of a batchHeld event.
func (e *event) held() []byte { return unsafe.Slice(*(**byte)(unsafe.Pointer(&e.id)), e.size) }

// events is a queue of events, valid until the next progress.
type events []byte

// progress lets UCX work, and returns how much it did and the events since the last call.
func (w worker) progress() (int, events) {
	C.gu_progress(w.unchecked())
	return int(w.c.progressed), unsafe.Slice((*byte)(unsafe.Pointer(w.c.taken.bytes)), w.c.taken.used)
}

// split returns the first event, what it carries, and the events after it.
func (q events) split() (e *event, cargo []byte, rest events) {
	e, rest = (*event)(unsafe.Pointer(&q[0])), q[C.sizeof_gu_event:]
	return e, rest[:e.carried:e.carried], rest[(e.carried+7)&^7:]
}

// starved reports whether an event has been lost for lack of memory.
func (w worker) starved() bool { return w.c.starved != 0 }

// arm returns success if the descriptor will tell of the next event, and inProgress if there is work.
func (w worker) arm() status { return status(C.gu_arm(w.c)) }

// dial needs a well-formed address: UCX does not check it. With hush, UCX does not print why it fails.
func (w worker) dial(address []byte, hush bool) (epHandle, status) {
	r := C.gu_dial(w.c, unsafe.Pointer(&address[0]), C.bool(hush))
	return epHandle(r.handle), status(r.status)
}

func pointer(b []byte) C.uintptr_t { return C.uintptr_t(raw.Address(b)) }

func (w worker) decline(p payloadHandle) { C.gu_decline(w.c, C.uintptr_t(p)) }

func (w worker) hangUp(ep epHandle, id uint64) status {
	return status(C.gu_hang_up(w.c, C.uintptr_t(ep), C.uint64_t(id)))
}

// send reports whether UCX is done with the batch. If it is not, trackSend has to be the next call.
func (w worker) send(ep epHandle, batch []byte) bool {
	C.gu_send(w.unchecked(), C.uintptr_t(ep), pointer(batch), C.size_t(len(batch)))
	return w.c.sending == 0
}

func (w worker) trackSend(id uint64) status { return status(C.gu_track_send(w.c, C.uint64_t(id))) }

func (w worker) sendHeader(ep epHandle, header []byte, id uint64) status {
	return status(C.gu_send_header(w.c, C.uintptr_t(ep), pointer(header), C.size_t(len(header)), C.uint64_t(id)))
}

func (w worker) flush(ep epHandle, id uint64) status {
	return status(C.gu_flush(w.c, C.uintptr_t(ep), C.uint64_t(id)))
}
