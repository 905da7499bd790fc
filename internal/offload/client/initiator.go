package client

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/pml"
)

// An Initiator is a rank's set of streams.
type Initiator struct {
	process  *bml.Process
	messages *pml.Layer
	streams  map[uint32]*Stream
	plain    map[plainKey]*Stream
	// lastStream is the latest stream number given out, and lastLarge the latest tag of a large append's piece.
	lastStream uint32
	lastLarge  uint64
}

// NewInitiator installs an initiator on a process that has not started.
func NewInitiator(process *bml.Process, messages *pml.Layer) *Initiator {
	in := &Initiator{process: process, messages: messages, streams: map[uint32]*Stream{}, plain: map[plainKey]*Stream{}}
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

// The bounds on a pack's payload. Smaller packs let the worker start while the origin is still filling the next;
// larger ones save system calls. packMemory bounds the sum over all ranks, in a large job.
const (
	minPack    = 4 << 10
	maxPack    = 33 << 10
	packMemory = 16 << 20
)

// StreamOptions adjusts a stream.
type StreamOptions struct {
	// OnIssue, if not nil, is called when something is issued that a flush will have to wait for.
	OnIssue func()
	// WaitForRoom makes appends that do not fit wait for a rewind, instead of being dropped.
	// Packs then hold at most this many bytes, and so must every record. Zero turns it off.
	WaitForRoom int
}

// Open returns a new stream to a log of the rank owner, whose worker has the given address.
func (in *Initiator) Open(owner btl.PeerID, workerAddress []byte, target Target, opts StreamOptions) (*Stream, error) {
	id, err := in.process.Introduce(workerAddress)
	if err != nil {
		return nil, err
	}
	worker := in.process.Peer(id)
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
	s := &Stream{in: in, owner: owner, worker: worker, target: target, id: in.lastStream, number: in.lastStream, onIssue: opts.OnIssue}
	s.packSize = min(max(packMemory/in.process.Ranks, minPack), maxPack, worker.MaxMessage()-wire.PackedAppendSize)
	s.directSize = min(s.packSize, remoteScatter)
	if worker.Transport.Reach != btl.AnyHost {
		s.packSize, s.directSize = min(s.packSize, localPack), min(s.packSize, localScatter)
	}
	if opts.WaitForRoom > 0 {
		s.always, s.packSize = wire.WaitForRoom, min(s.packSize, opts.WaitForRoom+wire.LengthSize)
	}
	s.appendCount = in.process.Issued.To(int(owner), worker.Transport.Name, "append", "")
	s.scatterCount = in.process.Issued.To(int(owner), worker.Transport.Name, "scatter", "")
	in.streams[s.id] = s
	return s, nil
}

// A long scatter is sent in parts of these sizes, so that the worker, which takes longer over it than the origin, can
// start early. The local sizes suit transports that need no system call for each message.
const (
	remoteScatter = 12 << 10
	localPack     = 16<<10 - 64
	localScatter  = 4 << 10
)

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
