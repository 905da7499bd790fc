package agent

import (
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// workerSampled passes on one of the worker's samples. It runs outside the event loop.
func (a *agent) workerSampled(s trace.Sample, taken func()) {
	a.post(func() {
		a.worker.taken = taken
		a.gorun.Send(proto.WorkerSample{Sample: s})
	})
}

func (a *agent) sampleTaken(number int) {
	if number == proto.Worker {
		go a.worker.taken()
	} else if r := a.rank(number); r != nil {
		r.conn.Send(boot.SampleTaken{})
	}
}

// afterWrapUp calls end, which may kill the ranks, once they have sent their traces and profiles or shortWait has
// passed. It waits for all of them, because killing one early would make its peers fail.
func (a *agent) afterWrapUp(end func()) {
	a.afterWrap = append(a.afterWrap, end)
	if len(a.afterWrap) > 1 {
		return
	}
	for _, r := range a.ranks {
		r.wrapping = a.plan.Inspect.Any() && r.welcomed && !r.hungUp
		if r.wrapping {
			r.conn.Send(boot.WrapUp{})
		}
	}
	a.after(shortWait, a.endWrapUp)
	a.checkWrapUp()
}

func (a *agent) checkWrapUp() {
	if !slices.ContainsFunc(a.ranks, func(r *rank) bool { return r.wrapping && !r.hungUp }) {
		a.endWrapUp()
	}
}

func (a *agent) endWrapUp() {
	for _, end := range a.afterWrap {
		end()
	}
	a.afterWrap = nil
}
