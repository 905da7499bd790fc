// Package btltest checks that a transport keeps the promises of package btl. That takes one test:
//
//	func TestConformance(t *testing.T) {
//		btltest.Run(t, btltest.Registered(t, "mine"))
//	}
package btltest

import (
	"os"
	"slices"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// Run tests the transport that f opens: its messages, its sleeping and waking, its
// failures, and one-sided operations over it, native where it has them and emulated
// where not. The modules get the GORUN_* settings of the environment.
func Run(t *testing.T, f btl.Factory) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*job)
		// others says that the test needs a peer other than the module itself.
		others bool
	}{
		{"Caps", testCaps, false},
		{"Order", testOrder, false},
		{"Tags", testTags, false},
		{"AllAtOnce", testAllAtOnce, false},
		{"RepliesFromHandlers", testReplies, false},
		{"BackPressure", testBackPressure, false},
		{"Pieces", testPieces, false},
		{"WakeOnArrival", testWake, false},
		{"MalformedMessage", testMalformed, false},
		{"PeerLoss", testPeerLoss, true},
		{"WrongSecret", testWrongSecret, true},
		{"PutAndGet", eachMode(testPutAndGet), false},
		{"Atomics", eachMode(testAtomics), false},
		{"Ranges", eachMode(testRanges), false},
		{"Kinds", testKinds, false},
		{"Revocation", testRevocation, false},
		{"RevocationWithABusyOrigin", eachDirection(testBusyOrigin), true},
		{"RevocationWithAStoppedOrigin", eachDirection(testStoppedOrigin), true},
		{"Optional", testOptional, true},
	} {
		if test.others && f.Reach == btl.SameProcess {
			continue
		}
		t.Run(test.name, func(t *testing.T) {
			test.run(&job{T: t, factory: f, settings: settings.FromEnviron(os.Environ()), woken: make(chan struct{}, 1)})
		})
	}
}

// Registered returns the registered transport with the given name.
func Registered(t testing.TB, name string) btl.Factory {
	t.Helper()
	factories := btl.Factories()
	i := slices.IndexFunc(factories, func(f btl.Factory) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no transport is registered as %q", name)
	}
	return factories[i]
}
