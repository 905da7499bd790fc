package amrdma

import (
	"errors"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// RevokeTimeout is how long the Revoke of a registration waits for peers before it completes with btl.ErrMemoryInUse.
const RevokeTimeout = time.Second

// A revocation is the state of a region that is being revoked.
type revocation struct {
	// holds counts what may touch the memory: the open registration, the transport's revocation, reversed operations,
	// and gets from a device.
	holds int
	// inUse says that one of those has ended although a peer may still access the memory.
	inUse bool
	// done is the completion given to Revoke, until it has been called. alarm makes sure that the module is polled at
	// the deadline.
	done     btl.Completion
	deadline time.Time
	alarm    *time.Timer
}

// Close is Revoke for a caller that knows that its peers have finished with the memory.
func (r *region) Close() { r.Revoke(nil) }

func (r *region) Revoke(done btl.Completion) {
	if r.lent > 0 {
		r.cutGets()
	}
	if r.device != nil {
		r.device.stopGets()
	}
	r.m.regions.Remove(r.id)
	if revoker, ok := r.native.(btl.Revoker); ok {
		r.holds++
		revoker.Revoke((*nativeRevocation)(r))
	} else if r.native != nil {
		r.native.Close()
	}
	r.done = done
	if done != nil && r.holds > 1 {
		r.deadline = time.Now().Add(RevokeTimeout)
		r.alarm = time.AfterFunc(RevokeTimeout, r.m.wake)
		r.m.revoking = append(r.m.revoking, r)
	}
	r.release(nil)
}

// cutGets cuts short the gets still being served. The owner cannot wait for one that its origin has cancelled.
func (r *region) cutGets() {
	for _, p := range r.m.peers {
		p.link.Truncate(func(done btl.Completion) bool {
			s, ok := done.(*service)
			if !ok || s.source != r {
				return false
			}
			s.source, s.cut = nil, true
			return true
		})
	}
}

// A nativeRevocation is a region as the completion of the transport's Revoke.
type nativeRevocation region

func (n *nativeRevocation) Complete(err error) { (*region)(n).release(err) }

// release ends one hold, with the result of the operation that had it.
func (r *region) release(err error) {
	r.inUse = r.inUse || errors.Is(err, btl.ErrMemoryInUse)
	r.holds--
	if r.holds > 0 {
		return
	}
	var result error
	if r.inUse {
		shm.Keep(r.bytes)
		result = btl.ErrMemoryInUse
	}
	done := r.stopWaiting()
	r.bytes, r.native, r.device = nil, nil, nil
	r.m.regionPool.Put(r)
	if done != nil {
		done.Complete(result)
	}
}

// stopWaiting cancels the deadline, and returns the completion of Revoke unless that has been called already.
func (r *region) stopWaiting() btl.Completion {
	if r.alarm != nil {
		r.alarm.Stop()
		r.m.revoking = slices.DeleteFunc(r.m.revoking, func(other *region) bool { return other == r })
	}
	done := r.done
	r.done, r.alarm = nil, nil
	return done
}

// expire fails the revocations whose deadline has come, and returns their number.
// What still holds a region refers to it, and so keeps its memory allocated.
func (m *Module) expire(now time.Time) int {
	count := 0
	for ; len(m.revoking) > 0 && !now.Before(m.revoking[0].deadline); count++ {
		m.revoking[0].stopWaiting().Complete(btl.ErrMemoryInUse)
	}
	return count
}
