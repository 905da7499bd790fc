package bml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// wake is a transport's Config.Wake. It needs no lock.
func (proc *Process) wake(t *Transport) {
	if !t.woken.Swap(true) {
		proc.anyWoken.Store(true)
	}
	proc.Engine.Wake()
}

// activate has a transport polled from now on.
func (proc *Process) activate(t *Transport) {
	if !t.dormant {
		return
	}
	t.dormant = false
	proc.active = append(proc.active, t)
	if !proc.armed {
		t.Disarm()
	}
}

func (proc *Process) activateWoken() {
	proc.anyWoken.Store(false)
	for _, t := range proc.transports {
		if t.woken.Load() {
			proc.activate(t)
		}
	}
}

// source is the process as its engine sees it.
type source Process

func (s *source) Poll() int {
	if s.anyWoken.Load() {
		(*Process)(s).activateWoken()
	}
	count := 0
	for _, t := range s.active {
		count += t.Poll()
	}
	return count
}

func (s *source) Push() {
	for _, t := range s.active {
		t.Push()
	}
}

func (s *source) Arm() bool {
	s.armed = true
	for _, t := range s.active {
		if !t.Arm() {
			return false
		}
	}
	return !s.anyWoken.Load()
}

func (s *source) Disarm() {
	s.armed = false
	for _, t := range s.active {
		t.Disarm()
	}
}

// pollSet returns a wait in the kernel, if exactly one transport carries traffic from other processes and it offers
// one.
func (proc *Process) pollSet() (set sock.PollSet, ok bool) {
	for _, t := range proc.active {
		if t.Reach == btl.SameProcess {
			continue
		}
		blocker, can := t.Module.Module.(optional.Blocker)
		if ok || !can {
			return set, false
		}
		set, ok = blocker.PollSet()
	}
	return set, ok
}
