package btl

import (
	"cmp"
	"slices"
	"sync"
)

// A Factory opens the modules of one transport.
type Factory struct {
	// Name is what --btl calls the transport.
	Name string
	// Exclusivity ranks transports: of those that reach a peer, the highest carries
	// all its traffic. The built-in ones have 400 (self), 300 (sm), 200 (ucx) and 100 (tcp).
	Exclusivity int
	// Reach bounds the peers that the transport can connect to.
	Reach Reach
	// Open returns a new module, or [ErrUnavailable]. One process may open many, as under package mpitest.
	Open func(Config) (Module, error)
}

// Reach says how far away a transport's peers can be.
type Reach uint8

// The reaches, from widest to narrowest.
const (
	// AnyHost is a network. Such a transport is left out of a job that asks for TLS.
	AnyHost Reach = iota
	// SameHost reaches the peers whose Host is the module's own.
	SameHost
	// SameProcess reaches only Config.Self, and is allowed whatever --btl says.
	SameProcess
)

var registry struct {
	sync.Mutex
	factories []Factory
}

// Register makes a transport available to every job that this process starts
// afterwards. Call it from an init function. It panics if the name is empty or taken, or Open is nil.
func Register(f Factory) {
	registry.Lock()
	defer registry.Unlock()
	if f.Name == "" || f.Open == nil {
		panic("btl: Register needs a name and an Open function")
	}
	if slices.ContainsFunc(registry.factories, func(g Factory) bool { return g.Name == f.Name }) {
		panic("btl: transport " + f.Name + " registered twice")
	}
	registry.factories = append(registry.factories, f)
}

// Factories returns the registered transports, the most exclusive first.
func Factories() []Factory {
	registry.Lock()
	defer registry.Unlock()
	return slices.SortedFunc(slices.Values(registry.factories), func(a, b Factory) int {
		return cmp.Or(cmp.Compare(b.Exclusivity, a.Exclusivity), cmp.Compare(a.Name, b.Name))
	})
}
