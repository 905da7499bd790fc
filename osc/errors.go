package osc

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank/witness"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// The errors that callers may want to tell apart, with errors.Is, beside those of package mpi.
var (
	// ErrRange means that an access does not lie within the target's window. Nothing was written.
	ErrRange = btl.ErrRange
	// ErrFull means that appends were dropped for lack of room. The error is a *FullError.
	ErrFull = errors.New("window is full")
	// ErrNotMapped means that View cannot reach a rank's memory directly.
	ErrNotMapped = window.ErrNotMapped
)

var errNilComm = errors.New("nil or zero communicator")

// A FullError counts the Append calls to one rank since the previous flush. The first
// Stored of them were stored and the rest dropped, so the caller can send those again.
type FullError struct {
	// Rank is the target.
	Rank, Stored, Dropped int
}

// Error gives the rank and both counts.
func (e *FullError) Error() string {
	return fmt.Sprintf("window of rank %d is full: %d appends stored, %d dropped", e.Rank, e.Stored, e.Dropped)
}

// Is makes a FullError match ErrFull.
func (e *FullError) Is(target error) bool { return target == ErrFull }

// opError names the operation in an error. It passes nil through.
func opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return witness.Error(fmt.Errorf("osc: %s: %w", op, err))
}

// rankError is opError for an operation, such as "Put to", that has a target.
func rankError(op string, rank int, err error) error {
	if err == nil {
		return nil // kept apart from the rest, so that this test is inlined
	}
	return nameRank(op, rank, err)
}

//go:noinline
func nameRank(op string, rank int, err error) error {
	return opError(fmt.Sprintf("%s rank %d", op, rank), err)
}
