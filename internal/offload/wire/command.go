package wire

import "fmt"

// A CommandType numbers an RDMO command and its notification alike.
type CommandType uint64

// The five upstream commands.
const (
	ClientInit CommandType = iota
	QueueCreate
	QueueDestroy
	RegionRegister
	RegionDeregister
)

// The extensions.
const (
	// TailWatch is answered when a tail has reached an address, or a later watch has replaced it.
	TailWatch CommandType = iota + 0x100
	// TailRewind moves a tail to an address.
	TailRewind
	// ClientDestroy deregisters a client's regions and forgets it.
	ClientDestroy
	// TailOpen ties a SharedTail to its regions, and keeps appends below an address. Its notification's id is 1 if
	// origins may advance the tail themselves.
	TailOpen
	// PartAllocate makes a region of the worker's own memory. Its notification's blob is the site of that part's lock.
	PartAllocate
	// JobAdmit admits every rank of the job, without a queue for any.
	JobAdmit
	// RankExpel takes that back, for good, for a rank that the client has lost.
	RankExpel
)

// The sizes of the fixed parts, which blobs follow unpadded.
const (
	CommandSize      = 56
	NotificationSize = 24
)

// A Tail names an append pointer, and the region that it points into.
type Tail struct {
	// Address is that of the pointer, within the region PointerKey.
	Address, PointerKey, DataKey uint64
}

// A Command is an RDMO command. Which fields count depends on its type.
type Command struct {
	Type CommandType
	// ID is the new client's id, the queue to destroy, the region to deregister or the rank to expel.
	ID uint64
	// Address is the address of the client (ClientInit) or of an initiator (QueueCreate).
	Address []byte

	// These describe the region to register. Handle, which is optional, lets the worker map it.
	Base, Length uint64
	Key, Handle  []byte
	// Claim is what a part of Length bytes counts for in the worker's quota, if that is more.
	Claim uint64

	// Target is the address to watch for, to rewind to, or to stay below.
	Tail   Tail
	Target uint64
	// With OnlyFrom set, a rewind fails with ErrBusy unless the tail is at From.
	OnlyFrom bool
	From     uint64
	// Share asks a TailOpen to let origins advance the tail, which it does if the worker maps both regions.
	Share bool
}

// Append appends c to b. The words that upstream uses for pointers stay zero.
func (c *Command) Append(b []byte) []byte {
	words := [CommandSize / 8]uint64{uint64(c.Type)}
	switch c.Type {
	case ClientInit:
		words[1], words[3] = c.ID, uint64(len(c.Address))
	case QueueCreate:
		words[2] = uint64(len(c.Address))
	case PartAllocate:
		words[1], words[2] = c.Length, c.Claim
	case RegionRegister:
		words[1], words[2], words[4], words[6] = c.Base, c.Length, uint64(len(c.Key)), uint64(len(c.Handle))
	case TailWatch, TailRewind, TailOpen:
		words[1], words[2], words[3], words[4], words[5] = c.Tail.Address, c.Tail.PointerKey, c.Tail.DataKey, c.Target, c.From
		if c.OnlyFrom || c.Share {
			words[6] = 1
		}
	default:
		words[1] = c.ID
	}
	for _, w := range words {
		b = le.AppendUint64(b, w)
	}
	return append(append(append(b, c.Address...), c.Key...), c.Handle...)
}

// ParseCommand decodes a command, whose blobs point into b. Even after an error, Type is set if b has one.
func ParseCommand(b []byte) (c Command, err error) {
	if len(b) >= 8 {
		c.Type = CommandType(le.Uint64(b))
	}
	if len(b) < CommandSize {
		return c, short("command", b)
	}
	word := func(i int) uint64 { return le.Uint64(b[8*i:]) }
	blobs := b[CommandSize:]
	var declared uint64
	switch c.Type {
	case ClientInit:
		c.ID, c.Address, declared = word(1), blobs, word(3)
	case QueueCreate:
		c.Address, declared = blobs, word(2)
	case QueueDestroy, RegionDeregister, ClientDestroy, JobAdmit, RankExpel:
		c.ID = word(1)
	case PartAllocate:
		c.Length, c.Claim = word(1), word(2)
	case RegionRegister:
		if word(4) > uint64(len(blobs)) {
			return c, short("command", b)
		}
		c.Base, c.Length, c.Key, c.Handle = word(1), word(2), blobs[:word(4)], blobs[word(4):]
		blobs, declared = c.Handle, word(6)
	case TailWatch, TailRewind, TailOpen:
		c.Tail, c.Target, c.From = Tail{word(1), word(2), word(3)}, word(4), word(5)
		c.OnlyFrom, c.Share = word(6) != 0 && c.Type != TailOpen, word(6) != 0 && c.Type == TailOpen
	default:
		return c, fmt.Errorf("%w: command %d", ErrUnknownOperation, c.Type)
	}
	return c, checkBlob(declared, blobs)
}

// A Notification answers a command.
type Notification struct {
	Type CommandType
	// ID is that of the queue or region concerned.
	ID uint64
	// Blob is the worker's address (ClientInit), a site (PartAllocate), or the text of an error.
	Blob []byte
}

// Append appends n to b.
func (n Notification) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, uint64(n.Type)), n.ID)
	return append(le.AppendUint64(b, uint64(len(n.Blob))), n.Blob...)
}

// ParseNotification decodes a notification, whose blob points into b.
func ParseNotification(b []byte) (Notification, error) {
	if len(b) < NotificationSize || le.Uint64(b[16:]) != uint64(len(b)-NotificationSize) {
		return Notification{}, short("notification", b)
	}
	return Notification{CommandType(le.Uint64(b)), le.Uint64(b[8:]), b[NotificationSize:]}, nil
}
