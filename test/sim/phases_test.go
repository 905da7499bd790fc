package sim

import (
	"context"
	"slices"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/osc"
)

// Every rank goes through the same phases, so each wait has a counterpart that either comes or fails.
var allPhases = []func(*actor, int){
	(*actor).accessSome, (*actor).accessSome, (*actor).accessSome, (*actor).accessSome, (*actor).appendSome, (*actor).appendSome,
	(*actor).pushSome, (*actor).flushOne, (*actor).flushOne, (*actor).underLock, (*actor).inEpoch, (*actor).notify,
	(*actor).fence, (*actor).drain, (*actor).exchange, (*actor).exchangeByWorkers, (*actor).allreduce, (*actor).writeRegion,
}

func (a *actor) runPhases() {
	a.open()
	a.ready = true
	for i, phase := range a.phases {
		phase(a, i)
	}
	for _, o := range []*object{a.data, a.log, a.queue, a.comm, a.region} {
		a.close(o)
	}
	a.finishing = true
	a.next("finish", a.parent, collective)
	a.state = calling
	if err := a.world.Close(ctx); err != nil {
		a.failf("%v", err)
	}
}

func (a *actor) left() int  { return (a.id + a.ranks - 1) % a.ranks }
func (a *actor) right() int { return (a.id + 1) % a.ranks }

// length is that of data that fits one message, or just fails to, or needs several.
func (a *actor) length() int {
	return pick(a.random, 1, 1+a.random.IntN(4), 115+a.random.IntN(15), half)
}

func (a *actor) newRecord(length int) (stamped, []int) {
	a.lastStamp++
	return stamped{a.lastStamp, length}, slices.Repeat([]int{a.lastStamp}, length)
}

func (a *actor) open() {
	// opening makes a constructor's call. Only those of windows and queues are cancelled.
	opening := func(o *object, f func(context.Context) error) {
		a.next("open "+o.name, a.parent, collective)
		if a.call(f) != nil {
			o.closing[a.id], o.closed[a.id] = true, true
		}
	}
	opening(a.comm, func(context.Context) (err error) {
		a.dup, err = a.world.Dup(ctx)
		return err
	})
	opening(a.tagged, func(context.Context) (err error) {
		if a.worker, err = a.world.Worker(ctx); err != nil {
			return err
		}
		a.arena = make([]int, 20*len(a.phases)*half)
		return dpu.Map(ctx, a.worker, a.arena)
	})
	opening(a.region, func(context.Context) error { return a.register() })
	for _, o := range []*object{a.data, a.log} {
		size := a.ranks * stripe
		if o == a.log {
			size = a.logSize
		}
		var w *osc.Window[int]
		opening(o, func(ctx context.Context) (err error) {
			if !a.borrowed {
				w, o.memory[a.id], err = allocate(ctx, a.world, size, a.resident && o == a.data)
				return err
			}
			o.memory[a.id] = make([]int, size)
			if w, err = osc.Create(ctx, a.world, o.memory[a.id]); err != nil {
				o.memory[a.id] = a.reclaim(o.memory[a.id])
			}
			return err
		})
		a.windows[o] = w
	}
	opening(a.queue, func(ctx context.Context) (err error) {
		a.q, err = osc.NewQueue(ctx, a.world, func(_ *osc.Queue[int], record []int) error {
			for _, stamp := range record {
				a.consumed[stamp]++
			}
			return nil
		}, osc.QueueSize(2048))
		return err
	})
}

func (a *actor) close(o *object) {
	a.next("close", o, collective)
	if o.closing[a.id] {
		return
	}
	o.closing[a.id] = true
	switch o {
	case a.comm:
		_ = a.call(a.dup.Close)
	case a.region:
		_ = a.call(a.deregister)
	case a.queue:
		a.together(o, o.left, func() error { return a.call(a.q.Close) })
	default:
		a.together(o, o.left, func() error {
			return a.call(func(ctx context.Context) error {
				err := a.windows[o].Close(ctx)
				if a.borrowed {
					o.memory[a.id] = a.reclaim(o.memory[a.id])
				}
				return err
			})
		})
	}
	o.closed[a.id] = true
}

