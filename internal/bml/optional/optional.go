// Package optional names the abilities that bml looks for in a transport's module, beyond those of package btl.
// Only the built-in transports have them, and they are no part of the public API. The transports and bml
// both stand above this package, and btltest checks each ability that a module has.
//
// Every method is called under the progress lock, like those of btl.Module.
package optional

import "github.com/gorun-hpc/mpi/btl"

// A Dropper has native operations that could go on waiting for a peer that the library has given up.
type Dropper interface {
	// Drop ends the connection to a peer. Nothing more is delivered from it, a later Poll reports it through
	// Config.Fail, and the operations that wait for it fail. A peer without a connection is ignored.
	Drop(peer btl.PeerID, cause error)
}

// A MemoryImporter can make a peer's registrations its own device's, as a DPU can with its host's.
type MemoryImporter interface {
	// ImportMemory asks the module to do so where it can. It is called before the first Resolve,
	// and changes the result of no operation.
	ImportMemory()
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
