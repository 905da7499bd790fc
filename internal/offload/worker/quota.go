package worker

import (
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A Quota caps the bytes of a worker's resident parts. Its shards share one.
type Quota struct {
	// OnChange, if it is set before the first Take, is told the bytes in use whenever they change.
	OnChange func(used int)

	values settings.Values
	mu     sync.Mutex
	used   int
}

// NewQuota returns the quota that the settings ask for.
func NewQuota(values settings.Values) *Quota { return &Quota{values: values} }

// Take takes n bytes, or says how many it could.
func (q *Quota) Take(n int) error {
	limit, err := q.values.ResidentBytes(proc.Memory())
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case err != nil:
		return err
	case n > limit-q.used:
		return fmt.Errorf("the resident window needs %d bytes here, but %d are allowed and other parts hold %d of them: see %s, or godpu's --memory",
			n, limit, q.used, settings.DPUMemory)
	}
	q.add(n)
	return nil
}

// Return gives n bytes back.
func (q *Quota) Return(n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(-n)
}

func (q *Quota) add(n int) {
	q.used += n
	if q.OnChange != nil {
		q.OnChange(q.used)
	}
}