func (a *actor) fence(phase int) {
	o := []*object{a.data, a.log}[phase%2]
	a.next("fence", o, collective)
	if !o.closing[a.id] {
		a.together(o, o.entered, func() error { return a.call(a.windows[o].Fence) })
	}
}

// flush reports whether it has succeeded. to may be everyone.
func (a *actor) flush(o *object, to int) bool {
	a.next("flush", o, to)
	return a.completing(o, to, func(ctx context.Context) error {
		if to == everyone {
			return a.windows[o].FlushAll(ctx)
		}
		return a.windows[o].Flush(ctx, to)
	}) == nil
}

// completing makes a call that completes this rank's work on a window.
func (a *actor) completing(o *object, to int, f func(context.Context) error) error {
	p := a.promised(o)
	err := a.call(f)
	a.issued.forgetDropped(err)
	if err == nil {
		a.checkKept(p, o, to)
	}
	return err
}

// flushOne also fixes what the cells hold: a write that was cancelled must not land after a flush.
func (a *actor) flushOne(int) {
	o, to := pick(a.random, a.data, a.log), a.random.IntN(a.ranks)
	for range 3 {
		if !a.flush(o, pick(a.random, to, everyone)) {
			continue
		}
		if part := a.part(o, to); o == a.data && part != nil {
			copy(a.issued.lowest[to], part[a.id*stripe:])
			copy(a.highest[to], part[a.id*stripe:])
		}
		return
	}
}

func (a *actor) appendSome(int) {
	to := a.random.IntN(a.ranks)
	for range 1 + a.random.IntN(3) {
		a.next("append", a.log, to)
		r, buf := a.newRecord(a.length())
		if a.call(a.lending(buf, nil, func(ctx context.Context) error { return a.windows[a.log].Append(ctx, buf, to) })) == nil {
			a.issued.appended[to] = append(a.issued.appended[to], r)
		}
	}
}

// lending wraps a call that has buf until it returns. What buf then holds goes to got, unless that is nil.
func (a *actor) lending(buf, got []int, f func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := f(ctx)
		copy(got, a.reclaim(buf))
		return err
	}
}

func (a *actor) pushSome(int) {
	to := a.random.IntN(a.ranks)
	for range 1 + a.random.IntN(3) {
		a.next("push", a.queue, to)
		r, buf := a.newRecord(a.length())
		if a.call(a.lending(buf, nil, func(ctx context.Context) error { return a.q.Push(ctx, buf, to) })) == nil {
			a.issued.pushed[to] = append(a.issued.pushed[to], r)
		}
	}
}

func (a *actor) drain(int) {
	a.next("drain", a.queue, collective)
	if !a.queue.closing[a.id] {
		a.together(a.queue, a.queue.entered, func() error { return a.call(a.q.Drain) })
	}
}

// underLock checks that the previous holder's writes are there, however it gave the lock up.
func (a *actor) underLock(int) {
	w, to := a.windows[a.data], a.random.IntN(2)
	a.next("lock", a.data, to)
	if a.call(func(ctx context.Context) error { return w.Lock(ctx, to, osc.Exclusive) }) != nil {
		return
	}
	if p := a.handed[to]; !a.died && !a.data.closing[to] {
		a.checkKept(p, a.data, to)
	}
	for range 2 {
		a.access(to)
		// Once its window is closing, the rank may have lost the lock.
		if !a.data.closing[a.id] {
			a.handed[to] = a.issued.clone()
		}
	}
	a.next("unlock", a.data, to)
	_ = a.completing(a.data, to, func(ctx context.Context) error { return w.Unlock(ctx, to) })
}

func (a *actor) inEpoch(int) {
	w, left, right := a.windows[a.data], a.left(), a.right()
	posted := a.retry("post", a.data, left, func(ctx context.Context) error { return w.Post(ctx, left) }) == nil
	if a.retry("start", a.data, right, func(ctx context.Context) error { return w.Start(ctx, right) }) == nil {
		a.access(right)
		a.completed = append(a.completed, a.issued.clone())
		if a.retry("complete", a.data, right, w.Complete) == nil {
			a.checkKept(a.issued, a.data, right)
		}
	}
	if !posted {
		return
	}
	a.epochs++
	if a.retry("wait", a.data, left, w.Wait) == nil {
		if len(a.members[left].completed) < a.epochs {
			a.failf("succeeded before Complete")
		}
		a.checkKept(a.members[left].completed[a.epochs-1], a.data, a.id)
	}
}

