package device_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/osc"
)

// A stripe is a range of a part that one goroutine alone puts to and gets from, beside a model of it.
type stripe struct {
	w            *osc.Window[byte]
	target, base int
	model        []byte
	// buffers has one in host memory and one on a device.
	buffers [2][]byte
	r       *rand.Rand
}

const stripeLen = 80_000

var stripeData = sync.OnceValue(func() []byte { return pattern(2*stripeLen, 9) })

// step puts or gets a random range. It overwrites its buffer as soon as it may, which shows a late access.
func (s *stripe) step(ctx context.Context, t *testing.T) error {
	n := 1 + s.r.IntN(stripeLen>>s.r.IntN(8))
	at, buf := s.r.IntN(stripeLen-n+1), s.buffers[min(s.r.IntN(4), 1)][:n]
	data, junk := stripeData()[s.r.IntN(stripeLen):][:n], stripeData()[:n]
	move, start, putting := s.w.Get, s.w.Iget, s.r.IntN(2) == 0
	if putting {
		move, start = s.w.Put, s.w.Iput
		copy(s.model[at:], data)
	}
	// finish checks a get, and completes a put.
	finish := func(whole bool, err error) error {
		if !putting && whole && err == nil {
			windowHolds(t, s.model[at:][:n], buf, s.target, at, n)
		}
		return errors.Join(err, device.Copy(buf, junk), s.w.Flush(ctx, s.target))
	}
	err := device.Copy(buf, data)
	switch s.r.IntN(4) {
	case 0:
		request := start(buf, s.target, s.base+at)
		err = errors.Join(err, s.w.FlushAll(ctx))
		assert.True(t, request.Test(), "a request after a flush")
		return errors.Join(finish(true, err), request.Wait(ctx))
	case 1:
		short, cancel := context.WithCancel(ctx)
		request := start(buf, s.target, s.base+at)
		for range s.r.IntN(4) {
			request.Test()
		}
		cancel()
		if result := request.Wait(short); !errors.Is(result, context.Canceled) {
			return finish(true, errors.Join(err, result))
		}
		err = errors.Join(err, finish(false, nil), device.Copy(buf, data))
	}
	return finish(true, errors.Join(err, move(ctx, buf, s.target, s.base+at)))
}

func TestWindowFollowsAModel(t *testing.T) {
	t.Parallel()
	const ranks, each, steps = 3, 4, 12
	eachDevice(t, func(t *testing.T, d device.Device) {
		d = orderedDevice{d}
		testjob.Each(t, slices.Concat(windowPools(windowTransports, 2), windowPools(windowTransports, 64)), ranks, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			me := world.Rank()
			for i, kinds := range [][ranks]string{{"device", "created", "device"}, {"allocated", "allocated", "allocated"}, {"resident", "resident", "resident"}} {
				w, err := openWindow(ctx, t, world, d, kinds[me], ranks*each*stripeLen)
				if err != nil {
					return err
				}
				var all sync.WaitGroup
				for j := range each {
					s := stripe{
						w: w, target: j % ranks, base: (me*each + j) * stripeLen, model: make([]byte, stripeLen),
						buffers: [2][]byte{make([]byte, stripeLen), upload(t, d, make([]byte, stripeLen))},
						r:       rand.New(rand.NewPCG(uint64(i), uint64(me*each+j))),
					}
					all.Go(func() {
						for k := range steps {
							if !assert.NoError(t, s.step(ctx, t), "%s, step %d", kinds[s.target], k) {
								return
							}
						}
						assert.NoError(t, w.Get(ctx, s.buffers[0], s.target, s.base))
						windowHolds(t, s.model, s.buffers[0], kinds[s.target])
					})
				}
				all.Wait()
				if err := w.Close(ctx); err != nil {
					return fmt.Errorf("%v: %w", kinds, err)
				}
			}
			return nil
		})
	})
}
