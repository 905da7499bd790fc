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
	r.done = done
	r.current.Store(0)
	mem := &r.m.memory
	if !mem.hazards.holds(r.stamp) {
		r.free(nil)
		return
	}
	mem.revoked, mem.recheck = append(mem.revoked, r), minRecheck
	r.m.setAlarm()
}

func (r *registration) free(err error) {
	done := r.done
	r.bytes, r.done = nil, nil
	r.m.memory.registrations.Put(r)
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
		if mem.hazards.holds(r.stamp) {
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

// closeMemory gives the copies under way a moment to end.
func (m *module) closeMemory() {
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
	mem.hazards.close()
	for _, slot := range mem.slots {
		shm.Unmap(slot.table)
	}
	mem.revoked, mem.slots = nil, nil
}
