package btl

import "errors"

// The errors of transports, for errors.Is.
var (
	// ErrUnavailable is what Factory.Open returns where the transport cannot
	// work. The job goes on without it, unless the user asked for it.
	ErrUnavailable = errors.New("transport unavailable")
	// ErrUnreachable means that a transport has no way to a peer or to its memory.
	ErrUnreachable = errors.New("unreachable")
	// ErrPeerFailed means that a process has died or can no longer be reached.
	ErrPeerFailed = errors.New("peer failed")
	// ErrProtocol means that a peer sent something malformed.
	ErrProtocol = errors.New("protocol violation")
	// ErrClosed means that what the call needed has been closed.
	ErrClosed = errors.New("closed")

	// ErrRange means that an access does not lie within its region.
	ErrRange = errors.New("out of range")
	// ErrBadAtomic means that an atomic operation is unknown, misaligned or of an unusable width.
	ErrBadAtomic = errors.New("invalid atomic operation")
	// ErrKeyRevoked means that the region behind a key has been deregistered.
	ErrKeyRevoked = errors.New("remote key revoked")
	// ErrMemoryInUse means that some memory could not be taken back from a peer that does not answer.
	// The memory stays allocated as long as that peer might touch it, for good if need be.
	ErrMemoryInUse = errors.New("a peer that does not answer may still read or write the memory, so it stays allocated and must not be reused")
	// ErrKeyDamaged means that some bytes are not a packed key.
	ErrKeyDamaged = errors.New("remote key damaged")
	// ErrKeyEndpoint means that a key was used for a peer other than its owner.
	ErrKeyEndpoint = errors.New("remote key belongs to another endpoint")
	// ErrMemoryKind means that an operation cannot be done on a device's memory.
	ErrMemoryKind = errors.New("the operation needs host memory")
)
