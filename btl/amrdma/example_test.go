package amrdma_test

import (
	"encoding/binary"
	"fmt"
	"log"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	_ "github.com/gorun-hpc/mpi/btl/self"
)

// An outcome is a btl.Completion.
type outcome struct {
	done bool
	err  error
}

func (o *outcome) Complete(err error) { o.done, o.err = true, err }

// A process adds to a word of its own memory by messages, although its transport could do so natively.
func ExampleModule_Explicit() {
	factories := btl.Factories()
	self := factories[slices.IndexFunc(factories, func(f btl.Factory) bool { return f.Name == "self" })]
	m, err := amrdma.Open(self, btl.Config{
		Router: new(btl.Router),
		Lookup: func(id btl.PeerID) (btl.Peer, bool) { return btl.Peer{ID: id}, id == 0 },
		Fail:   func(_ btl.PeerID, cause error) { log.Fatal(cause) },
		Wake:   func() {},
	})
	if err != nil {
		log.Fatal(err)
	}
	explicit := m.Explicit(amrdma.ExplicitOptions{})

	// The owner registers memory, and would send the key to its peers.
	word := binary.NativeEndian.AppendUint64(nil, 40)
	registration, err := explicit.Register(btl.Memory{Bytes: word})
	if err != nil {
		log.Fatal(err)
	}
	remote, err := explicit.Resolve(btl.Peer{ID: 0}, registration.Key())
	if err != nil {
		log.Fatal(err)
	}

	var old uint64
	var added outcome
	remote.(btl.Atomicer).Atomic(btl.Atomic{Op: btl.AtomicAdd, Width: 8, Operand: 2}, 0, &old, &added)
	for !added.done {
		m.Push()
		m.Poll()
	}
	fmt.Println(old, binary.NativeEndian.Uint64(word), added.err)

	remote.Close()
	registration.Close()
	if err := m.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: 40 42 <nil>
}
