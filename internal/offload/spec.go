package offload

import (
	"cmp"
	"context"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Spec describes the job that a worker is to serve.
type Spec struct {
	// Name tells an operator which job it is. Dial defaults it to the name of the running program.
	Name   string
	Secret [32]byte
	Ranks  int
	// Index tells the job's workers apart. It is less than Ranks.
	Index     int
	Host      string
	MultiHost bool
	// LocalSize counts the ranks that the worker serves, which are those of one host.
	LocalSize int
	// RankCPUs has the CPUs that each of them is bound to, if the launcher knows.
	RankCPUs [][]int
	// DefaultThreads, unless it is 0, replaces the worker's CPUs as the default of the DPUThreads setting.
	DefaultThreads int
	// InProcess says that the ranks are goroutines of the worker's process.
	InProcess bool
	// Ancestor is the id of a process from which the worker and the ranks on its host descend, or 0.
	Ancestor int
	// Remote makes the worker act as if it were on a machine of its own, so that it shares no memory with the ranks.
	Remote bool
	// Memory, unless it is 0, is the bytes beyond which a service ends the worker's process.
	Memory int `json:",omitempty"`
	// Settings are the settings of the job's ranks.
	Settings settings.Values
	// Inspect says what the worker is to record. The session passes the samples to Sampled, which must not block.
	Inspect trace.Wants
	Sampled func(s trace.Sample, taken func()) `json:"-"`
	// Program, if not nil, is called by Dial once the service has answered. It returns the program that has to be the
	// worker, or nil if any worker will do.
	Program func(ctx context.Context) (*Program, error) `json:"-"`
	// Build, if not nil, returns the path of that program's executable for a service on another platform, such as
	// "linux/arm64".
	Build func(ctx context.Context, platform string) (path string, err error) `json:"-"`
	// ServiceSecret is the secret with which Dial calls a service. If it is nil, Dial reads it with SecretFor.
	ServiceSecret []byte `json:"-"`
}

// CheckSettings returns an error if a worker's own settings are invalid.
func CheckSettings(values settings.Values) error {
	_, threadsErr := values.Threads()
	_, bufferErr := values.Size(settings.DPUBuffer, 0)
	_, memoryErr := values.ResidentBytes(0)
	return cmp.Or(threadsErr, bufferErr, memoryErr)
}

// Simulated is mpitest's placement for a worker with Spec.Remote set.
const Simulated = "remote"
