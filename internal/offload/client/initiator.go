package client

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// An Initiator is a rank's set of streams.
type Initiator struct {
	process  *bml.Process
	messages *pml.Layer
	streams  map[uint32]*Stream
	plain    map[plainKey]*Stream
	// met holds the workers that have been sent this rank's address.
	met map[btl.PeerID]bool
	// lastStream is the latest stream number given out.
	lastStream uint32
	// held is the memory of all streams' packs and outboxes, except for what the Throttle counts.
	held   int
	stalls map[btl.PeerID]*trace.Stall
	// Throttle counts what unbounded streams have not sent.
	Throttle *Throttle
}

// NewInitiator installs an initiator on a process that has not started.
func NewInitiator(process *bml.Process, messages *pml.Layer) *Initiator {
	in := &Initiator{
		process: process, messages: messages, streams: map[uint32]*Stream{}, plain: map[plainKey]*Stream{},
		met: map[btl.PeerID]bool{}, stalls: map[btl.PeerID]*trace.Stall{}, Throttle: newThrottle(process),
	}
	process.Handle(tags.RDMOReply, in.handleReply)
	process.OnFailure(func(peer btl.PeerID, err error) {
		for _, s := range in.streams {
			if peer == bml.Everyone || peer == s.worker.ID || peer == s.owner {
				s.peerFailed = true
				s.fail(err)
			}
		}
	})
	return in
}

// Once a rank's packs and outboxes take maxHeld, each stream has one request under way at a time, beside one that waits
// and an open pack. Packs shrink as streams multiply, down to minPack, so that one for each takes a quarter of maxHeld.
const (
	maxHeld = 16 << 20
	minPack = 256
)

// The sizes of full packs. Smaller packs let the worker start while the origin is still filling the next; larger ones
// save system calls, which no transport within a host needs. The worker takes longer over a scatter than over an append.
const (
	hostPack       = 16<<10 - 64
	hostScatter    = 8 << 10
	networkPack    = 33 << 10
	networkScatter = 64 << 10
	// queuePack fills its buffer, which counts because a queue's packs may wait for long.
	queuePack = 32 << 10
)

// StreamOptions adjusts a stream.
type StreamOptions struct {
	// OnIssue, if not nil, is called when something is issued that a flush will have to wait for.
	OnIssue func()
	// WaitForRoom makes appends that do not fit wait for a rewind, instead of being dropped.
	// Packs then hold at most this many bytes, and so must every record. Zero turns it off.
	WaitForRoom int
	// Unbounded makes Reserve never wait. What cannot be sent yet is reported to the Throttle instead.
	Unbounded bool
	// Resident says that the target is a Part's.
	Resident bool
}

// Meet returns a worker, after introducing this rank to it if that has not been done. A worker that has not heard of
// this rank could not even refuse it.
func (in *Initiator) Meet(id btl.PeerID) *bml.Peer {
	worker := in.process.Peer(id)
	if worker.Err() == nil && !in.met[id] {
		in.met[id] = true
		worker.Send(tags.WorkerCommand, wire.Introduce(in.process.Address()))
		in.process.Engine.PushSoon()
	}
	return worker
}

// Open returns a new stream to a log of the rank owner, which the given worker serves.
func (in *Initiator) Open(owner, workerID btl.PeerID, target Target, opts StreamOptions) (*Stream, error) {
	worker := in.Meet(workerID)
	if err := worker.Err(); err != nil {
		return nil, err
	}
	if err := in.process.Lost(owner); err != nil {
		return nil, err
	}
	in.lastStream++
	for in.lastStream > wire.MaxStream || in.streams[in.lastStream] != nil {
		in.lastStream = in.lastStream%(wire.MaxStream+1) + 1
	}
	s := &Stream{
		in: in, owner: owner, worker: worker, target: target, id: in.lastStream, number: in.lastStream,
		onIssue: opts.OnIssue, unbounded: opts.Unbounded, resident: opts.Resident, outbox: outbox{window: maxWindow},
		maxPayload: worker.MaxMessage() - wire.PackedAppendSize, packSize: networkPack, scatterSize: networkScatter,
	}
	if s.onHost() {
		s.packSize, s.scatterSize = hostPack, hostScatter
	}
	if opts.WaitForRoom > 0 {
		s.always, s.maxPayload = wire.WaitForRoom, min(s.maxPayload, s.packSize, queuePack, opts.WaitForRoom)
	}
	s.packSize, s.scatterSize = min(s.packSize, s.maxPayload), min(s.scatterSize, s.maxPayload, s.partPayload())
	if in.stalls[owner] == nil {
		in.stalls[owner] = &trace.Stall{On: int(owner)}
	}
	s.stall = in.stalls[owner]
	s.appendCount = in.process.Issued.To(int(owner), worker.Transport.Name, "append", "")
	s.scatterCount = in.process.Issued.To(int(owner), worker.Transport.Name, "scatter", "")
	in.streams[s.id] = s
	return s, nil
}

// Stalls returns the times for which streams have waited, by target.
func (in *Initiator) Stalls() (stalls []trace.Stall) {
	for _, s := range in.stalls {
		if s.Consumer+s.Worker > 0 {
			stalls = append(stalls, *s)
		}
	}
	return stalls
}

func (in *Initiator) handleReply(from btl.PeerID, msg []byte) error {
	reply, err := wire.ParseReply(msg)
	if err != nil {
		return err
	}
	s := in.streams[reply.Stream]
	switch {
	case reply.Kind == wire.Flushed:
		s = in.streams[uint32(reply.ID>>flushShift)]
	case reply.Stream == 0:
		s = in.plain[plainKey{from, reply.Client}]
	}
	if s != nil && s.worker.ID == from {
		s.handleReply(&reply)
	}
	return nil
}
