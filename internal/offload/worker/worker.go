// Package worker is the core of a DPU worker. It passes clients' commands to the plugins (packages rdmo and tagged),
// and gives those access to the clients' memory.
//
// It runs on a bml.Process of its own or, with --dpu off, on a rank's. Everything in it runs under that process's lock.
package worker

import (
	"fmt"
	"maps"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

// Resources is what a worker uses. The layers are those of its process, and its shards share the limits.
type Resources struct {
	Process  *bml.Process
	Messages *pml.Layer
	Updates  *rma.Updater
	Sync     *rma.Syncer
	Budget   *Budget
	Quota    *Quota
}

// A Worker serves one job.
type Worker struct {
	Resources
	// Executed counts what the plugins have done for others.
	Executed trace.Counters
	// Activity needs no lock.
	Activity Activity
	// Remote says that the worker counts as being on a machine of its own, and maps no memory by handle.
	Remote bool

	plugins map[wire.PluginID]Plugin
}

// A Plugin is one family of commands. It may install handlers of its own on the process.
type Plugin interface {
	// Command starts a command. Now or later the plugin answers it, exactly once. body is only lent.
	Command(c Call, body []byte)
	// PeerFailed frees what a lost peer, or with bml.Everyone every peer, had in the plugin.
	PeerFailed(peer btl.PeerID, err error)
	// Held adds the numbers of things that the plugin holds, by their names.
	Held(held map[string]int)
}

// New installs a worker without plugins on a process that has not started.
func New(r Resources) *Worker {
	w := &Worker{Resources: r, plugins: map[wire.PluginID]Plugin{}}
	w.Process.Handle(tags.WorkerCommand, w.dispatch)
	return w
}

// Register adds a plugin, before the process starts.
func (w *Worker) Register(id wire.PluginID, p Plugin) {
	w.plugins[id] = p
	w.Process.OnFailure(p.PeerFailed)
}

// Held returns the numbers of things that the plugins hold, by their names, leaving out zeros.
func (w *Worker) Held() map[string]int {
	held := map[string]int{}
	for _, p := range w.plugins {
		p.Held(held)
	}
	maps.DeleteFunc(held, func(_ string, n int) bool { return n == 0 })
	return held
}

func (w *Worker) dispatch(from btl.PeerID, msg []byte) error {
	envelope, body, err := wire.ParseEnvelope(msg)
	call := Call{From: from, Envelope: envelope, process: w.Process}
	switch p := w.plugins[envelope.Plugin]; {
	case err != nil:
		call.Answer(err, nil)
	case p != nil:
		p.Command(call, body)
	case envelope.Plugin == wire.Introduction:
		if _, err = w.introduce(body); envelope.Request != 0 {
			call.Answer(err, nil)
		}
	default:
		call.Answer(fmt.Errorf("%w: plugin %d", wire.ErrUnknownOperation, envelope.Plugin), nil)
	}
	return nil
}

func (w *Worker) introduce(address []byte) (btl.PeerID, error) {
	owner, err := w.Process.Introduce(address)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", btl.ErrProtocol, err)
	}
	return owner, nil
}

// IntroduceAs makes an address known, and checks that it is the given peer's.
func (w *Worker) IntroduceAs(peer btl.PeerID, address []byte) error {
	owner, err := w.introduce(address)
	if err == nil && owner != peer {
		err = fmt.Errorf("%w: the address is that of %s", btl.ErrProtocol, w.Process.Name(owner))
	}
	return err
}

// A Call is a command awaiting its answer.
type Call struct {
	From btl.PeerID
	wire.Envelope
	process *bml.Process
}

// Answer sends the command's notification, with err as its status.
func (c Call) Answer(err error, notification []byte) {
	client := c.process.Peer(c.From)
	if wire.EnvelopeSize+len(notification) > client.MaxMessage() {
		err, notification = btl.ErrRange, nil
	}
	c.Status = wire.StatusOf(err)
	c.Put(client.Begin(wire.EnvelopeSize+len(notification)), notification)
	client.End(tags.WorkerNotice)
	c.process.Engine.Push()
}
