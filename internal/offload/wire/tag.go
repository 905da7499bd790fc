package wire

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/pml"
)

// A TagType numbers a command of the tag plugin and its notification alike.
type TagType uint64

// The upstream commands.
const (
	MemoryMap TagType = iota
	TagSend
	TagReceive
)

// The extensions.
const (
	// MemoryUnmap is answered once no operation uses the mapping.
	MemoryUnmap TagType = iota + 0x100
	// TagCancel fails a send or a receive whose message has not been matched.
	TagCancel
	// MailboxClose cancels what it can, and is answered once the rest has ended.
	MailboxClose
)

// The sizes of the fixed parts, which data follows unpadded.
const (
	TagCommandSize      = 72
	TagNotificationSize = 48
)

// MaxInline bounds a buffer that travels in a command or a notification.
const MaxInline = 16 << 10

// A TagCommand is a command of the tag plugin. Which fields count depends on its type.
type TagCommand struct {
	Type TagType
	// Context is echoed in the notification.
	Context uint64
	// Buffer and Count are a range of the client's addresses. Mapping is the
	// mapping that holds it, or 0 for an inline buffer.
	Buffer, Count, Mapping uint64
	Tag, Mask              uint64
	// Worker and Mailbox are a send's destination.
	Worker, Mailbox uint64
	// Request is the number that the command to cancel had in its envelope.
	Request uint64
	// Key and Handle describe memory to map, as in Command. Data is the message of an inline send.
	Key, Handle, Data []byte
}

// words lists the fields from offset 16 on. Nil stands for a word that is unused or derived.
func (c *TagCommand) words() (words []*uint64, known bool) {
	switch c.Type {
	case MemoryMap:
		return []*uint64{nil, &c.Buffer, &c.Count}, true
	case TagSend:
		return []*uint64{&c.Worker, &c.Buffer, &c.Count, &c.Tag, &c.Mapping, &c.Mailbox}, true
	case TagReceive:
		return []*uint64{&c.Buffer, &c.Count, &c.Tag, &c.Mask, &c.Mapping}, true
	case MemoryUnmap:
		return []*uint64{&c.Mapping}, true
	case TagCancel:
		return []*uint64{&c.Request}, true
	}
	return nil, c.Type == MailboxClose
}

// addressAndLength is the field mask of a ucp_mem_map_params_t with those two set.
const addressAndLength = 3

// Append appends c to b.
func (c *TagCommand) Append(b []byte) []byte {
	var fixed [TagCommandSize]byte
	le.PutUint64(fixed[:], uint64(c.Type))
	le.PutUint64(fixed[8:], c.Context)
	words, _ := c.words()
	for i, word := range words {
		if word != nil {
			le.PutUint64(fixed[16+8*i:], *word)
		}
	}
	if c.Type == MemoryMap {
		le.PutUint64(fixed[16:], addressAndLength)
		le.PutUint64(fixed[56:], uint64(len(c.Key)))
		le.PutUint64(fixed[64:], uint64(len(c.Key)+len(c.Handle)))
	}
	return append(append(append(append(b, fixed[:]...), c.Key...), c.Handle...), c.Data...)
}

// ParseTagCommand decodes a command, whose blobs point into b. Even after an error, Type and Context are set if b has them.
func ParseTagCommand(b []byte) (c TagCommand, err error) {
	if len(b) >= 16 {
		c.Type, c.Context = TagType(le.Uint64(b)), le.Uint64(b[8:])
	}
	if len(b) < TagCommandSize {
		return c, short("command", b)
	}
	words, known := c.words()
	if !known {
		return c, fmt.Errorf("%w: command %d", ErrUnknownOperation, c.Type)
	}
	for i, word := range words {
		if word != nil {
			*word = le.Uint64(b[16+8*i:])
		}
	}
	blob := b[TagCommandSize:]
	var declared uint64
	switch {
	case c.Type == MemoryMap:
		keySize := le.Uint64(b[56:])
		if keySize > uint64(len(blob)) {
			return c, short("command", b)
		}
		c.Key, c.Handle, declared = blob[:keySize], blob[keySize:], le.Uint64(b[64:])
	case c.Type == TagSend && c.Mapping == 0:
		c.Data, declared = blob, c.Count
	}
	return c, checkBlob(declared, blob)
}

// A TagNotification answers a TagCommand.
type TagNotification struct {
	Type    TagType
	Context uint64
	// Mapping answers MemoryMap.
	Mapping uint64
	// Count is the number of bytes that a receive stored, and Tag the sender's.
	Count, Tag uint64
	// Status repeats the envelope's, as UCX numbers it.
	Status int8
	// Data is the message of an inline receive.
	Data []byte
}

// UCXStatus returns UCX's number for an error.
func UCXStatus(err error) int8 {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, pml.ErrTruncated):
		return -9
	case errors.Is(err, ErrCancelled):
		return -16
	case errors.Is(err, btl.ErrPeerFailed), errors.Is(err, btl.ErrUnreachable):
		return -6
	}
	return -5 // an invalid parameter
}

// Append appends n to b.
func (n *TagNotification) Append(b []byte) []byte {
	words := [TagNotificationSize / 8]uint64{uint64(n.Type), n.Context}
	switch n.Type {
	case MemoryMap:
		words[2] = n.Mapping
	case TagReceive:
		words[2], words[3], words[4], words[5] = uint64(min(len(n.Data), 1)), n.Count, n.Tag, uint64(uint8(n.Status))
	default:
		words[2] = uint64(uint8(n.Status))
	}
	for _, w := range words {
		b = le.AppendUint64(b, w)
	}
	return append(b, n.Data...)
}

// ParseTagNotification decodes a notification, whose data points into b.
func ParseTagNotification(b []byte) (n TagNotification, err error) {
	if len(b) < TagNotificationSize {
		return n, short("notification", b)
	}
	n.Type, n.Context = TagType(le.Uint64(b)), le.Uint64(b[8:])
	var declared uint64
	switch n.Type {
	case MemoryMap:
		n.Mapping = le.Uint64(b[16:])
	case TagReceive:
		n.Count, n.Tag, n.Status = le.Uint64(b[24:]), le.Uint64(b[32:]), int8(b[40])
		if le.Uint64(b[16:]) != 0 {
			n.Data, declared = b[TagNotificationSize:], n.Count
		}
	default:
		n.Status = int8(b[16])
	}
	return n, checkBlob(declared, b[TagNotificationSize:])
}
