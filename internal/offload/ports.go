package offload

import (
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// FewestThreads returns how many threads the worker of so many ranks has even if ports are short.
func FewestThreads(values settings.Values, ranks int) int {
	chosen, _ := values.Threads() // CheckSettings reports a bad value
	return max(min(chosen, ranks), 1)
}

// ExplainPorts adds to an error for lack of a port how many the ranks and worker threads of a host need.
// It returns any other error as it is.
func ExplainPorts(err error, ranks, threads int) error {
	taken, ok := errors.AsType[*sock.PortsTakenError](err)
	if !ok {
		return err
	}
	var shares string
	switch {
	case threads == 0:
		shares = "one for each rank"
	case ranks == 0:
		shares = "one for each thread of its DPU worker"
	default:
		shares = fmt.Sprintf("%d for its ranks and %d for its DPU worker", ranks, threads)
	}
	need, has := ranks+threads, taken.Last-taken.First+1
	ports := fmt.Sprintf("%d ports", need)
	if need == 1 {
		ports = "1 port"
	}
	if has < need {
		return fmt.Errorf("%w: the job needs %s on this host (%s), and the range has %d", err, ports, shares, has)
	}
	return fmt.Errorf("%w: the job needs at least %s on this host (%s), and other jobs or programs hold part of the range", err, ports, shares)
}
