// Package directory holds what the ranks of a job publish as they start. The launchers of package boot fill it, and bml
// reads it.
//
// Only the Layout is in every rank's hands. An address is fetched when it is first needed, from a Table that a host's
// ranks share or from the launcher's own store.
package directory

import (
	"encoding/binary"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// An Entry is what one rank publishes.
type Entry struct {
	Place   Place
	Address []byte
	// Workers has the addresses of shards of this host's worker.
	Workers map[btl.PeerID][]byte
	// Shards has the shard that serves each rank of the host, if this rank has started the worker.
	Shards []btl.PeerID
}

// A Key names one value of a directory: a process's address by its id, or a rank's Shards by the complement of that.
type Key int32

// Publisher returns the rank that publishes k, in a job whose workers were started by ranks. Those give a shard an id
// that leaves their own as the remainder.
func (k Key) Publisher(ranks int) int {
	if k < 0 {
		return int(^k)
	}
	return int(k) % ranks
}

// Values returns what the entry of a rank puts in a directory. The first rank of a host always has Shards, so that no
// launcher is asked for a value that may never come.
func (e *Entry) Values(rank btl.PeerID, layout Layout) map[Key][]byte {
	values := map[Key][]byte{Key(rank): e.Address}
	for id, address := range e.Workers {
		values[Key(id)] = address
	}
	if layout.Host(rank) == rank {
		values[^Key(rank)], _ = binary.Append([]byte{0}, binary.LittleEndian, e.Shards) // some stores refuse an empty value
	}
	return values
}

// A Directory is a rank's view of what all have published. Its methods are safe from any goroutine.
type Directory struct {
	Layout
	// Fetch returns a value that the caller may keep, or an error. It may wait for the launcher's daemon on this host,
	// but for no other process.
	Fetch func(Key) ([]byte, error)
}

// ErrUnknown means that nobody has published a value.
var ErrUnknown = errors.New("not in the job's directory")

// Address returns the address of a rank, or of a shard of a worker.
func (d *Directory) Address(id btl.PeerID) ([]byte, error) {
	if id < 0 {
		return nil, ErrUnknown
	}
	return d.Fetch(Key(id))
}

// Shards returns the Entry.Shards of the first rank on a rank's host.
func (d *Directory) Shards(rank btl.PeerID) ([]btl.PeerID, error) {
	b, err := d.Fetch(^Key(d.Host(rank)))
	if err != nil || len(b) == 0 {
		return nil, err
	}
	shards := make([]btl.PeerID, len(b)/4)
	_, err = binary.Decode(b[1:], binary.LittleEndian, shards)
	return shards, err
}
