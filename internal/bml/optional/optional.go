// Package optional names the abilities that bml looks for in a transport, beyond those of package btl.
// Only the built-in transports have them, and they are no part of the public API. The transports and bml
// both stand above this package, and btltest checks each ability that a module has.
//
// Every method is called under the progress lock, like those of btl.Module.
package optional

import (
	"context"

	"github.com/gorun-hpc/mpi/btl"
)

// A Dropper has native operations that could go on waiting for a peer that the library has given up.
type Dropper interface {
	// Drop ends the connection to a peer. Nothing more is delivered from it, a later Poll reports it through
	// Config.Fail, and the operations that wait for it fail. A peer without a connection is ignored.
	Drop(peer btl.PeerID, cause error)
}

// A ForeignAdmitter can talk to foreign peers, which are programs that do not use this library.
type ForeignAdmitter interface {
	// AdmitForeign gives an id to the program at an address in the transport's own format, or fails if the address
	// is malformed. A request is delivered with its payload only if wellFormed accepts its header.
	AdmitForeign(peer btl.PeerID, address []byte, wellFormed func(header []byte) bool) error
	// ForeignAddress returns the address at which foreign peers find the module
	// whose Address is moduleAddress, or nil if that is malformed.
	ForeignAddress(moduleAddress []byte) []byte
}

// A Filler is an endpoint that can copy bulk data into a reservation faster than the built-in copy does.
type Filler interface {
	// Fill copies src to dst, which is at least as long and lies in the room that Reserve has just returned.
	Fill(dst, src []byte)
}

// A SingleCopier has the kernel copy between the processes of a host. Whether its get beats a stream of messages depends
// on the pair of processes and on what they are doing, so it has no Caps.DirectFrom. The kernel may refuse any one get.
type SingleCopier interface {
	// SingleCopy reports whether the settings allow single copy.
	SingleCopy() bool
	// AdmitDescendants lets a process and its descendants reach this one's memory, or with 0 all of the user's processes.
	// It is called before the first Register, unless all peers are in this process.
	AdmitDescendants(ancestor int)
}

// A MemorySharer is a module over package shm. Where it is in use, collectives share memory too.
type MemorySharer interface {
	// Neighbourhood returns a name that is not empty. Processes with the same host and the same name can import each
	// other's segments.
	Neighbourhood() string
	// Register is that of package btl.
	Register(btl.Memory) (btl.Registration, error)
	// Read is a get from a neighbour's registration of private memory, which is done on return. It fails where Resolve
	// would wait, and may fail for any other reason.
	Read(peer btl.Peer, key, dst []byte, offset int) error
}

// A Prefetcher is a module whose Resolve may need something from the key's owner. It waits only briefly for that,
// holding up the whole process, and then does without. A caller that can wait properly, or need not wait at all,
// calls Prefetch first.
type Prefetcher interface {
	// Prefetch returns nil if Resolve would not wait. It does not wait itself.
	Prefetch(peer btl.Peer, key []byte) Fetch
}

// A Fetch waits, without the lock, until the owner has answered or is gone, or ctx ends. If ctx has not ended, Resolve
// does not wait until release is called. The key must stay unchanged meanwhile.
type Fetch func(ctx context.Context) (release func())

// AugmentedKeyHeader is the number of bytes that amrdma puts before a transport's own key.
const AugmentedKeyHeader = 16
