package service

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// Limits are what an operator allows. A zero MaxJobs or Memory stands for the default.
type Limits struct {
	AllowPrograms bool
	MaxJobs       int
	// Memory, in bytes, and OSThreads are for each job.
	Memory, OSThreads int
	// Start is how long a job's process may take to become its worker.
	Start time.Duration
}

const (
	defaultMaxJobs = 8
	// workerMemory is what a worker needs besides its buffer and its windows.
	workerMemory = 64 << 20
)

// jobsShare returns how much of a machine's memory all jobs together get by default.
func jobsShare(machine int) int { return machine / 4 * 3 }

// settle fills the defaults in, so that all jobs at their limit fit in a machine with that many bytes. It returns the
// cap on each job's resident windows.
func (l *Limits) settle(own settings.Values, machine int) (resident int, err error) {
	buffer, err := own.Size(settings.DPUBuffer, settings.DefaultDPUBuffer)
	if err != nil {
		return 0, err
	}
	chosen, err := own.ResidentBytes(0)
	if err != nil {
		return 0, err
	}
	least, share := workerMemory+buffer+chosen, jobsShare(machine)
	l.MaxJobs = cmp.Or(l.MaxJobs, min(max(share/cmp.Or(l.Memory, least+workerMemory), 1), defaultMaxJobs))
	l.Memory = cmp.Or(l.Memory, share/l.MaxJobs>>20<<20)
	if l.Memory < least {
		return 0, fmt.Errorf("each job would get %d MiB of memory, and needs %d MiB: raise --memory, or lower --max-jobs, --buffer or %s",
			l.Memory>>20, least>>20, settings.DPUMemory)
	}
	return own.ResidentBytes(l.Memory - buffer)
}
