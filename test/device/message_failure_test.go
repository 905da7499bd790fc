package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
	"github.com/gorun-hpc/mpi/mpitest"
	"github.com/gorun-hpc/mpi/pml"
)

var errMessageFault = errors.New("the test's fault")

// A station is a process without a job, so that a test can fail or close it, with a device of its own.
type station struct {
	*bml.Process
	t        *testing.T
	layer    *pml.Layer
	messages *pml.Context
	d        *testdevice.Device
	closed   bool
}

// newStations returns two that know each other, and have devices of the given kind.
func newStations(t *testing.T, transport, how string, pool int, kind btl.MemoryKind) [2]*station {
	return newStationsAmong(t, 2, kind, settings.Values{settings.BTL: transport, settings.Rendezvous: how, settings.DeviceBuffer: strconv.Itoa(pool)})
}

// newStationsAmong is newStations for the first two of some number of ranks.
func newStationsAmong(t *testing.T, ranks int, kind btl.MemoryKind, values settings.Values) (pair [2]*station) {
	values[settings.UCXSoftwareRMA] = "1"
	for id := range pair {
		process, err := bml.Open(bml.Config{Self: btl.PeerID(id), Ranks: ranks, Host: "here", InProcess: true, Settings: values})
		require.NoError(t, err)
		layer, err := pml.New(process)
		require.NoError(t, err)
		s := &station{Process: process, t: t, layer: layer, messages: layer.Context(1), d: &testdevice.Device{Name: "faulting", Kind: kind}}
		process.Start(nil)
		t.Cleanup(s.close)
		pair[id] = s
	}
	for id, s := range pair {
		s.do(func() {
			_, err := s.Introduce(pair[1-id].Address())
			assert.NoError(t, err)
		})
	}
	return pair
}

// stationWays has the transports and protocols for any system.
var stationWays = [][2]string{{"tcp", "auto"}, {"tcp", "put"}}

func eachStationPair(t *testing.T, f func(t *testing.T, open func(pool int) [2]*station)) {
	t.Parallel()
	ways := slices.Clone(stationWays)
	if runtime.GOOS == "linux" {
		ways = append(ways, [2]string{"sm", "auto"}, [2]string{"sm", "put"})
	}
	for _, way := range ways {
		t.Run(way[0]+","+way[1], func(t *testing.T) {
			f(t, func(pool int) [2]*station { return newStations(t, way[0], way[1], pool, btl.ROCmMemory) })
		})
	}
}

func (s *station) close() {
	if !s.closed {
		s.closed = true
		assert.NoError(s.t, s.Close())
		assert.Zero(s.t, s.d.Pinned())
	}
}

func (s *station) do(f func()) {
	s.Engine.Lock()
	defer s.Engine.Unlock()
	f()
	s.Engine.Push()
}

func (s *station) send(data []byte) (r *pml.Request) {
	s.do(func() {
		var err error
		if r, err = s.messages.Send(1-s.Self, pml.Envelope{}, data); r == nil {
			r = pml.Failed(err)
		}
	})
	return r
}

func (s *station) receive(buf []byte) (r *pml.Request) {
	s.do(func() { r = s.messages.Receive(1-s.Self, pml.Pattern{}, buf) })
	return r
}

func (s *station) wait(r *pml.Request) (err error) {
	s.do(func() {
		if r.Done() {
			_, err = r.Result()
		} else {
			_, err = r.Wait(context.Background(), r.Generation())
		}
	})
	return err
}

// checkPool checks that every buffer is back in the pool of buf.
func (s *station) checkPool(buf []byte) {
	s.do(func() {
		pool, _ := s.Staging.For(buf)
		s.Engine.Poll() // which returns a buffer that was granted to a withdrawn claim
		assert.Zero(s.t, pool.Claimed())
	})
}

// atCopy has f called before the nth copy from now, counting from 1.
func (s *station) atCopy(n int, f func() error) {
	var copies atomic.Int64
	s.d.BeforeCopy(func(_, _ []byte) error {
		if copies.Add(1) == int64(n) {
			return f()
		}
		return nil
	})
}

// pass sends a message that must arrive.
func pass(pair [2]*station, out, in []byte) {
	t, sending, receiving := pair[0].t, pair[0].send(out), pair[1].receive(in)
	assert.NoError(t, errors.Join(pair[1].wait(receiving), pair[0].wait(sending)))
	assert.True(t, bytes.Equal(download(t, out), download(t, in)))
}

func TestAFailedCopyFailsBothEndsOfAMessage(t *testing.T) {
	eachStationPair(t, func(t *testing.T, open func(int) [2]*station) {
		pair, pieces := open(smallPool), beyondPool/stage.PieceOf(smallPool)+1
		for _, ends := range everyMessageEnds {
			bufs := [2][]byte{pattern(beyondPool, 1), make([]byte, beyondPool)}
			onDevice := [2]bool{ends.from, ends.to}
			for i, s := range pair {
				if onDevice[i] {
					bufs[i] = upload(t, s.d, bufs[i])
				}
			}
			for i, s := range pair {
				if !onDevice[i] {
					continue
				}
				for _, n := range []int{1, 3, pieces} {
					s.atCopy(n, func() error { return errMessageFault })
					requests := [2]*pml.Request{pair[0].send(bufs[0]), pair[1].receive(bufs[1])}
					assert.ErrorIs(t, s.wait(requests[i]), errMessageFault)
					assert.ErrorContains(t, pair[1-i].wait(requests[1-i]), "failed on the other side")
					s.checkPool(bufs[i])
				}
			}
			pass(pair, bufs[0], bufs[1])
		}
	})
}

