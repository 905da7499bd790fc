package rank

import (
	"os"
	"runtime"
)

// addSpareP gives the background goroutine a P beyond one for each CPU, as gorun does through GOMAXPROCS. Without it, a
// rank that another launcher has bound to one CPU would serve its peers only when Go preempts its computation. A
// number that the user has chosen stands.
func addSpareP() {
	if procs := runtime.GOMAXPROCS(0); os.Getenv("GOMAXPROCS") == "" && procs == runtime.NumCPU() {
		runtime.GOMAXPROCS(procs + 1)
	}
}
