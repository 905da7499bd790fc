package rank

import (
	"os"
	"runtime"

	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// addSpareP gives the background goroutine a P beyond one for each CPU, as gorun does through GOMAXPROCS. Without it, a
// rank that another launcher has bound to one CPU would serve its peers only when Go preempts its computation. A
// number that the user has chosen stands.
func addSpareP() {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	cpus := proc.CPUs()
	goDefault := min(runtime.NumCPU(), max(cpus, 2))
	if runtime.GOMAXPROCS(0) == goDefault {
		runtime.GOMAXPROCS(cpus + 1)
	}
}
