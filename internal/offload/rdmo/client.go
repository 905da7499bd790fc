package rdmo

import (
	"cmp"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

type client struct {
	id   uint64
	peer btl.PeerID
	// queues maps each queue's id to its initiator, and admitted counts each initiator's queues.
	queues    map[uint64]btl.PeerID
	admitted  map[btl.PeerID]int
	nextQueue uint64
	// The ranks below job need no queue, unless they have been expelled.
	job      btl.PeerID
	expelled map[btl.PeerID]bool
	regions  int
	// logs has the client's logs by their tail's address, whichever region it is named through.
	logs map[uint64]*log
	// forwarded counts the bytes of scatters on their way to the client, and forwarders lists who waits to send more.
	forwarded  int
	forwarders waitList
	// lost is set when the client's process has died. The entry stays, so that initiators learn why they are refused.
	lost error
	// destroyed, once set, is called when the last region has gone. inUse is the first error of the deregistrations
	// that destroying has caused.
	destroyed func(inUse error)
	inUse     error
}

func (p *plugin) initClient(peer btl.PeerID, cmd *wire.Command) error {
	if err := p.IntroduceAs(peer, cmd.Address); err != nil {
		return err
	}
	if p.clients[cmd.ID] != nil {
		return wire.ErrClientExists
	}
	p.clients[cmd.ID] = &client{
		id: cmd.ID, peer: peer, queues: map[uint64]btl.PeerID{}, admitted: map[btl.PeerID]int{}, logs: map[uint64]*log{},
		expelled: map[btl.PeerID]bool{},
	}
	return nil
}

func (p *plugin) destroyClient(c *client, done func(error)) {
	c.destroyed = done
	p.deregisterAll(c, func(inUse error) { c.inUse = cmp.Or(c.inUse, inUse) })
	p.finishDestroying(c)
}

func (p *plugin) finishDestroying(c *client) {
	if c.destroyed != nil && c.regions == 0 {
		delete(p.clients, c.id)
		c.destroyed(c.inUse)
	}
}

func (c *client) admits(initiator btl.PeerID) bool {
	return initiator < c.job && !c.expelled[initiator] || c.admitted[initiator] > 0
}

func (p *plugin) expel(c *client, rank uint64) error {
	if rank >= uint64(p.Process.Ranks) {
		return fmt.Errorf("%w: rank %d in a job of %d", btl.ErrRange, rank, p.Process.Ranks)
	}
	c.expelled[btl.PeerID(rank)] = true
	p.retryContended()
	return nil
}

// createQueue admits an initiator. The connection is made only if that initiator ever sends.
func (p *plugin) createQueue(c *client, address []byte) (uint64, error) {
	initiator, err := p.Process.IntroduceAny(address, wire.IsWholeHeader)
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
	c.admitted[initiator]--
	if c.admitted[initiator] == 0 {
		delete(c.admitted, initiator)
	}
	return nil
}
