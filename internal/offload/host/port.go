// Package host is a rank's side of DPU offload: it configures its own worker with
// commands, and sends appends and scatters to the workers of others.
//
// Everything here runs under the node's lock.
package host

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/progress"
	"github.com/gorun-hpc/mpi/internal/slab"
	"github.com/gorun-hpc/mpi/internal/tags"
)

// A Port is the command channel to this rank's worker, for any plugin.
type Port struct {
	node *bml.Node
	// Worker is the worker's peer: the rank itself with --dpu off.
	Worker btl.PeerID
	calls  slab.Table[Answer]
}

// An Answer receives a command's notification, which is only lent, and its status.
// After a failure the notification may be empty.
type Answer func(notification []byte, err error)

// NewPort installs a port on a node that has not started.
func NewPort(node *bml.Node, worker btl.PeerID) *Port {
	p := &Port{node: node, Worker: worker}
	node.Handle(tags.WorkerNotice, p.handleNotice)
	node.OnFailure(func(peer btl.PeerID, err error) {
		if peer == bml.Everyone || peer == worker {
			for id, answer := range p.calls.All() {
				p.calls.Remove(id)
				answer(nil, err)
			}
		}
	})
	return p
}

// Send issues a command. answer is called exactly once, perhaps before Send returns.
func (p *Port) Send(plugin wire.PluginID, client uint64, command []byte, answer Answer) {
	worker := p.node.Peer(p.Worker)
	if err := worker.Err(); err != nil {
		answer(nil, err)
		return
	}
	if wire.EnvelopeSize+len(command) > worker.MaxMessage() {
		answer(nil, fmt.Errorf("a command of %d bytes is too long for %s", len(command), worker.TransportName()))
		return
	}
	envelope := wire.Envelope{Request: p.calls.Add(answer), Client: client, Plugin: plugin}
	worker.Send(tags.WorkerCommand, append(envelope.Append(nil), command...))
	p.node.PushSoon()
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
	if err := p.node.Await(ctx, c, progress.Label("an answer from its DPU worker")); err != nil {
		return err
	}
	return c.TakeErr()
}
