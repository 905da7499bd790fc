package service

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// An outcome sorts the jobs that are over.
type outcome string

const (
	finished outcome = "finished"
	// An abandoned job's launcher has gone without ending it.
	abandoned outcome = "abandoned"
	failed    outcome = "failed"
	refused   outcome = "refused"
)

// totals sum up the jobs that are over.
type totals struct {
	jobs map[outcome]int
	cpu  time.Duration
}

// A table has a place for each job that a service may run.
type table struct {
	places int
	// drained is closed once a draining table is empty.
	drained chan struct{}

	mu    sync.Mutex
	freed sync.Cond
	// jobs has the oldest first.
	jobs     []*job
	last     int
	draining bool
	totals   totals
}

func newTable(places int) *table {
	t := &table{places: places, drained: make(chan struct{}), totals: totals{jobs: map[outcome]int{}}}
	t.freed.L = &t.mu
	return t
}

var errDraining = errors.New("it is shutting down, and takes no new jobs")

// add gives a job a place and a number.
func (t *table) add(j *job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A job that is over for its launcher must not keep the next one out.
	for len(t.jobs) == t.places && slices.ContainsFunc(t.jobs, func(j *job) bool { return j.life.Err() != nil }) {
		t.freed.Wait()
	}
	switch {
	case t.draining:
		return errDraining
	case len(t.jobs) == t.places:
		return fmt.Errorf("it already has as many jobs as its --max-jobs allows, which is %d", t.places)
	}
	t.last++
	j.number, t.jobs = t.last, append(t.jobs, j)
	return nil
}

// remove counts a job as over, whether or not it had a place.
func (t *table) remove(j *job, how outcome, cpu time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.totals.jobs[how]++
	t.totals.cpu += cpu
	if i := slices.Index(t.jobs, j); i >= 0 {
		t.jobs = slices.Delete(t.jobs, i, i+1)
		t.freed.Broadcast()
		if t.draining && len(t.jobs) == 0 {
			close(t.drained)
		}
	}
}

func (t *table) drain() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.draining && len(t.jobs) == 0 {
		close(t.drained)
	}
	t.draining = true
	return t.drained
}

func (t *table) isDraining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.draining
}

func (t *table) list() ([]*job, totals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.jobs), totals{maps.Clone(t.totals.jobs), t.totals.cpu}
}
