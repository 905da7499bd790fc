package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
)

var le = binary.LittleEndian

// A PluginID says which of a worker's plugins a command is for.
type PluginID uint32

// The plugins.
const (
	// Introduction is handled by the worker itself, not by a plugin. Its body is an address that the worker is to know.
	Introduction PluginID = iota
	PluginRDMO
	PluginTag
)

// Introduce returns the command that tells a worker an address. It has the request number 0, and so gets no answer,
// for which the worker would have to connect.
func Introduce(address []byte) []byte {
	return append(Envelope{Plugin: Introduction}.Append(nil), address...)
}

// OwnID returns the n-th of the ids, for clients and mailboxes, that belong to a rank.
func OwnID(owner btl.PeerID, n uint32) uint64 { return (uint64(owner)+1)<<32 | uint64(n) }

// Owns reports whether an id belongs to a rank.
func Owns(owner btl.PeerID, id uint64) bool { return id == OwnID(owner, uint32(id)) }

// EnvelopeSize is the size of an encoded Envelope.
const EnvelopeSize = 24

// An Envelope precedes every command, and is echoed before its notification.
type Envelope struct {
	// Request is the sender's own number for the command.
	Request uint64
	// Client is the id of the client or mailbox that the command is for.
	Client uint64
	Plugin PluginID
	// Status is set in the notification. After a failure, the notification's blob is the error's text.
	Status Status
}

// Append appends e to b.
func (e Envelope) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, e.Request), e.Client)
	return le.AppendUint32(le.AppendUint32(b, uint32(e.Plugin)), uint32(e.Status))
}

// Put fills msg with e and a body.
func (e Envelope) Put(msg, body []byte) { copy(msg[len(e.Append(msg[:0])):], body) }

// ParseEnvelope splits a command or notification into its envelope and its body.
func ParseEnvelope(b []byte) (Envelope, []byte, error) {
	if len(b) < EnvelopeSize {
		return Envelope{}, nil, short("envelope", b)
	}
	return Envelope{le.Uint64(b), le.Uint64(b[8:]), PluginID(le.Uint32(b[16:])), Status(le.Uint32(b[20:]))}, b[EnvelopeSize:], nil
}

func checkBlob(declared uint64, blob []byte) error {
	if declared != uint64(len(blob)) {
		return fmt.Errorf("%w: %d bytes are declared and %d follow", btl.ErrProtocol, declared, len(blob))
	}
	return nil
}

func short(what string, b []byte) error {
	return fmt.Errorf("%w: %s cut short at %d bytes", btl.ErrProtocol, what, len(b))
}
