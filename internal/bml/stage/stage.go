// Package stage moves data between a device and the transports, through bounded pools of pinned host memory. Package bml
// has one Pools for each process, and the layers above it use that with the engine's lock held.
package stage

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
)

// A Direction is that of a copy.
type Direction uint8

// The directions.
const (
	// Out is from the device to the host, and In the other way.
	Out Direction = iota
	In
)

// OnDevice reports whether buf is a device's memory. It is not inlined, so that a caller which tests device.Any first can be.
//
//go:noinline
func OnDevice(buf []byte) bool {
	d, _ := device.Of(buf)
	return d != nil
}

// Refuse returns an error that names the kind if buf is a device's memory, for operations that need the host's.
func Refuse(buf []byte) error {
	if !device.Any() {
		return nil
	}
	_, kind := device.Of(buf)
	return kind.Check()
}

// Pools holds a process's Pool for each device. It is a bml.Task, which completes the copies.
type Pools struct {
	size     int
	schedule func()
	wake     func()
	byDevice map[device.Device]*Pool
	// pending counts the operations that Advance has yet to complete. scheduled says that it is being called.
	pending   int
	scheduled bool
	halted    bool

	copiers sync.WaitGroup
	// mu guards what the copiers share with the lock's holder.
	mu       sync.Mutex
	finished []result
}

type result struct {
	done btl.Completion
	err  error
}

// New returns pools of size bytes each. schedule makes them a task, and wake, from any goroutine, has that advanced.
func New(size int, schedule, wake func()) *Pools {
	return &Pools{size: size, schedule: schedule, wake: wake}
}

// For returns the pool of the device that holds buf and the kind of that memory, or nil for host memory. Fast paths test
// device.Any first, which is inlined.
func (ps *Pools) For(buf []byte) (*Pool, btl.MemoryKind) {
	d, kind := device.Of(buf)
	if d == nil {
		return nil, kind
	}
	return ps.of(d), kind
}

func (ps *Pools) of(d device.Device) *Pool {
	if ps.byDevice == nil {
		ps.byDevice = map[device.Device]*Pool{}
	}
	if ps.byDevice[d] == nil {
		ps.byDevice[d] = newPool(ps, d)
	}
	return ps.byDevice[d]
}

// begin announces a call of finish.
func (ps *Pools) begin() {
	ps.pending++
	if !ps.scheduled {
		ps.scheduled = true
		ps.schedule()
	}
}

// finish has Advance call done. It needs no lock.
func (ps *Pools) finish(done btl.Completion, err error) {
	ps.mu.Lock()
	ps.finished = append(ps.finished, result{done, err})
	ps.mu.Unlock()
	ps.wake()
}

// Advance implements bml.Task.
func (ps *Pools) Advance() (moved, more bool) {
	moved = ps.deliver()
	ps.scheduled = ps.pending > 0
	return moved, ps.scheduled
}

func (ps *Pools) deliver() bool {
	ps.mu.Lock()
	finished := ps.finished
	ps.finished = nil
	ps.mu.Unlock()
	for _, r := range finished {
		ps.pending--
		r.done.Complete(r.err)
	}
	return finished != nil
}

// Arm implements bml.Task.
func (ps *Pools) Arm() bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.finished == nil
}

// Halt waits for the copies that have been started, and fails every claim and later copy with btl.ErrClosed.
func (ps *Pools) Halt() {
	ps.halted = true
	ps.copiers.Wait()
	for _, p := range ps.byDevice {
		p.serve(Out)
		p.serve(In)
	}
	for ps.deliver() {
	}
}

// Close follows Halt, once the transports have let go of the buffers. If inUse says that a peer may still write to one,
// the memory stays mapped.
func (ps *Pools) Close(inUse bool) (err error) {
	for ps.deliver() {
	}
	for d, p := range ps.byDevice {
		if failure := p.close(inUse); failure != nil {
			err = errors.Join(err, fmt.Errorf("unpin the buffers of %v: %w", d, failure))
		}
	}
	return err
}
