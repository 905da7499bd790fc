// Package btl defines what a transport (byte transfer layer) must do, and keeps
// the registry from which a job picks its transports.
//
// A transport has to carry reliable, ordered active messages, nothing more:
// see [Module] and [Endpoint]. Put, get and atomics are optional (see
// [Registrar]); package amrdma emulates whichever a transport lacks.
//
// The library holds one lock per process endpoint around every call into a
// module and its endpoints, so those need no locking of their own and must not
// block. A module's own goroutines may call only [Config.Wake].
//
// These interfaces will not gain methods: a new ability is a new optional interface.
// Structs may gain fields, whose zero values will mean what their absence does now.
// Package btltest checks a transport, and examples/transport is a whole one.
//
// This is the lowest layer of communication. The transports in the folders below implement it,
// and everything else in the library sends through them.
package btl

// A PeerID names a process within a job. Ranks have their world rank; DPU workers follow.
type PeerID int32

// A Peer is a process as one transport sees it.
type Peer struct {
	// ID is the same on every process and in every transport.
	ID PeerID
	// Host is equal for exactly those peers that may share memory.
	Host string
	// Address is what the peer's module of the same name returned from Address.
	Address []byte
}

// Config is what a module is opened with.
type Config struct {
	// Self and Host are the ID and Host of the [Peer] that others see.
	Self PeerID
	Host string
	// Ranks is the job's size, or zero if that is unknown. A module may choose by it how to connect. It is no bound on
	// the ids of peers, since DPU workers follow the ranks.
	Ranks int
	// MultiHost says that some peer may be on another host.
	MultiHost bool
	// Requested says that the user named this transport rather than left the choice open.
	Requested bool
	// Secret is shared by the job's processes. A module admits only its holders, and never sends it.
	Secret [32]byte
	// Settings holds the GORUN_* variables. A transport's own start with GORUN_X_, or they draw a warning.
	Settings map[string]string

	// Router takes the messages that arrive, during Poll only.
	Router *Router
	// Lookup returns a peer by its id, if it is known and has this transport. It may have to ask the launcher.
	// A DPU worker knows a rank only once the rank's first message has been delivered, so a module
	// that is to serve one admits callers by Secret alone.
	Lookup func(PeerID) (Peer, bool)
	// Fail reports, during Poll only, that a peer is lost for good. Messages that
	// had already arrived from it are delivered first. Repeats are harmless.
	// Naming Self says that the module itself cannot go on.
	Fail func(peer PeerID, cause error)
	// Wake makes the library call Poll soon. It never blocks and is safe from any goroutine.
	Wake func()
}

// A Module is one process's instance of a transport.
type Module interface {
	// Caps returns the module's limits and abilities, the same each time.
	Caps() Caps
	// Address returns what peers need in order to reach this module.
	Address() []byte
	// Connect returns the endpoint for a peer, the same one each time, or
	// ErrUnreachable. It does not wait: a connection that then cannot be made
	// is reported through Config.Fail.
	Connect(peer Peer) (Endpoint, error)
	// Poll delivers what has arrived, continues sends that were stuck, and
	// returns the number of things it did. It does a bounded amount of work.
	Poll() int
	// Push starts the transmission of every committed message.
	Push()
	// Arm prepares for a time without polling. It returns false if Poll has work
	// already. Otherwise, until Disarm, the module calls Config.Wake when a
	// message arrives, a peer fails, an operation can complete, or an endpoint
	// that refused a message has room again.
	Arm() bool
	// Disarm says that polling resumes. A later Wake is wasteful but harmless.
	Disarm()
	// Close frees everything and ends the module's goroutines. Unsent messages are lost.
	// It completes every pending operation and revocation, and may wait a moment for peers to let go of memory.
	Close() error
}

// An Endpoint sends active messages to one peer. They arrive once, whole and in order.
type Endpoint interface {
	// Reserve returns n bytes, at most Caps.MaxMessage, in which to build the next
	// message, or nil if there is no room until after a Poll. No other call on
	// the module comes between a successful Reserve and its Commit.
	Reserve(n int) []byte
	// Commit sends the message just reserved. The module may hold it back until Push,
	// so that a burst leaves together.
	Commit(tag Tag)
}

// A PieceSender is an Endpoint that can send bulk data without copying it to a reservation first.
type PieceSender interface {
	// SendPiece sends a leading part of data, in order with other messages, as a
	// piece (see [Placer]) that may exceed Caps.MaxMessage. It returns the length
	// of that part, or 0 if there is no room. It does not keep data.
	SendPiece(tag Tag, id, offset uint64, data []byte) int
}

// MinMessage is the least that Caps.MaxMessage may be.
const MinMessage = 1024

// Caps states a module's limits and abilities.
type Caps struct {
	// MaxMessage bounds an active message, in bytes.
	MaxMessage int
	// Put, Get and Atomics say how one-sided operations are done at best.
	// For any one region the module may offer less: see Registrar.Resolve.
	Put, Get, Atomics Support
	// DirectFrom is the size from which native put or get beats a stream of
	// active messages, counting the cost of registration. Zero means never.
	DirectFrom int
	// ShortPut is the size up to which a native put copies its data at once, and so needs no registration of it.
	ShortPut int
	// MaxPut and MaxGet bound a native put or get, and PutAlignment and GetAlignment are what its length and both its
	// addresses must be multiples of. Zero is no limit. Package amrdma emulates the operations that do not comply.
	MaxPut, MaxGet             int
	PutAlignment, GetAlignment int
	// Kinds are the kinds of a device's memory that the transport reaches itself. Register accepts those, and native puts
	// and gets accept them as their local buffers, except for a short put. The library stages all other kinds.
	Kinds MemoryKinds
}

// MemoryKinds is a set of kinds of memory other than the host's.
type MemoryKinds uint32

// KindsOf returns the set of the given kinds, without HostMemory.
func KindsOf(kinds ...MemoryKind) (set MemoryKinds) {
	for _, k := range kinds {
		set |= 1 << k
	}
	return set &^ (1 << HostMemory)
}

// Has reports whether k is in the set.
func (s MemoryKinds) Has(k MemoryKind) bool { return s>>k&1 != 0 }

// Support says how an operation is provided.
type Support uint8

// The levels of support.
const (
	// Unsupported leaves the operation to package amrdma.
	Unsupported Support = iota
	// Native means that the transport does it.
	Native
	// Emulated means that package amrdma does it, over messages. No transport claims this itself.
	Emulated
)

// String returns "native", "emulated" or "unsupported".
func (s Support) String() string {
	switch s {
	case Native:
		return "native"
	case Emulated:
		return "emulated"
	default:
		return "unsupported"
	}
}
