// Package rdmo is the worker's plugin for remote direct memory operations: it
// executes the appends, scatters and flushes that initiators send for a host's memory.
//
// A host becomes a client, admits initiators by creating a queue for each, and
// registers regions. Requests are executed as they arrive unless something holds
// them up, in which case their session queues them until it is resumed.
package rdmo

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/slab"
	"github.com/gorun-hpc/mpi/internal/tags"
)

type plugin struct {
	*worker.Worker
	clients  map[uint64]*client
	regions  slab.Table[*region]
	logs     map[logKey]*log
	sessions map[sessionKey]*session

	// resumable lists the sessions to look at again; closing, the regions that wait to be deregistered.
	resumable slab.Queue[*session]
	closing   []*region
	// running says that requests are being executed further up the stack.
	running bool

	sessionPool slab.Pool[session]
	iovs        []wire.IOV
}

type client struct {
	host btl.PeerID
	// queues maps each queue's id to its initiator, and admitted counts each initiator's queues.
	queues    map[uint64]btl.PeerID
	admitted  map[btl.PeerID]int
	nextQueue uint64
	// lost is set when the host has died. The client stays, so that initiators learn why.
	lost error
}

// Install adds the plugin to a worker.
func Install(w *worker.Worker) {
	p := &plugin{Worker: w, clients: map[uint64]*client{}, logs: map[logKey]*log{}, sessions: map[sessionKey]*session{}}
	w.Register(wire.PluginRDMO, p)
	w.Node.Handle(tags.RDMO, p.handleRequest)
}

// maxErrorText keeps a failure's notification within any transport's messages.
const maxErrorText = 512

func answer(call worker.Call, n wire.Notification, err error) {
	if err != nil {
		text := err.Error()
		n.Blob = []byte(text[:min(len(text), maxErrorText)])
	}
	call.Answer(err, n.Append(nil))
}

func (p *plugin) Command(call worker.Call, body []byte) {
	defer p.run()
	cmd, err := wire.ParseCommand(body)
	n := wire.Notification{Type: cmd.Type, ID: cmd.ID}
	c := p.clients[call.Client]
	switch {
	case err != nil:
	case cmd.Type == wire.ClientInit:
		n.ID, n.Blob, err = 0, p.Node.Card(), p.initClient(call.From, &cmd)
	case c == nil || c.host != call.From:
		err = wire.ErrUnknownClient
	case cmd.Type == wire.QueueCreate:
		n.ID, err = p.createQueue(c, cmd.Address)
	case cmd.Type == wire.QueueDestroy:
		err = c.destroyQueue(cmd.ID)
	case cmd.Type == wire.RegionRegister:
		n.ID, err = p.register(c, &cmd)
	default:
		if err = p.startSlowCommand(c, &cmd, func(err error) { answer(call, n, err) }); err == nil {
			return
		}
	}
	answer(call, n, err)
}

// startSlowCommand starts a command whose answer may have to wait. Unless it fails, it has done called.
func (p *plugin) startSlowCommand(c *client, cmd *wire.Command, done func(error)) error {
	if cmd.Type == wire.RegionDeregister {
		r, err := p.region(c, cmd.ID, false)
		if err == nil {
			r.deregister(done)
		}
		return err
	}
	l, _, err := p.log(c, cmd.Tail, false)
	if err != nil {
		return err
	}
	if cmd.Type == wire.TailWatch {
		l.watch(cmd.Target, done)
		return nil
	}
	return l.rewind(cmd, done)
}

func (p *plugin) initClient(host btl.PeerID, cmd *wire.Command) error {
	owner, err := p.Node.Introduce(cmd.Address)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", btl.ErrProtocol, err)
	case owner != host:
		return fmt.Errorf("%w: the address is that of %s", btl.ErrProtocol, p.Node.Name(owner))
	case p.clients[cmd.ID] != nil:
		return wire.ErrClientExists
	}
	p.clients[cmd.ID] = &client{host: host, queues: map[uint64]btl.PeerID{}, admitted: map[btl.PeerID]int{}}
	return nil
}

// createQueue admits an initiator. The connection is made only if that initiator ever sends.
func (p *plugin) createQueue(c *client, card []byte) (uint64, error) {
	initiator, err := p.Node.Introduce(card)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", btl.ErrProtocol, err)
	}
	id := c.nextQueue
	c.nextQueue++
	c.queues[id] = initiator
	c.admitted[initiator]++
	return id, nil
}

func (c *client) destroyQueue(id uint64) error {
	initiator, ok := c.queues[id]
	if !ok {
		return wire.ErrUnknownQueue
	}
	delete(c.queues, id)
	if c.admitted[initiator]--; c.admitted[initiator] == 0 {
		delete(c.admitted, initiator)
	}
	return nil
}

func (p *plugin) PeerFailed(peer btl.PeerID, err error) {
	defer p.run()
	for key, s := range p.sessions {
		if peer == bml.Everyone || key.initiator == peer {
			s.abandon()
		}
	}
	for _, c := range p.clients {
		if peer == bml.Everyone || c.host == peer {
			c.lost, c.queues, c.admitted = err, map[uint64]btl.PeerID{}, map[btl.PeerID]int{}
		}
	}
	for _, r := range p.regions.All() {
		if r.client.lost != nil && r.closed == nil {
			r.deregister(func(error) {})
		}
	}
}

// run resumes the sessions that can go on, and then ends the deregistrations that can.
// Every entry into the plugin ends with it, so that completions never nest requests.
func (p *plugin) run() {
	if p.running {
		return
	}
	p.running = true
	for again := true; again; again = len(p.closing) > 0 && p.finishClosing() {
		for p.resumable.Len() > 0 {
			p.resumable.Pop().drain()
		}
	}
	p.running = false
}
