package rank

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/pml"
)

// channels are the further contexts of a communicator, for messages that must match none of the application's.
type channels struct {
	opened uint64
	open   map[*pml.Context]struct{}
}

// OpenChannel returns a new context that closes with c. All members open their channels in the same order, and must
// pass a collective before they send in one. what describes its owner.
func (c *Comm) OpenChannel(what string) (*pml.Context, error) {
	if !c.isOpen() {
		return nil, btl.ErrClosed
	}
	// The parent is the one id of c's four that no context has, so no communicator derives from it.
	channel := c.rank.Messages.Context(sideContext(c.messages.ID()+contextsPerComm, c.channels.opened))
	channel.Name = what + " of " + c.messages.Name
	channel.Role, channel.Owner = fmt.Sprintf("%s (%v) of ", what, c.rank.here()), c.identity
	if c.channels.open == nil {
		c.channels.open = map[*pml.Context]struct{}{}
	}
	c.channels.open[channel] = struct{}{}
	c.channels.opened++
	return channel, nil
}

// CloseChannel closes a channel, unless it is closed. It takes the lock.
func (c *Comm) CloseChannel(channel *pml.Context) {
	c.rank.Engine.Lock()
	defer c.rank.Engine.Unlock()
	delete(c.channels.open, channel)
	channel.Close()
}

func (s *channels) close() {
	for channel := range s.open {
		channel.Close()
	}
	s.open = nil
}
