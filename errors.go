package mpi

import (
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/rank/operror"
	"github.com/gorun-hpc/mpi/pml"
)

// The errors that callers may want to tell apart, with errors.Is.
var (
	// ErrTruncated means that a message was longer than the buffer that received it.
	// The buffer holds the message's start.
	ErrTruncated error
	// ErrType means that a message had another element type than its receive, or that the ranks gave a collective
	// different ones. The receive uses the message up, and leaves the buffer as it was.
	ErrType error
	// ErrPeerFailed means that a rank or DPU worker that the call needed has died or is out of reach.
	ErrPeerFailed = btl.ErrPeerFailed
	// ErrClosed means that the communicator or window has been closed, here or on a rank that the call needed.
	// A rank that has returned from its main function has closed all its communicators.
	ErrClosed = btl.ErrClosed
	// ErrMemoryInUse accompanies the error of a call whose buffer a peer may still read or write, because it
	// stopped answering in mid-access. The library keeps that memory allocated, and the caller must not reuse it.
	ErrMemoryInUse = btl.ErrMemoryInUse
	// ErrMemoryKind means that a call was given a device's memory, and needs the host's. The error names the kind.
	ErrMemoryKind = btl.ErrMemoryKind
)

// These two are set here, so that the documentation does not send applications to package pml.
func init() { ErrTruncated, ErrType = pml.ErrTruncated, pml.ErrType }

var (
	errNilComm = errors.New("nil or zero communicator")
	errNilFunc = errors.New("nil function")
)

// wrap names the package and the operation in every error that the application gets.
const wrap operror.Prefix = "mpi"

// peerError is wrap.Rank for a peer that may be AnySource. It is small enough to be inlined.
func peerError(op string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return namePeer(op, rank, err)
}

func namePeer(op string, rank int, err error) error {
	if rank == AnySource {
		return wrap.Op(op+" any rank", err)
	}
	return wrap.Rank(op, rank, err)
}
