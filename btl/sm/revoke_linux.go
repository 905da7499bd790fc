package sm

import (
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

const (
	// Nothing announces the end of a neighbour's copy, so the module checks again after a pause that doubles each time.
	minRecheck, maxRecheck = 50 * time.Microsecond, 100 * time.Millisecond
	// closeTimeout bounds that wait in Close.
	closeTimeout = time.Second
)

func (r *registration) Close() { r.Revoke(nil) }

func (r *registration) Revoke(done btl.Completion) {
	mem := &r.m.memory
	r.done = done
	shm.Unexport(r.handle)
	if mem.table == nil { // the module has closed
		r.free(nil)
		return
	}
	mem.table.stamp(r.index).Store(0)
	if !mem.table.holds(r.stamp) {
		r.free(nil)
		return
	}
	mem.revoked, mem.recheck = append(mem.revoked, r), minRecheck
	r.m.setAlarm()
}

func (r *registration) free(err error) {
	mem, done := &r.m.memory, r.done
	r.bytes, r.done = nil, nil
	mem.freeStamps = append(mem.freeStamps, r.index)
	mem.registrations.Put(r)
	if done != nil {
		done.Complete(err)
	}
}

func (m *module) setAlarm() {
	mem := &m.memory
	if mem.alarm != nil {
		mem.alarm.Stop()
	}
	mem.alarm = time.AfterFunc(mem.recheck, func() {
		m.hasEvents.Store(true)
		m.cfg.Wake()
	})
	mem.recheck = min(2*mem.recheck, maxRecheck)
}

// endRevocations completes those that no copy holds up any more, and returns their number.
func (m *module) endRevocations() int {
	mem, count := &m.memory, 0
	revoked := mem.revoked
	mem.revoked = nil
	for _, r := range revoked {
		if mem.table.holds(r.stamp) {
			mem.revoked = append(mem.revoked, r)
		} else {
			r.free(nil)
			count++
		}
	}
	if len(mem.revoked) > 0 {
		m.setAlarm()
	}
	return count
}

// awaitRevocations gives the copies under way a moment to end.
func (m *module) awaitRevocations() {
	mem := &m.memory
	for deadline := time.Now().Add(closeTimeout); len(mem.revoked) > 0 && time.Now().Before(deadline); {
		time.Sleep(mem.recheck)
		m.endRevocations()
	}
	for _, r := range mem.revoked {
		r.free(btl.ErrMemoryInUse)
	}
	if mem.alarm != nil {
		mem.alarm.Stop()
	}
}
