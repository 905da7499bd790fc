package client

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// Logs makes the regions of a rank's windows known to its worker. It contacts the worker on first use.
type Logs struct {
	client  *Client
	process *bml.Process

	started bool
	// admitted has each initiator's queue, once setup is done.
	admitted map[btl.PeerID]uint64
	// setup counts the client's initialisation and its admissions; err is the first of their failures.
	setup progress.Counter
	err   error

	// The tails of memory that the application owns live in segments, which the worker can map all the same.
	segments []*shm.Segment
	free     []tailSlot
}

type tailSlot struct {
	word         *atomic.Uint64
	address, key uint64
}

const (
	tailSegment = 64 << 10
	// Each tail has a cache line to itself.
	tailSpacing = 64
)

// NewLogs returns the rank's logs. Their client id is the rank's own.
func NewLogs(port *Port) *Logs {
	return &Logs{client: port.Client(uint64(port.process.Self)), process: port.process, admitted: map[btl.PeerID]uint64{}}
}

// WorkerAddress returns the address of the rank's worker.
func (ls *Logs) WorkerAddress() []byte { return ls.process.AddressOf(ls.client.port.Worker) }

// admit lets the initiators append and scatter. It initialises the client first if need be.
func (ls *Logs) admit(ctx context.Context, initiators []btl.PeerID) error {
	answered := func(_ wire.Notification, err error) {
		ls.err = cmp.Or(ls.err, err)
		ls.setup.Add(-1)
	}
	if !ls.started {
		ls.started = true
		ls.setup.Add(1)
		ls.client.Start(ls.client.InitCommand(), answered)
	}
	for _, id := range initiators {
		if _, ok := ls.admitted[id]; ok {
			continue
		}
		ls.admitted[id] = 0
		ls.setup.Add(1)
		ls.client.Start(wire.Command{Type: wire.QueueCreate, Address: ls.process.AddressOf(id)}, func(n wire.Notification, err error) {
			ls.admitted[id] = n.ID
			answered(n, err)
		})
	}
	return cmp.Or(ls.client.port.await(ctx, &ls.setup), ls.err)
}

// Expel has the worker refuse an initiator from now on, and calls done once none of its scatters can still be applied.
// The worker's answer shows that, because the scatters that it has forwarded to this rank arrive first. A repeated call
// is answered in order too.
func (ls *Logs) Expel(initiator btl.PeerID, done func()) {
	ls.client.Start(wire.Command{Type: wire.QueueDestroy, ID: ls.admitted[initiator]}, func(wire.Notification, error) { done() })
}

func (ls *Logs) takeSlot(ctx context.Context) (tailSlot, error) {
	if len(ls.free) == 0 {
		if err := ls.addSegment(ctx); err != nil {
			return tailSlot{}, err
		}
	}
	slot := ls.free[len(ls.free)-1]
	ls.free = ls.free[:len(ls.free)-1]
	return slot, nil
}

func (ls *Logs) addSegment(ctx context.Context) error {
	segment, err := shm.Create("tails", tailSegment)
	if err != nil {
		return err
	}
	ls.segments = append(ls.segments, segment)
	region, err := ls.process.Register(btl.Memory{Bytes: segment.Bytes, File: segment.File})
	if err != nil {
		return err
	}
	key, err := ls.client.Register(ctx, region)
	if err != nil {
		return err
	}
	for at := tailSegment - tailSpacing; at >= 0; at -= tailSpacing {
		ls.free = append(ls.free, tailSlot{raw.Word64(segment.Bytes[at:]), region.Base() + uint64(at), key})
	}
	return nil
}

// Close frees the tails' memory, after the process has closed.
func (ls *Logs) Close() {
	for _, s := range ls.segments {
		s.CloseFile()
		shm.Retire(s.Bytes)
	}
	ls.segments, ls.free = nil, nil
}
