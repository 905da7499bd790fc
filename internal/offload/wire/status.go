package wire

import (
	"errors"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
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
	ErrUnknownProcedure = errors.New("unknown procedure")
	ErrPanicked         = errors.New("panicked")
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
	ErrUnknownProcedure, ErrPanicked, stage.ErrCopy,
}

// memoryInUse is added to a status, because btl.ErrMemoryInUse comes beside any other error, or alone.
const memoryInUse Status = 1 << 31

// StatusOf returns the number of the first known error that err is.
func StatusOf(err error) Status {
	i := slices.IndexFunc(statuses[:], func(known error) bool { return errors.Is(err, known) })
	switch {
	case errors.Is(err, btl.ErrMemoryInUse):
		return Status(max(i, 0)) | memoryInUse
	case i < 0:
		return StatusOf(errOther)
	}
	return Status(i)
}

// Err returns the error that s stands for.
func (s Status) Err() error {
	switch {
	case s&memoryInUse != 0:
		return errors.Join((s &^ memoryInUse).Err(), btl.ErrMemoryInUse)
	case int(s) >= len(statuses):
		return errOther
	}
	return statuses[s]
}
