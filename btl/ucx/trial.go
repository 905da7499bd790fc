//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A card pins about pinnedForPeer for the queues of a connection. With more than maxConnected peers UCX uses
	// transports that have no such queues.
	pinnedForPeer, maxConnected = 64 << 10, 256
	// trialPause is the pause between two polls of a trial that find nothing.
	trialPause = time.Millisecond
)

// trialPauses bounds a trial. Unlike time, pauses do not add up while the process is stopped or waits for a CPU.
var trialPauses = 10_000

var errLockedMemory = errors.New("too little locked memory")

func lockedMemoryError() error {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for an unknown resource
	return fmt.Errorf("%w for UCX's buffers: ulimit -l is %d KiB, and should be unlimited", errLockedMemory, limit.Cur>>10)
}

// leastPinned returns the room without which UCX is not even tried, because it might get stuck. With its default
// queues it pins about 75 MiB for a device. Whoever shortens them is trusted to know what they need.
func leastPinned() int {
	for _, pair := range os.Environ() {
		if strings.HasPrefix(pair, "UCX_") && strings.Contains(pair, "RX_QUEUE_LEN=") {
			return 1 << 20
		}
	}
	return 128 << 20
}

// openOverRDMA returns a worker that has nothing but RDMA devices, and has sent itself a message through one.
// UCX allocates its buffers only once it has traffic, and if it cannot, it goes on trying for ever.
func (m *module) openOverRDMA() (w worker, err error) {
	if readPinLimit().excess(leastPinned()) > 0 {
		return worker{}, lockedMemoryError()
	}
	overrides := m.overrides()
	overrides["TLS"] = onlyRDMA(os.Getenv("UCX_TLS"))
	var short bool
	logged := captureLog(func() {
		before := shortages()
		ranShort := func() bool { return shortages() != before }
		if w, err = openWorker(overrides, max(m.cfg.Ranks, 1), m.atomics); err != nil {
			short = ranShort()
			return
		}
		err = w.tryDevice(ranShort)
		short = ranShort() || readPinLimit().excess(min(m.cfg.Ranks, maxConnected)*pinnedForPeer) > 0
		if err != nil || short {
			w.close()
		}
	})
	switch {
	case short && readPinLimit() != 0:
		return worker{}, lockedMemoryError()
	case short:
		return worker{}, fmt.Errorf("UCX cannot allocate its buffers: %s", logged)
	case err != nil && logged != "":
		return worker{}, fmt.Errorf("%w (%s)", err, logged)
	}
	return w, err
}

// onlyRDMA narrows a value of UCX_TLS. UCX then refuses a peer that no RDMA device reaches, and so leaves it to the
// library's own TCP and shared memory, which are faster than UCX's.
func onlyRDMA(tls string) string {
	const others = "tcp,sm"
	list, exclude := strings.CutPrefix(tls, "^")
	names := strings.Split(list, ",")
	switch {
	case exclude:
		return tls + "," + others
	case tls == "" || slices.Contains(names, "all"):
		return "^" + others
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains([]string{"tcp", "self", "sm", "shm", "mm", "posix", "sysv", "xpmem", "cma", "knem"}, strings.TrimPrefix(name, `\`))
	})
	return strings.Join(append(names, "self"), ",") // which reaches nothing here, but keeps the list from being empty
}

func (w worker) hasCard() bool { return len(distinct(parseResources(w.print(0)), resource.card)) > 0 }

// tryDevice sends a message from the worker to itself, and gives up once hopeless.
func (w worker) tryDevice(hopeless func() bool) error {
	if !w.hasCard() {
		return errors.New("UCX can use none of the RDMA devices: see ucx_info -d, UCX_TLS and UCX_NET_DEVICES")
	}
	ep, s := w.dial(w.address(), false)
	if s != success {
		return s.err()
	}
	// The module's own ids are never so large.
	const sendID, hangUpID = 1<<64 - 1, 1<<64 - 2
	message := allocate(1)
	defer release(message)
	if !w.send(ep, message) {
		w.trackSend(sendID) // a failure breaks the endpoint
	}
	err := w.await(hopeless, func(e *event) bool { return e.kind == batchArrived })
	if w.hangUp(ep, hangUpID) == inProgress {
		_ = w.await(hopeless, func(e *event) bool { return e.kind == requestEnded && e.id == hangUpID }) // the worker frees what is left
	}
	return err
}

// await makes progress until the wanted event, and drops all others.
func (w worker) await(hopeless func() bool, wanted func(*event) bool) error {
	for pauses := 0; pauses < trialPauses && !hopeless(); {
		count, queue := w.progress()
		for len(queue) > 0 {
			var e *event
			if e, _, queue = queue.split(); wanted(e) {
				return nil
			} else if e.kind == endpointBroke {
				return e.status().err()
			}
		}
		if count == 0 {
			pauses++
			time.Sleep(trialPause)
		}
	}
	return errors.New("a message from the RDMA device to itself did not arrive")
}
