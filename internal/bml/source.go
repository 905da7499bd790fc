package bml

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// stir is a transport's Wake.
func (n *Node) stir(t *Transport) {
	if !t.woken.Swap(true) {
		n.stirred.Store(true)
	}
	n.Engine.Wake()
}

// activate has a transport polled from now on.
func (n *Node) activate(t *Transport) {
	if !t.dormant {
		return
	}
	t.dormant = false
	n.active = append(n.active, t)
	if !n.armed {
		t.Disarm()
	}
}

func (n *Node) activateWoken() {
	n.stirred.Store(false)
	for _, t := range n.transports {
		if t.woken.Load() {
			n.activate(t)
		}
	}
}

// source is the node as its engine sees it.
type source Node

func (s *source) Poll() int {
	if s.stirred.Load() {
		(*Node)(s).activateWoken()
	}
	count := 0
	for _, t := range s.active {
		count += t.Poll()
	}
	if moved := s.links.Pump(); moved > 0 {
		s.Room.Broadcast()
		count += moved
	}
	return count
}

func (s *source) Push() {
	for _, t := range s.active {
		t.Push()
	}
}

func (s *source) Arm() bool {
	if !s.links.Arm() {
		s.Room.Broadcast()
		return false
	}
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
	s.links.Disarm()
	for _, t := range s.active {
		t.Disarm()
	}
}

// doze returns a wait in the kernel, if all traffic from other processes comes through sockets.
func (n *Node) doze() (d sock.Doze, ok bool) {
	for _, t := range n.active {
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
