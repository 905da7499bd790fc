package mpitest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A test binary that a godpu runs has to become the worker once every package has declared its procedures, and before
// any test. That is when its flags are parsed.
func init() {
	if os.Getenv(settings.Worker) != "" {
		flag.BoolFunc(offload.TestFlag, "run as the DPU worker", func(string) error {
			offload.StandIn(offload.AsProgramWorker)
			return nil
		})
	}
}

// startWorker returns nil if the job has no worker of its own in this process.
func startWorker(n int, secret [32]byte, values settings.Values) (*offload.Standalone, error) {
	placement := values[settings.DPU]
	threads, _ := values.Threads() // the ranks report a bad value
	optional := values.AutoDPU() && threads > 0
	if !optional && placement != settings.DPULocal && placement != offload.Simulated {
		return nil, nil
	}
	worker, err := offload.StartStandalone(offload.Spec{
		Secret: secret, Ranks: n, Host: boot.InProcessHost, LocalSize: n, DefaultThreads: 1, InProcess: true, Settings: values,
		Remote: placement == offload.Simulated,
	})
	if optional && errors.Is(err, offload.ErrNoTransport) {
		return nil, nil
	}
	return worker, err
}

// describeTimeout is how long a godpu has to say what it is running.
const describeTimeout = 2 * time.Second

// describeWorker names the procedures that have not returned, in a worker outside the ranks.
func (j *job) describeWorker() string {
	var lines []string
	if j.worker != nil {
		lines = j.worker.Describe()
	} else if first := j.first.Load(); first != nil {
		lines = first.DescribeWorker(describeTimeout)
	}
	if lines == nil {
		return ""
	}
	j.procedureStuck = true
	return boot.Section("the DPU worker", strings.Join(lines, "\n"))
}

// closeWorker does not wait for ever for a procedure, which nothing can stop.
func (j *job) closeWorker() error {
	closed := make(chan error, 1)
	go func() { closed <- j.worker.Close() }()
	if j.procedureStuck {
		return nil
	}
	select {
	case err := <-closed:
		return err
	case <-time.After(grace):
		return fmt.Errorf("the DPU worker has not stopped after %v\n%s", grace, j.describeWorker())
	}
}
