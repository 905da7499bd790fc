package sim

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/osc"
)

// A script is the program in which the ranks follow the plan, and nothing is cancelled.
type script struct {
	*driver
	all []*scriptedRank
}

func newScript(d *driver) program {
	s := &script{driver: d}
	for id := range d.ranks {
		s.all = append(s.all, &scriptedRank{script: s, id: id, unreceived: make([][]call, d.ranks), turn: make(chan struct{})})
	}
	return s
}

func (s *script) run(id int, world *mpi.Comm) {
	s.all[id].world = world
	s.all[id].run()
}

func (s *script) addSteps(add func(int, func())) {
	for _, r := range s.all {
		ahead := slices.ContainsFunc(s.all, func(o *scriptedRank) bool { return s.living(o.id) && o.meetings < r.meetings })
		if s.living(r.id) && r.waiting && !ahead {
			add(often, func() {
				s.note("rank %d goes on: %s", r.id, r.doing)
				r.waiting = false
				r.turn <- struct{}{}
			})
		}
	}
}

func (*script) disturb()        {}
func (*script) afterStep()      {}
func (*script) unstick() bool   { return false }
func (*script) mortal(int) bool { return true }

func (s *script) stop() {
	for _, r := range s.all {
		close(r.turn)
	}
}

// A scriptedRank makes its planned calls, each when the driver says so, and checks them.
type scriptedRank struct {
	*script
	id        int
	world     *mpi.Comm
	data, log *osc.Window[int]
	// part is this rank's of data.
	part     []int
	requests []request
	// unreceived outlasts a round only for the victim, whose last messages may come after a receive has failed.
	unreceived [][]call
	worker     *dpu.Worker
	// arena is mapped by the worker, and has a slot for each request.
	arena []int

	// turn is closed when the rank is to stop.
	turn chan struct{}
	// waiting says that the rank is between two calls, and meetings counts those it has come to.
	waiting  bool
	meetings int
	doing    string
}

type request struct {
	wait func(context.Context) (mpi.Status, error)
	call
}

// collective stands for the peer of a call that involves every rank.
const collective = -3

var ctx = context.Background()

// do makes one call, and reports whether it succeeded and its results can be trusted.
// It may fail only if it involves a rank that has died.
func (r *scriptedRank) do(what kind, peer int, f func() error) bool {
	r.doing = fmt.Sprintf("%s with peer %d", what, peer)
	r.pause()
	err := f()
	doomed := r.died && (peer == r.victim || peer == collective)
	switch {
	case r.stopped || (r.died && r.id == r.victim):
		runtime.Goexit()
	case err != nil && (!doomed || !errors.Is(err, mpi.ErrPeerFailed)):
		r.failf("%v", err)
	}
	// Earlier updates to a dead rank may be missing from what is read there.
	return err == nil && (!doomed || peer == collective || what == receive || what == increment)
}

func (r *scriptedRank) pause() {
	r.waiting = true
	if _, open := <-r.turn; !open {
		runtime.Goexit()
	}
}

// meet is a barrier outside the library, which works after a death too.
func (r *scriptedRank) meet() {
	r.meetings++
	r.pause()
}

