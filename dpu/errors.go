package dpu

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rank/witness"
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

// opError names the operation in an error. It passes nil through.
func opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return witness.Error(fmt.Errorf("dpu: %s: %w", op, err))
}

// rankError is opError for an operation, such as "Append to", that has a peer.
func rankError(op string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return opError(fmt.Sprintf("%s rank %d", op, rank), err)
}