func (a *actor) notify(phase int) {
	w, left, right := a.windows[a.data], a.left(), a.right()
	a.notified[phase] = a.issued.clone()
	// Without a buffer for notifications, every rank of the ring waits here for the next.
	a.mayHang = func() bool { return a.settings[settings.Buffer] == "0" }
	err := a.retry("put and notify", a.data, right, func(ctx context.Context) error { return w.PutNotify(ctx, nil, right, 0, phase) })
	a.unnotified[a.id] = a.unnotified[a.id] || err != nil

	a.mayHang = func() bool { return a.unnotified[left] && !a.data.closed[left] }
	err = a.retry("wait for a notification", a.data, left, func(ctx context.Context) error {
		_, err := w.WaitNotify(ctx, left, phase)
		return err
	})
	a.mayHang = nil
	if err == nil {
		a.checkKept(a.members[left].notified[phase], a.data, a.id)
	}
}

// A waiter is a request's Wait.
type waiter func(context.Context) (count int, err error)

// exchange passes a message round the ring. A cancelled request has consumed nothing, and is started again.
func (a *actor) exchange(phase int) {
	waiterOf := func(r mpi.Request) waiter {
		return func(ctx context.Context) (int, error) {
			status, err := r.Wait(ctx)
			return status.Count, err
		}
	}
	a.ring(a.comm, phase, func(n int) []int { return make([]int, n) },
		func(buf []int) waiter { return waiterOf(mpi.Isend(a.dup, buf, a.right(), phase)) },
		func(buf []int) waiter { return waiterOf(mpi.Irecv(a.dup, buf, a.left(), phase)) })
}

func (a *actor) exchangeByWorkers(phase int) {
	// A worker's receives name no source, so after a death no rule says which must still succeed.
	if a.victim != nobody {
		return
	}
	waiterOf := func(r dpu.Request) waiter {
		return func(ctx context.Context) (int, error) {
			status, err := r.Wait(ctx)
			return status.Count, err
		}
	}
	allocate := func(n int) []int {
		if n < 100 { // travels inline
			return make([]int, n)
		}
		buf := a.arena[:n]
		a.arena = a.arena[n:]
		return buf
	}
	a.ring(a.tagged, phase, allocate,
		func(buf []int) waiter { return waiterOf(dpu.Isend(a.worker, buf, a.right(), uint64(phase), 0)) },
		func(buf []int) waiter { return waiterOf(dpu.Irecv(a.worker, buf, uint64(phase), 1<<64-1, 0)) })
}

func (a *actor) ring(o *object, phase int, allocate func(int) []int, send, receive func([]int) waiter) {
	length := []int{1, 120, half}[phase%3]
	message := func(from int) []int { return slices.Repeat([]int{100*phase + from + 1}, length) }
	in, got := allocate(length), make([]int, length)
	a.next("post a receive", o, a.left())
	received := receive(in)
	_ = a.retry("send", o, a.right(), func(ctx context.Context) error {
		out := allocate(length)
		copy(out, message(a.id))
		_, err := send(out)(ctx)
		a.reclaim(out)
		return err
	})
	count := 0
	err := a.retry("receive", o, a.left(), func(ctx context.Context) (err error) {
		if received == nil {
			in = allocate(length)
			received = receive(in)
		}
		count, err = received(ctx)
		got, received = a.reclaim(in), nil
		return err
	})
	if err == nil && (count != length || !slices.Equal(got, message(a.left()))) {
		a.failf("got %d elements: %v", count, got)
	}
}

func (a *actor) allreduce(int) {
	a.next("allreduce", a.comm, collective)
	sums, got := slices.Repeat([]int{1 << a.id}, half), make([]int, half)
	err := a.call(a.lending(sums, got, func(ctx context.Context) error { return mpi.Allreduce(ctx, a.dup, sums, sums, mpi.Sum) }))
	if err == nil && slices.ContainsFunc(got, func(sum int) bool { return sum != 1<<a.ranks-1 }) {
		a.failf("got %b", got)
	}
}
