package btltest_test

import (
	"fmt"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
	_ "github.com/gorun-hpc/mpi/btl/self" // registers itself
)

// quiet stands in for the *testing.T that a test has and an example lacks.
type quiet struct{ testing.TB }

func (quiet) Helper() {}

// A test finds its transport by name, and then passes it to Run.
func ExampleRegistered() {
	var t quiet
	f := btltest.Registered(t, "self")
	fmt.Println(f.Name, f.Exclusivity, f.Reach == btl.SameProcess)
	// Output: self 400 true
}