func TestAFailedCopyOfAnEagerMessageUsesUpOneReceive(t *testing.T) {
	eachStationPair(t, func(t *testing.T, open func(int) [2]*station) {
		pair := open(smallestPool)
		from, to, blank := pair[0], pair[1], pattern(100, 2)
		out, in := upload(t, from.d, pattern(100, 1)), upload(t, to.d, blank)
		for _, expected := range []bool{true, false} {
			var receiving *pml.Request
			if expected {
				receiving = to.receive(in)
			}
			from.atCopy(1, func() error { return errMessageFault })
			assert.ErrorIs(t, from.wait(from.send(out)), errMessageFault)
			if !expected {
				to.do(func() {
					_, err := to.messages.Probe(t.Context(), 0, pml.Pattern{})
					assert.NoError(t, err)
				})
				receiving = to.receive(in)
			}
			assert.ErrorContains(t, to.wait(receiving), "failed on the other side")
			assert.Equal(t, blank, download(t, in))
		}
		to.atCopy(1, func() error { return errMessageFault })
		assert.NoError(t, from.wait(from.send(out)))
		assert.ErrorIs(t, to.wait(to.receive(in)), errMessageFault)
		pass(pair, out, in)
	})
}

func TestAFailedCopyOfAnOverlappingSendrecvFailsItsPeer(t *testing.T) {
	t.Parallel()
	d := testdevice.New("faulting")
	buf := upload(t, d, pattern(100, 1))
	var failed atomic.Bool
	d.BeforeCopy(func(_, _ []byte) error {
		if failed.Swap(true) {
			return nil
		}
		return errMessageFault
	})
	mpitest.Run(t, 2, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 0 {
			_, err := mpi.Sendrecv(ctx, world, buf, 1, 0, buf, 1, 0)
			assert.ErrorIs(t, err, errMessageFault)
		} else {
			_, err := mpi.Recv(ctx, world, make([]byte, 100), 0, 0)
			assert.ErrorContains(t, err, "failed on the other side")
		}
		return world.Barrier(ctx)
	}, mpitest.Setting(settings.DeviceBuffer, strconv.Itoa(smallestPool)))
}

// Each interruption comes while one end's second copy is held up, which that end's request has to outlast.
func TestMessagesInterruptedInMidCopy(t *testing.T) {
	eachStationPair(t, func(t *testing.T, open func(int) [2]*station) {
		shared := open(smallPool)
		for _, what := range []string{"cancel", "revoke", "death", "close"} {
			for end := range 2 {
				pair := shared
				if what != "cancel" {
					pair = open([]int{smallPool, smallestPool}[end])
				}
				t.Run(fmt.Sprint(what, end), func(t *testing.T) { interruptMessage(t, pair, end, what) })
			}
		}
	})
}

func interruptMessage(t *testing.T, pair [2]*station, end int, what string) {
	s, other, data := pair[end], pair[1-end], pattern(beyondPool, 1)
	bufs := [2][]byte{upload(t, pair[0].d, data), upload(t, pair[1].d, make([]byte, len(data)))}
	held, release := make(chan struct{}), make(chan struct{})
	s.atCopy(2, func() error {
		close(held)
		<-release
		return nil
	})
	requests := [2]*pml.Request{pair[0].send(bufs[0]), pair[1].receive(bufs[1])}
	<-held
	var want error
	if what == "close" {
		want = btl.ErrClosed
		s.do(func() {
			s.OnFailure(func(btl.PeerID, error) {
				assert.False(t, requests[end].Done())
				close(release)
			})
		})
		s.close()
		assert.True(t, requests[end].Done())
	} else {
		s.do(func() {
			switch what {
			case "cancel":
				requests[end].Cancel(errMessageFault)
			case "revoke":
				s.messages.Revoke(0, errMessageFault)
			default:
				want = btl.ErrPeerFailed
				s.Fail(other.Self, errMessageFault)
			}
			s.Engine.CatchUp()
			assert.False(t, requests[end].Done())
		})
		close(release)
	}
	if want != nil {
		other.do(func() { other.Fail(s.Self, errMessageFault) })
	}
	for i, want := range map[int]error{end: want, 1 - end: map[bool]error{true: btl.ErrPeerFailed}[want != nil]} {
		assert.ErrorIs(t, pair[i].wait(requests[i]), want)
		pair[i].checkPool(bufs[i])
		// The race detector would see any copy that is still under way.
		pair[i].d.BeforeCopy(nil)
		assert.True(t, want != nil || bytes.Equal(data, download(t, bufs[i])))
		assert.NoError(t, device.Copy(bufs[i], data))
	}
}