func (r *scriptedRank) failf(format string, args ...any) {
	r.t.Errorf("rank %d, %s: %s", r.id, r.doing, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func (r *scriptedRank) run() {
	r.do("open", collective, func() (err error) {
		if r.borrowed {
			r.part = make([]int, r.windowSize())
			r.data, err = osc.Create(ctx, r.world, r.part)
		} else {
			r.data, r.part, err = allocate(ctx, r.world, r.windowSize(), r.resident)
		}
		return err
	})
	r.do("open the log", collective, func() (err error) {
		if r.borrowed {
			r.log, err = osc.Create(ctx, r.world, make([]int, logSize))
		} else {
			r.log, err = osc.Allocate[int](ctx, r.world, logSize)
		}
		return err
	})
	r.do("open the worker", collective, func() (err error) {
		r.worker, err = r.world.Worker(ctx)
		if err == nil {
			r.arena = make([]int, 30*r.ranks*stripe)
			err = dpu.Map(ctx, r.worker, r.arena)
		}
		return err
	})
	r.meet()
	if !slices.ContainsFunc(r.all, func(o *scriptedRank) bool { return o.id != r.victim && (o.data == nil || o.log == nil) }) {
		for i := range r.rounds {
			r.play(&r.rounds[i])
		}
		r.do("close", collective, func() error { return r.data.Close(ctx) })
		r.do("close the log", collective, func() error { return r.log.Close(ctx) })
	}
	r.do("finish", collective, func() error { return r.world.Close(ctx) })
}

func (r *scriptedRank) play(round *round) {
	for _, c := range round.calls[r.id] {
		switch c.kind {
		case increment:
			r.increment(c)
		case send, receive:
			r.post(c, round.offloaded)
		default:
			r.access(c)
		}
	}
	r.waitAndCheck(round.sent[r.id])
	// Without a victim the fences have to do this by themselves.
	for to := 0; r.victim != nobody && to < r.ranks; to++ {
		r.do(flush, to, func() error { return r.data.Flush(ctx, to) })
		r.do(flush, to, func() error { return r.log.Flush(ctx, to) })
	}
	if r.do("fence", collective, func() error { return r.data.Fence(ctx) }) {
		r.checkData(round, true)
	}
	if r.do("fence the log", collective, func() error { return r.log.Fence(ctx) }) {
		r.checkLog(round, true)
	}
	sums := slices.Repeat([]int{1 << r.id}, 200)
	if r.do("allreduce", collective, func() error { return mpi.Allreduce(ctx, r.world, sums, sums, mpi.Sum) }) && sums[199] != 1<<r.ranks-1 {
		r.failf("got %b", sums[199])
	}
	r.meet()
	r.checkData(round, !r.died)
	r.checkLog(round, !r.died)
	r.meet()
}

func (r *scriptedRank) post(c call, offloaded bool) {
	if c.kind == receive {
		c.data = make([]int, stripe)
	}
	r.do(c.kind, c.peer, func() error {
		switch {
		case offloaded:
			r.requests = append(r.requests, r.offload(c))
		case c.kind == send:
			r.requests = append(r.requests, request{mpi.Isend(r.world, c.data, c.peer, c.tag).Wait, c})
		default:
			r.requests = append(r.requests, request{mpi.Irecv(r.world, c.data, c.peer, c.tag).Wait, c})
		}
		return nil
	})
}

// offload gives a message to the worker, with the source in the tag's second byte. Some small ones travel inline.
func (r *scriptedRank) offload(c call) request {
	if slot := len(r.requests); slot%2 == 0 || len(c.data) > 100 {
		c.data = append(r.arena[slot*stripe:][:0], c.data...)
	}
	var started dpu.Request
	if c.kind == send {
		started = dpu.Isend(r.worker, c.data, c.peer, uint64(r.id<<8|c.tag), 0)
	} else {
		var tag, mask uint64
		if c.peer != mpi.AnySource {
			tag, mask = uint64(c.peer<<8), 0xff00
		}
		if c.tag != mpi.AnyTag {
			tag, mask = tag|uint64(c.tag), mask|0xff
		}
		started = dpu.Irecv(r.worker, c.data, tag, mask, 0)
	}
	return request{func(ctx context.Context) (mpi.Status, error) {
		status, err := started.Wait(ctx)
		return mpi.Status{Source: int(status.Tag >> 8), Tag: int(status.Tag & 0xff), Count: status.Count}, err
	}, c}
}

func (r *scriptedRank) access(c call) {
	buf := slices.Clone(c.data)
	var got []int
	ok := r.do(c.kind, c.peer, func() (err error) {
		switch c.kind {
		case put:
			err = r.data.Put(ctx, buf, c.peer, c.offsets[0])
		case get:
			got = make([]int, len(buf))
			err = r.data.Get(ctx, got, c.peer, c.offsets[0])
		case accumulate:
			err = r.data.Accumulate(ctx, buf, c.peer, c.offsets[0], c.op)
		case fetchOp:
			got = []int{0}
			got[0], err = r.data.FetchOp(ctx, buf[0], c.peer, c.offsets[0], c.op)
		case compareSwap:
			got = []int{0}
			got[0], err = r.data.CompareSwap(ctx, c.want[0], buf[0], c.peer, c.offsets[0])
		case scatter:
			err = r.data.Scatter(ctx, buf, c.peer, c.offsets, c.op)
		case appendTo:
			err = r.log.Append(ctx, buf, c.peer)
		default:
			err = r.data.Flush(ctx, c.peer)
		}
		return err
	})
	clear(buf) // the source is the caller's again
	if ok && got != nil && !slices.Equal(got, c.want) {
		r.failf("got %v, want %v", got, c.want)
	}
}

func (r *scriptedRank) increment(c call) {
	if !r.do(increment, c.peer, func() error { return r.data.Lock(ctx, c.peer, osc.Exclusive) }) {
		return
	}
	cell := []int{0}
	r.do(increment, c.peer, func() error { return r.data.Get(ctx, cell, c.peer, c.offsets[0]) })
	r.do(increment, c.peer, func() error { return r.data.Put(ctx, []int{cell[0] + c.data[0]}, c.peer, c.offsets[0]) })
	r.do(increment, c.peer, func() error { return r.data.Unlock(ctx, c.peer) })
}

// waitAndCheck waits for the round's requests. Each receive must hold the oldest message of its source that it accepts.
func (r *scriptedRank) waitAndCheck(sent [][]call) {
	left := r.unreceived
	for from := range sent {
		left[from] = append(left[from], sent[from]...)
	}
	for _, q := range r.requests {
		var status mpi.Status
		ok := r.do(q.kind, q.peer, func() (err error) {
			status, err = q.wait(ctx)
			return err
		})
		if !ok || q.kind == send {
			continue
		}
		same := func(m call) bool { return m.tag == status.Tag && slices.Equal(m.data, q.data[:status.Count]) }
		i := slices.IndexFunc(left[status.Source], func(m call) bool {
			// Any of a dead rank's messages may be missing.
			return (q.tag == mpi.AnyTag || q.tag == m.tag) && (same(m) || !r.died || status.Source != r.victim)
		})
		if i < 0 || !same(left[status.Source][i]) || (q.peer != mpi.AnySource && q.peer != status.Source) {
			r.failf("got the wrong message: %+v", status)
		}
		left[status.Source] = slices.Delete(left[status.Source], i, i+1)
	}
	r.requests = nil
}

// checkData compares the window with the model: all of it, or else the survivors' part.
func (r *scriptedRank) checkData(round *round, all bool) {
	for i, want := range round.windows[r.id] {
		got := r.part[i]
		switch {
		case got == want:
		case !all && i/stripe == r.victim:
		case !all && i/stripe == r.ranks && got%victimUnit == want%victimUnit:
		default:
			r.failf("cell %d of stripe %d is %#x, want %#x", i%stripe, i/stripe, got, want)
		}
	}
}

// checkLog wants whole records, in each origin's order, and none missing unless a dead rank's.
func (r *scriptedRank) checkLog(round *round, all bool) {
	counts := make([]int, r.ranks)
	for log := r.log.Appended(); len(log) > 0; {
		origin := min(uint(log[0]>>32), uint(r.ranks-1))
		want := record(int(origin), counts[origin])
		if len(want) > len(log) || !slices.Equal(log[:len(want)], want) {
			r.failf("%#x starts something other than record %d of rank %d", log[0], counts[origin], origin)
		}
		counts[origin]++
		log = log[len(want):]
	}
	for origin, want := range round.records[r.id] {
		if counts[origin] > want || (counts[origin] < want && (all || origin != r.victim)) {
			r.failf("%d records of rank %d, want %d", counts[origin], origin, want)
		}
	}
}
