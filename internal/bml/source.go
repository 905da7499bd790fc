package bml

import "time"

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
	t.dormant, t.lastBusy = false, proc.busyRounds
	proc.active = append(proc.active, t)
	if !proc.armed {
		t.Disarm()
	}
}

// activateWoken has the transports that asked for a poll polled, even if they were dormant or idle.
func (proc *Process) activateWoken() {
	proc.anyWoken.Store(false)
	for _, t := range proc.opened {
		if t.woken.Swap(false) {
			proc.activate(t)
			t.lastBusy = proc.busyRounds
		}
	}
}

var epoch = time.Now()

// source is the process as its engine sees it.
type source Process

func (s *source) Poll() int {
	if s.anyWoken.Load() {
		(*Process)(s).activateWoken()
	}
	count := 0
	for _, t := range s.active {
		if !t.idle(s.busyRounds) {
			count += s.poll(t)
		}
	}
	if len(s.tasks) > 0 {
		count += (*Process)(s).advanceTasks()
	}
	if count > 0 {
		s.busyRounds++
	}
	return count
}

func (s *source) PollIdle(quiet time.Duration) int {
	count := 0
	for _, t := range s.active {
		if !t.idle(s.busyRounds) {
			continue
		}
		if start := time.Since(epoch); t.due(start, quiet) {
			count += s.poll(t)
			t.polled(start, time.Since(epoch))
		}
	}
	return count
}

func (s *source) poll(t *Transport) int {
	count := t.Poll()
	if count > 0 {
		t.lastBusy = s.busyRounds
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
			t.lastBusy = s.busyRounds
			return false
		}
	}
	return (*Process)(s).armTasks() && !s.anyWoken.Load()
}

func (s *source) Disarm() {
	s.armed = false
	for _, t := range s.active {
		t.Disarm()
	}
}
