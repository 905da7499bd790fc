package bml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// stir is a transport's Wake.
func (proc *Process) stir(t *Transport) {
	if !t.woken.Swap(true) {
		proc.stirred.Store(true)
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
	proc.stirred.Store(false)
	for _, t := range proc.transports {
		if t.woken.Load() {
			proc.activate(t)
		}
	}
}

// source is the process as its engine sees it.
type source Process

func (s *source) Poll() int {
	if s.stirred.Load() {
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
	return !s.stirred.Load()
}

func (s *source) Disarm() {
	s.armed = false
	for _, t := range s.active {
		t.Disarm()
	}
}

// doze returns a wait in the kernel, if all traffic from other processes comes through sockets.
func (proc *Process) doze() (d sock.Doze, ok bool) {
	for _, t := range proc.active {
		if t.Reach == btl.SameProcess {
			continue
		}
		dozer, can := t.Module.Module.(interface{ Doze() (sock.Doze, bool) })
		if ok || !can {
			return d, false
		}
		d, ok = dozer.Doze()
	}
	return d, ok
}
