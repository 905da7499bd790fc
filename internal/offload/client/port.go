package client

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A Port is the command channel to this rank's worker, for any plugin.
type Port struct {
	process *bml.Process
	// Worker is the worker's peer: the rank itself with --dpu off.
	Worker btl.PeerID
	calls  pool.Table[Answer]
	// introduced holds the peers whose addresses the worker has been sent.
	introduced map[btl.PeerID]bool
	lastID     uint32
}

// An Answer receives a command's notification, which is only lent, and its status.
// After a failure the notification may be empty.
type Answer func(notification []byte, err error)

// NewPort installs a port on a process that has not started.
func NewPort(process *bml.Process, worker btl.PeerID) *Port {
	p := &Port{process: process, Worker: worker, introduced: map[btl.PeerID]bool{}}
	process.Handle(tags.WorkerNotice, p.handleNotice)
	process.OnFailure(func(peer btl.PeerID, err error) {
		if peer == bml.Everyone || peer == worker {
			for id, answer := range p.calls.All() {
				p.calls.Remove(id)
				answer(nil, err)
			}
		}
	})
	return p
}

// Send issues a command and returns its number. answer is called exactly once, perhaps before Send returns.
func (p *Port) Send(plugin wire.PluginID, client uint64, command []byte, answer Answer) uint64 {
	worker := p.process.Peer(p.Worker)
	if err := worker.Err(); err != nil {
		answer(nil, err)
		return 0
	}
	if wire.EnvelopeSize+len(command) > worker.MaxMessage() {
		answer(nil, fmt.Errorf("a command of %d bytes is too long for %s", len(command), worker.TransportName()))
		return 0
	}
	p.introduce(p.process.Self) // without its address, the worker could not answer
	envelope := wire.Envelope{Request: p.calls.Add(answer), Client: client, Plugin: plugin}
	envelope.Put(worker.Begin(wire.EnvelopeSize+len(command)), command)
	worker.End(tags.WorkerCommand)
	p.process.Engine.PushSoon()
	return envelope.Request
}

// introduce sends the worker a peer's address, unless it has that already. It arrives before the next command.
func (p *Port) introduce(peer btl.PeerID) {
	if !p.introduced[peer] {
		p.introduced[peer] = true
		p.process.Peer(p.Worker).Send(tags.WorkerCommand, wire.Introduce(p.process.AddressOf(peer)))
	}
}

// newID returns an id for a client or a mailbox that nobody else in the job has.
func (p *Port) newID() uint64 {
	p.lastID++
	return wire.OwnID(p.process.Self, p.lastID)
}

func (p *Port) handleNotice(from btl.PeerID, msg []byte) error {
	envelope, body, err := wire.ParseEnvelope(msg)
	if err != nil || from != p.Worker {
		return err
	}
	if answer, ok := p.calls.Remove(envelope.Request); ok {
		answer(body, envelope.Status.Err())
	}
	return nil
}

// await waits for commands that complete c.
func (p *Port) await(ctx context.Context, c *progress.Counter) error {
	if err := p.process.Engine.Await(ctx, c, progress.Label("an answer from its DPU worker")); err != nil {
		return err
	}
	return c.TakeErr()
}
