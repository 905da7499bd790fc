package rank

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/pml"
)

// A Comm is a communicator. Package mpi's type of that name has the same
// underlying type, which is why every field is unexported.
type Comm struct {
	rank     *Rank
	identity *identity
	messages *pml.Context
	group    coll.Group
	// recovery is a spare group, for when group has failed.
	recovery coll.Group
	index    memberIndex
	// shrinks counts the agreements that have begun, and nextCensus is the context of the one after those.
	shrinks    uint64
	nextCensus *pml.Context
	// shrinking is the agreement whose result Shrink has yet to return, or the one that has failed, or nil.
	shrinking *shrinking
	codec     atomic.Pointer[Codec]
	channels  channels
}

// A Codec has the methods of mpi.Codec.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// WindowName is the name of a window's communicator.
const WindowName = "a window"

// NewComm returns the communicator of members, among whom this rank is number self. If there are other members, id must
// come from Reserve.
func (r *Rank) NewComm(id CommID, name string, members []btl.PeerID, self int) *Comm {
	return r.newComm(id, name, r.here(), members, self)
}

func (r *Rank) newComm(id CommID, name string, from origin, members []btl.PeerID, self int) *Comm {
	c := &Comm{rank: r, messages: r.Messages.Context(uint64(id))}
	c.identity = &identity{Comm: audit.Comm{ID: uint64(id), First: members[0]}, origin: from, size: len(members), window: name == WindowName, open: c}
	c.messages.Name, c.messages.Owner = name, c.identity
	c.group = coll.Group{Process: r.Process, Context: r.Messages.Context(uint64(id) + 1), Members: members, Rank: self, Bell: &r.bell}
	c.adopt(c.group.Context, "the collectives of ")
	c.group.Open()
	c.recovery = coll.Group{Process: r.Process, Context: r.Messages.Context(uint64(id) + 2), Members: members, Rank: self}
	c.adopt(c.recovery.Context, "the recovery of ")
	c.group.Context.SetMembers(members, self)
	c.recovery.Context.SetMembers(members, self)
	c.openCensus()
	r.comms[c] = struct{}{}
	if err := r.lostMember(c); err != nil {
		c.memberLost(err)
	}
	if r.closing.Load() {
		c.Free() // Finish has closed the others while this one was being made
	}
	return c
}

// adopt names one of c's further contexts.
func (c *Comm) adopt(context *pml.Context, role string) {
	context.Name, context.Role, context.Owner = role+c.messages.Name, role, c.identity
}

func (r *Rank) peerFailed(peer btl.PeerID, err error) {
	if peer != bml.Everyone {
		r.losses.failed = append(r.losses.failed, peer)
	}
	for c := range r.comms {
		if peer == bml.Everyone || c.Has(peer) {
			c.memberLost(err)
		}
	}
	for res := range r.resources {
		res.PeerFailed(peer, err)
	}
}

func (c *Comm) memberLost(err error) {
	c.messages.MemberLost(err)
	c.group.Context.Revoke(0, err)
}

// Self returns the communicator of this rank alone.
func (c *Comm) Self() *Comm {
	r := c.rank
	if r.self == nil || r.self.messages.Closed() {
		// Each one's id derives from that of the one before, whose messages may still be on their way and must not
		// match.
		previous := uint64(worldID)
		if r.self != nil {
			previous = r.self.messages.ID()
		}
		r.self = c.derive(childID(previous, 0), []int{c.Rank()})
	}
	return r.self
}

// Owner returns the rank that c belongs to. Like the accessors below, it needs no lock.
func (c *Comm) Owner() *Rank { return c.rank }

// Rank returns this rank's number in c.
func (c *Comm) Rank() int { return c.group.Rank }

// Members returns the process of each of c's ranks.
func (c *Comm) Members() []btl.PeerID { return c.group.Members }

// Messages returns the context of c's point-to-point messages.
func (c *Comm) Messages() *pml.Context { return c.messages }

// Codec returns what SetCodec was given last, or nil.
func (c *Comm) Codec() Codec {
	if codec := c.codec.Load(); codec != nil {
		return *codec
	}
	return nil
}

// SetCodec sets the codec of c, and of the communicators derived from it later.
func (c *Comm) SetCodec(codec Codec) { c.codec.Store(&codec) }

// IsWorld reports whether c is the communicator that the rank started with.
func (c *Comm) IsWorld() bool { return c == c.rank.world }

// Member returns the process of one of c's ranks.
func (c *Comm) Member(rank int) (btl.PeerID, error) {
	if uint(rank) >= uint(len(c.group.Members)) {
		return 0, noSuchRank(len(c.group.Members))
	}
	return c.group.Members[rank], nil
}

// Peer is Member with -1 in place of an error.
func (c *Comm) Peer(rank int) btl.PeerID {
	if uint(rank) < uint(len(c.group.Members)) {
		return c.group.Members[rank]
	}
	return -1
}

type noSuchRank int

func (size noSuchRank) Error() string {
	return fmt.Sprintf("no such rank in a communicator of %d", int(size))
}

// Begin starts a collective: see coll.Group.Begin.
func (c *Comm) Begin(ctx context.Context, sig coll.Signature) *coll.Call {
	return c.group.Begin(ctx, sig)
}

// Group returns the collective half of c.
func (c *Comm) Group() *coll.Group { return &c.group }

// Recovery returns a second group of c's members. Its collectives work even when c's have failed.
func (c *Comm) Recovery() *coll.Group { return &c.recovery }

// Free closes c on this rank, and reports whether it was open.
func (c *Comm) Free() bool {
	if !c.isOpen() {
		return false
	}
	delete(c.rank.comms, c)
	c.identity.open = nil
	c.rank.ledger.enter(c, c.rank.closing.Load())
	c.messages.Close()
	c.group.Close()
	c.recovery.Close()
	c.channels.close()
	c.nextCensus.Close()
	c.shrinking.giveUp()
	return true
}

// Broken returns why c's next collective would fail at once, or nil.
func (c *Comm) Broken() error { return c.group.Broken() }
