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
	PluginRDMO PluginID = iota + 1
)

// EnvelopeSize is the size of an encoded Envelope.
const EnvelopeSize = 24

// An Envelope precedes every command, and is echoed before its notification.
type Envelope struct {
	// Request is the host's own number for the command.
	Request uint64
	// Client is the client on whose behalf the host speaks.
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

// ParseEnvelope splits a command or notification into its envelope and its body.
func ParseEnvelope(b []byte) (Envelope, []byte, error) {
	if len(b) < EnvelopeSize {
		return Envelope{}, nil, short("envelope", b)
	}
	return Envelope{le.Uint64(b), le.Uint64(b[8:]), PluginID(le.Uint32(b[16:])), Status(le.Uint32(b[20:]))}, b[EnvelopeSize:], nil
}

func short(what string, b []byte) error {
	return fmt.Errorf("%w: %s cut short at %d bytes", btl.ErrProtocol, what, len(b))
}
