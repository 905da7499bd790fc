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

	// started says that the worker has been contacted, and sharing that it has been asked to share a tail.
	started, sharing bool
	// setup counts the client's initialisation and the job's admission; err is the first of their failures.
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

// NewLogs returns the logs of a rank whose process has not started. Their client id is the rank's own.
func NewLogs(port *Port) *Logs {
	ls := &Logs{client: port.Client(uint64(port.process.Self)), process: port.process}
	port.process.OnFailure(ls.peerFailed)
	return ls
}

// peerFailed tells the worker of a neighbour that may have died with a tail's lock, and before the worker had met it.
func (ls *Logs) peerFailed(peer btl.PeerID, _ error) {
	if ls.sharing && peer != bml.Everyone && int(peer) < ls.process.Ranks && ls.process.SharesHost(peer) {
		ls.Expel(peer, func() {})
	}
}

// admit initialises the client and lets the job's ranks append and scatter, unless it has done so.
func (ls *Logs) admit(ctx context.Context) error {
	if !ls.started {
		ls.started = true
		answered := func(_ wire.Notification, err error) {
			ls.err = cmp.Or(ls.err, err)
			ls.setup.Add(-1)
		}
		ls.setup.Add(2)
		ls.client.Start(ls.client.InitCommand(), answered)
		ls.client.Start(wire.Command{Type: wire.JobAdmit}, answered)
	}
	return cmp.Or(ls.client.port.await(ctx, &ls.setup), ls.err)
}

// Expel has the worker refuse a rank from now on, whether it has met that or not, and calls done once none of its
// scatters can still be applied. The worker's answer shows that, because the scatters that it has forwarded to this
// rank arrive first. A repeated call is answered in order too.
func (ls *Logs) Expel(rank btl.PeerID, done func()) {
	ls.client.Start(wire.Command{Type: wire.RankExpel, ID: uint64(rank)}, func(wire.Notification, error) { done() })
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
