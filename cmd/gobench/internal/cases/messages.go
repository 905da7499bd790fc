package cases

import (
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi"
)

// An exchange is a rank's buffers for messages to and from the other.
type exchange struct {
	*rank
	out, in []byte
}

func newExchange(r *rank, size int) *exchange { return &exchange{r, newBuffer(size), newBuffer(size)} }

func (e *exchange) prepare() error {
	fill(e.out, 2*e.seed+uint64(e.me))
	return nil
}

func (e *exchange) check(int) error { return expect(e.in, 2*e.seed+uint64(1-e.me)) }
func (e *exchange) send() error     { return mpi.Send(e.ctx, e.world, e.out, 1-e.me, 0) }

func (e *exchange) receive() error {
	_, err := mpi.Recv(e.ctx, e.world, e.in, 1-e.me, 0)
	return err
}

func pingpong(r *rank, size int) (*workload, error) {
	e := newExchange(r, size)
	run := func(steps int) (err error) {
		// The ranks take turns to send, and the origin begins.
		for turn := 0; turn < 2*steps && err == nil; turn++ {
			if turn&1 == r.me {
				err = e.send()
			} else {
				err = e.receive()
			}
		}
		return err
	}
	return &workload{ops: 2, prepare: e.prepare, run: run, check: e.check}, nil
}

// bystander is the third rank of the mixed case.
const bystander = 2

// mixed measures pingpong once both ranks have exchanged a message with the bystander, which then has nothing to do.
func mixed(r *rank) (Result, error) {
	if r.world.Size() != 3 {
		return Result{}, errors.New("needs three ranks, the last on another host")
	}
	pair, err := r.world.Split(r.ctx, r.me/bystander, 0)
	if err != nil {
		return Result{}, err
	}
	if r.me == bystander {
		return Result{}, errors.Join(r.greet(origin), r.greet(target), pair.Close(r.ctx))
	}
	if err := r.greet(bystander); err != nil {
		return Result{}, err
	}
	r.world = pair
	w, err := pingpong(r, 8)
	if err != nil {
		return Result{}, err
	}
	result, err := r.measure(w)
	return result, errors.Join(err, pair.Close(r.ctx))
}

// greet sends an empty message to a peer, and receives one.
func (r *rank) greet(peer int) error {
	return mpi.WaitAll(r.ctx, mpi.Isend[byte](r.world, nil, peer, 0), mpi.Irecv[byte](r.world, nil, peer, 0))
}

func idle(r *rank, _ int) (*workload, error) {
	e := newExchange(r, 8)
	if r.me == target {
		return &workload{ops: 1, once: true, run: func(int) error { return e.receive() }, check: e.check}, nil
	}
	run := func(int) error {
		time.Sleep(5 * r.duration)
		return e.send()
	}
	return &workload{ops: 1, once: true, prepare: e.prepare, run: run, check: nothing}, nil
}

// nothing stands in for a rank's run or check when only the other has any.
func nothing(int) error { return nil }

// inFlight is the number of messages between two acknowledgements.
const inFlight = 64

// A lane is one goroutine's stream of messages.
type lane struct {
	*rank
	buf  []byte
	reqs []mpi.Request
	tag  int
}

func (l *lane) run(steps int) (err error) {
	for s := 0; s < steps && err == nil; s++ {
		if l.me == origin {
			err = l.send(l.reqs)
		} else {
			err = l.receive(l.reqs)
		}
	}
	return err
}

func (l *lane) send(reqs []mpi.Request) error {
	size := len(l.buf) / inFlight
	for i := range reqs {
		reqs[i] = mpi.Isend(l.world, l.buf[i*size:(i+1)*size], target, l.tag)
	}
	if err := mpi.WaitAll(l.ctx, reqs...); err != nil {
		return err
	}
	_, err := mpi.Recv[byte](l.ctx, l.world, nil, target, l.tag)
	return err
}

func (l *lane) receive(reqs []mpi.Request) error {
	size := len(l.buf) / inFlight
	for i := range reqs {
		reqs[i] = mpi.Irecv(l.world, l.buf[i*size:(i+1)*size], origin, l.tag)
	}
	if err := mpi.WaitAll(l.ctx, reqs...); err != nil {
		return err
	}
	return mpi.Send[byte](l.ctx, l.world, nil, origin, l.tag)
}

func oneStream(r *rank, size int) (*workload, error)    { return streams(r, size, 1), nil }
func manyStreams(r *rank, count int) (*workload, error) { return streams(r, 8, count), nil }

func streams(r *rank, size, count int) *workload {
	lanes := make([]lane, count)
	for i := range lanes {
		lanes[i] = lane{rank: r, buf: newBuffer(inFlight * size), reqs: make([]mpi.Request, inFlight), tag: i}
	}
	key := func(l lane) uint64 { return r.seed*uint64(count) + uint64(l.tag) }
	w := &workload{ops: inFlight * count, check: nothing}
	var others errgroup.Group
	w.run = func(steps int) error {
		for _, l := range lanes[1:] {
			others.Go(func() error { return l.run(steps) })
		}
		if err := lanes[0].run(steps); err != nil {
			return err
		}
		return others.Wait()
	}
	if r.me == origin {
		w.prepare = func() error {
			for _, l := range lanes {
				fill(l.buf, key(l))
			}
			return nil
		}
		return w
	}
	w.check = func(int) error {
		for _, l := range lanes {
			if err := expect(l.buf, key(l)); err != nil {
				return err
			}
		}
		return nil
	}
	return w
}
