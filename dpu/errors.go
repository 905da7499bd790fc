package dpu

import (
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rank/operror"
)

// The errors that callers may want to tell apart, with errors.Is, beside those of package mpi.
var (
	// ErrRange means that an access does not lie within its region. Nothing was written.
	ErrRange = btl.ErrRange
	// ErrFull means that an append did not fit between the tail and its region's end. Nothing was written.
	ErrFull = wire.ErrFull
	// ErrUnknownClient means that the worker has no such client.
	ErrUnknownClient = wire.ErrUnknownClient
	// ErrNotAdmitted means that the client has no queue for this rank.
	ErrNotAdmitted = wire.ErrNotAdmitted
	// ErrUnknownRegion means that a key is not that of a region of the client.
	ErrUnknownRegion = wire.ErrUnknownRegion
)

var errNil = errors.New("nil or zero value")

// wrap names the package and the operation in every error that the application gets.
const wrap operror.Prefix = "dpu"
