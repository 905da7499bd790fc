package osc

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rank/operror"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// The errors that callers may want to tell apart, with errors.Is, beside those of package mpi.
var (
	// ErrRange means that an access does not lie within the target's window. Nothing was written.
	ErrRange = btl.ErrRange
	// ErrFull means that appends were dropped for lack of room. The error is a *FullError.
	ErrFull = errors.New("window is full")
	// ErrPanicked means that a procedure has panicked. The error's text has the value and the stack.
	ErrPanicked = wire.ErrPanicked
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

// wrap names the package and the operation in every error that the application gets.
const wrap operror.Prefix = "osc"
