package wire

import (
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/pml"
)

// The reasons for which a worker refuses something, beside those of package btl.
var (
	ErrUnknownOperation = errors.New("unknown operation")
	ErrUnknownClient    = errors.New("unknown client")
	ErrNotAdmitted      = errors.New("initiator has no queue at this client")
	ErrUnknownQueue     = errors.New("unknown queue")
	ErrUnknownRegion    = errors.New("unknown region")
	ErrClientExists     = errors.New("client id is taken")
	ErrFull             = errors.New("no room to append")
	ErrBusy             = errors.New("too much is under way")
	ErrTailMoved        = errors.New("the client changed a tail while appends were under way")
	ErrCancelled        = errors.New("cancelled")
	errOther            = errors.New("the worker failed")
)

// A Status is an error's number on the wire. Zero is success.
type Status uint32

// statuses gives each error its number, so new errors go at the end.
var statuses = [...]error{
	nil, errOther, btl.ErrProtocol, btl.ErrRange, btl.ErrBadAtomic, btl.ErrPeerFailed, btl.ErrUnreachable,
	btl.ErrKeyRevoked, btl.ErrKeyDamaged, btl.ErrKeyEndpoint, btl.ErrMemoryKind,
	ErrUnknownOperation, ErrUnknownClient, ErrNotAdmitted, ErrUnknownQueue, ErrUnknownRegion,
	ErrClientExists, ErrFull, ErrBusy, ErrTailMoved, ErrCancelled, pml.ErrTruncated, btl.ErrClosed,
	btl.ErrMemoryInUse,
}

// StatusOf returns the number of the first known error that err is.
func StatusOf(err error) Status {
	for i, known := range statuses {
		if errors.Is(err, known) {
			return Status(i)
		}
	}
	return StatusOf(errOther)
}

// Err returns the error that s stands for.
func (s Status) Err() error {
	if int(s) >= len(statuses) {
		return errOther
	}
	return statuses[s]
}
