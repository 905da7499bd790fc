// Package rdmo is the worker's plugin for remote direct memory operations. It executes the appends, scatters and
// flushes that initiators send for a client's memory, and every operation on the resident parts that it keeps for clients.
// Package offload installs it, and it builds on package worker.
//
// A client admits the job's ranks all at once, or single initiators by creating a queue for each, and registers regions.
// Requests are executed as they arrive. If one has to wait, its session queues it and those behind it, or hands them
// back, until it is resumed.
package rdmo

import (
	"encoding/binary"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

type plugin struct {
	*worker.Worker
	clients  map[uint64]*client
	regions  pool.Table[*region]
	sessions map[sessionKey]*session
	// queuedFor has the bytes that sessions have queued, by client.
	queuedFor map[uint64]int
	// contended holds the logs that wait for an origin to release their lock.
	contended map[*log]struct{}
	// congested holds the sessions whose results wait for room, by initiator.
	congested map[*bml.Peer]*waitList

	// resumable lists the sessions to look at again, and closing the regions that wait to be deregistered.
	resumable pool.Queue[*session]
	closing   []*region
	// loaded lists the logs that have just fetched their tail. The value is valid only for the requests that waited for
	// it, so it is forgotten once those have run.
	loaded pool.Queue[*log]
	// gathering lists the logs that may be in that phase, and held says that the engine will call Release.
	gathering []*log
	held      bool
	// depth counts the entries into the plugin that are on the stack.
	depth int
	// clock counts the requests that have arrived.
	clock uint64

	sessionPool   pool.Pool[session]
	operationPool pool.Pool[operation]
	iovs          []wire.IOV
	// results and batch belong to the request that is being executed on a part.
	results []byte
	batch   procedure.Batch
}

// Install adds the plugin to a worker.
func Install(w *worker.Worker) {
	p := &plugin{
		Worker: w, clients: map[uint64]*client{}, sessions: map[sessionKey]*session{},
		queuedFor: map[uint64]int{}, contended: map[*log]struct{}{}, congested: map[*bml.Peer]*waitList{},
	}
	w.Register(wire.PluginRDMO, p)
	w.Process.Handle(tags.RDMO, p.handleRequest)
	w.Messages.HandleActive(tags.RDMO, p.handleLarge)
	w.Process.OnRoom = p.linksMoved
}

// maxErrorText keeps a failure's notification within any transport's messages.
const maxErrorText = 512

func answer(call worker.Call, n wire.Notification, err error) {
	if err != nil {
		text := err.Error()
		n.Blob = []byte(text[:min(len(text), maxErrorText)])
	}
	var room [wire.NotificationSize]byte
	call.Answer(err, n.Append(room[:0]))
}

func (p *plugin) Command(call worker.Call, body []byte) {
	p.enter()
	defer p.leave()
	cmd, err := wire.ParseCommand(body)
	n := wire.Notification{Type: cmd.Type, ID: cmd.ID}
	c := p.clients[call.Client]
	switch {
	case err != nil:
	case cmd.Type == wire.ClientInit:
		n.ID, n.Blob, err = 0, p.Process.Address(), p.initClient(call.From, &cmd)
	case c == nil || c.peer != call.From || c.lost != nil || c.destroyed != nil:
		err = wire.ErrUnknownClient
	case cmd.Type == wire.QueueCreate:
		n.ID, err = p.createQueue(c, cmd.Address)
	case cmd.Type == wire.QueueDestroy:
		err = c.destroyQueue(cmd.ID)
	case cmd.Type == wire.JobAdmit:
		c.job = btl.PeerID(p.Process.Ranks)
	case cmd.Type == wire.RankExpel:
		err = p.expel(c, cmd.ID)
	case cmd.Type == wire.RegionRegister:
		n.ID, err = p.register(c, &cmd)
	case cmd.Type == wire.PartAllocate:
		var r *region
		if r, err = p.allocate(c, &cmd); err == nil {
			n.ID, n.Blob = r.handle, binary.LittleEndian.AppendUint64(nil, r.part.site.ID)
		}
	case cmd.Type == wire.TailOpen:
		var shared bool
		if shared, err = p.openTail(c, &cmd); shared {
			n.ID = 1
		}
	default:
		err = p.startSlowCommand(c, &cmd, func(err error) { answer(call, n, err) })
		if err == nil {
			return
		}
	}
	answer(call, n, err)
}

// latest is the arrival time that a command uses, so that it counts as later than every deregistration so far.
const latest = math.MaxUint64

// startSlowCommand starts a command whose answer may have to wait. If it returns nil, done is called now or later.
func (p *plugin) startSlowCommand(c *client, cmd *wire.Command, done func(error)) error {
	switch cmd.Type {
	case wire.ClientDestroy:
		p.destroyClient(c, done)
		return nil
	case wire.RegionDeregister:
		r, err := p.region(c, cmd.ID, latest)
		if err == nil {
			p.deregister(r, done)
		}
		return err
	}
	l, at, err := p.log(c, cmd.Tail, latest)
	if err != nil {
		return err
	}
	if cmd.Type == wire.TailWatch {
		l.watch(cmd.Target, done)
		return nil
	}
	return l.rewind(*cmd, at.data, done)
}

func (p *plugin) PeerFailed(peer btl.PeerID, err error) {
	p.enter()
	defer p.leave()
	for key, s := range p.sessions {
		if peer == bml.Everyone || key.initiator == peer {
			s.abandon()
		}
	}
	for _, c := range p.clients {
		if c.lost == nil && (peer == bml.Everyone || c.peer == peer) {
			c.lost, c.queues, c.admitted = err, nil, nil
			p.deregisterAll(c, func(error) {})
		}
	}
	p.retryContended()
}

func (p *plugin) Held(held map[string]int) {
	for _, c := range p.clients {
		if c.lost == nil {
			held["clients"]++
		}
		held["queues"] += len(c.queues)
	}
	for _, s := range p.sessions {
		held["queued requests"] += s.queue.Len()
		if s.handback != accepting {
			held["streams handed back"]++
		}
	}
	held["regions"] += p.regions.Len()
	for _, r := range p.regions.All() {
		if r.part != nil {
			held["resident bytes"] += r.Size
		}
	}
}

// enter and leave surround every entry into the plugin. An operation may complete
// within the call that starts it, so only the outermost leave executes queued requests.
func (p *plugin) enter() { p.depth++ }

// leave resumes the sessions that can go on, and then ends the deregistrations that can.
func (p *plugin) leave() {
	for p.depth == 1 {
		for p.resumable.Len() > 0 {
			p.resumable.Pop().drain()
		}
		for p.loaded.Len() > 0 {
			p.loaded.Pop().rest()
		}
		if len(p.closing) == 0 || !p.finishClosing() {
			break
		}
	}
	p.depth--
}
