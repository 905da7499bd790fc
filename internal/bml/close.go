package bml

import (
	"cmp"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// Close stops the engine and closes the transports. It is called once, without the lock.
// It fails with btl.ErrMemoryInUse if a peer may still touch some of the application's memory.
func (proc *Process) Close() error {
	defer proc.Engine.Stop()
	proc.Engine.Lock()
	defer proc.Engine.Unlock()
	// The lock stays held from here on, or a call could return while a transport still has its buffer.
	proc.Engine.Halt()
	for _, r := range proc.regions.All() {
		r.Revoke(func(err error) {
			if r.Memory.File == nil { // a segment is the library's own
				proc.inUse = cmp.Or(proc.inUse, err)
			}
		})
	}
	// Failing every peer first keeps the links from sending to a closed module, and completes the pending operations.
	proc.failAll(btl.ErrClosed)
	proc.Staging.Halt()
	proc.advanceTasks() // which revoke what they have exposed, so that the transports wait for the copies under way
	err := proc.closeTransports()
	proc.advanceTasks() // nothing holds them up any more
	return errors.Join(err, proc.Staging.Close(proc.inUse != nil), proc.inUse)
}

// ReportInUse makes Close fail with btl.ErrMemoryInUse, for memory that is no longer registered.
func (proc *Process) ReportInUse() { proc.inUse = btl.ErrMemoryInUse }

func (proc *Process) closeTransports() error {
	var err error
	for _, t := range proc.opened {
		err = errors.Join(err, t.Close())
	}
	return err
}
