package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// The sizes of pools. The smallest has one buffer each way, and the other has stage.Depth of 32 KiB, or of a larger page.
var smallestPool, smallPool = 2 * os.Getpagesize(), 2 * stage.Depth * max(32<<10, os.Getpagesize())

// beyondPool is the size of a message that is not eager, and larger than smallPool.
var beyondPool = smallPool + 1001

// messageTransports has ucx too, in a build with that tag.
var messageTransports = testjob.Transports()

// messageConfigs returns every transport with each of the protocols, or else with all.
func messageConfigs(pool int, protocols ...string) (configs []testjob.Config) {
	if protocols == nil {
		protocols = []string{"auto", "get", "put", "pipeline"}
	}
	for _, c := range messageTransports {
		for _, how := range protocols {
			configs = append(configs, c.With(how, mpitest.Setting(settings.Rendezvous, how), mpitest.Setting(settings.DeviceBuffer, strconv.Itoa(pool))))
		}
	}
	return configs
}

// A messenger is a rank with a device.
type messenger struct {
	*mpi.Comm
	t   *testing.T
	ctx context.Context
	d   device.Device
}

// eachMessenger runs f on n ranks for each device and configuration.
func eachMessenger(t *testing.T, configs []testjob.Config, n int, f func(m messenger)) {
	t.Helper()
	t.Parallel()
	eachDevice(t, func(t *testing.T, d device.Device) {
		testjob.Each(t, configs, n, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
			m := messenger{world, t, ctx, d}
			f(m)
			m.checkPool()
			return nil
		})
	})
}

// locked calls f with the rank's lock.
func (m messenger) locked(f func(r *rank.Rank)) {
	r := (*rank.Comm)(m.Comm).Owner()
	r.Engine.Lock()
	defer r.Engine.Unlock()
	f(r)
}

// checkPool checks that every buffer is back in the pool.
func (m messenger) checkPool() {
	probe := upload(m.t, m.d, []byte{0})
	m.locked(func(r *rank.Rank) {
		pool, _ := r.Process.Staging.For(probe)
		r.Engine.Poll() // which returns a buffer that was granted to a withdrawn claim
		assert.Zero(m.t, pool.Claimed(), "buffers of rank %d", m.Rank())
	})
}

// counted returns the operations and bytes that --stats would show.
func (m messenger) counted(op, how string) (sum [2]int) {
	m.locked(func(r *rank.Rank) {
		for _, row := range r.Process.Issued.Rows() {
			if row.Op == op && row.How == how {
				sum[0], sum[1] = sum[0]+int(row.Ops), sum[1]+int(row.Bytes)
			}
		}
	})
	return sum
}

func (m messenger) maxEager(peer int) (n int) {
	m.locked(func(r *rank.Rank) { n = r.Process.Peer(btl.PeerID(peer)).BaseTable().MaxEager })
	return n
}

func (m messenger) place(onDevice bool, data []byte) []byte {
	if onDevice {
		return upload(m.t, m.d, data)
	}
	return slices.Clone(data)
}

func (m messenger) holds(want, buf []byte, what ...any) {
	m.t.Helper()
	assert.True(m.t, bytes.Equal(want, download(m.t, buf)), "wrong data on rank %d: %v", m.Rank(), what)
}

// messageEnds says which of the two buffers lie on the device.
type messageEnds struct{ from, to bool }

var everyMessageEnds = []messageEnds{{true, true}, {true, false}, {false, true}}

// exchange trades messages of sizes around each threshold with a peer, which may be m itself, into buffers with a margin.
func (m messenger) exchange(peer, pool int) {
	piece := stage.PieceOf(pool)
	sizes := []int{0, 1}
	for _, threshold := range []int{m.maxEager(peer), piece, stage.Depth * piece, pool} {
		sizes = append(sizes, threshold-1, threshold, threshold+1)
	}
	most := slices.Max(sizes)
	mine, theirs, blank := pattern(most, byte(m.Rank())), pattern(most, byte(peer)), pattern(most+16, 99)
	for _, ends := range everyMessageEnds {
		out, in := m.place(ends.from, mine), m.place(ends.to, blank)
		for i, n := range sizes {
			start := []func(*mpi.Comm, []byte, int, int) mpi.Request{mpi.Isend[byte], mpi.Isend[byte], mpi.Isend[byte], mpi.Issend[byte]}[i%4]
			assert.NoError(m.t, device.Copy(in[:n+16], blank[:n+16]))
			sending := start(m.Comm, out[most-n:], peer, i)
			status, err := mpi.Recv(m.ctx, m.Comm, in[3:n+8], peer, mpi.AnyTag)
			assert.NoError(m.t, errors.Join(err, mpi.WaitAll(m.ctx, sending)))
			assert.Equal(m.t, mpi.Status{Source: peer, Tag: i, Count: n}, status)
			m.holds(slices.Concat(blank[:3], theirs[most-n:], blank[n+3:n+16]), in[:n+16], ends, n)
		}
	}
}

func TestMessagesAroundEachThreshold(t *testing.T) {
	eachMessenger(t, messageConfigs(smallPool), 2, func(m messenger) { m.exchange(1-m.Rank(), smallPool) })
}

func TestMessagesToSelf(t *testing.T) {
	eachMessenger(t, messageConfigs(smallestPool)[:4], 1, func(m messenger) { m.exchange(0, smallestPool) })
}

func TestMessagesAreCountedAsStaged(t *testing.T) {
	eachMessenger(t, messageConfigs(smallPool, "auto"), 2, func(m messenger) {
		buf := m.place(true, pattern(beyondPool, 1))
		for _, n := range []int{10, beyondPool} {
			if m.Rank() == 0 {
				assert.NoError(m.t, mpi.Send(m.ctx, m.Comm, buf[:n], 1, 0))
			} else {
				_, err := mpi.Recv(m.ctx, m.Comm, buf, 0, 0)
				assert.NoError(m.t, err)
			}
		}
		assert.Equal(m.t, [2]int{1, beyondPool}, m.counted([]string{"send", "receive"}[m.Rank()], "staged"))
	})
}

// Every rank starts all its sends before any receive, and the first of them stays unmatched until the end.
func TestManyMessagesShareOneBufferEachWay(t *testing.T) {
	const ranks, each, size = 3, 2, 72 << 10
	eachMessenger(t, messageConfigs(smallestPool, "auto", "put"), ranks, func(m messenger) {
		data := func(from, i int) []byte { return pattern(size+i, byte(from*each+i)) }
		out, last := m.place(true, data(m.Rank(), 0)), m.place(true, make([]byte, size))
		unmatched := mpi.Isend(m.Comm, out, (m.Rank()+1)%ranks, 1)
		var requests []mpi.Request
		var in [][]byte
		for i := range each * ranks {
			requests = append(requests, mpi.Isend(m.Comm, m.place(true, data(m.Rank(), i/ranks)), i%ranks, 0))
		}
		for i := range each * ranks {
			in = append(in, m.place(true, make([]byte, size+i/ranks)))
			requests = append(requests, mpi.Irecv(m.Comm, in[i], i%ranks, 0))
		}
		assert.NoError(m.t, mpi.WaitAll(m.ctx, requests...))
		for i := range in {
			m.holds(data(i%ranks, i/ranks), in[i], i)
		}
		m.checkPool()
		assert.NoError(m.t, m.Barrier(m.ctx))
		assert.NoError(m.t, mpi.WaitAll(m.ctx, unmatched, mpi.Irecv(m.Comm, last, mpi.AnySource, 1)))
		m.holds(data((m.Rank()+ranks-1)%ranks, 0), last)
	})
}

func (m messenger) ring(n int) {
	next, previous := (m.Rank()+1)%m.Size(), (m.Rank()+m.Size()-1)%m.Size()
	for _, shift := range []int{0, 1, n} { // the last is no overlap
		buf := m.place(true, pattern(2*n, byte(m.Rank())))
		_, err := mpi.Sendrecv(m.ctx, m.Comm, buf[:n], next, 0, buf[shift:][:n], previous, 0)
		assert.NoError(m.t, err)
		m.holds(pattern(n, byte(previous)), buf[shift:][:n], n, shift)
	}
}

func TestSendrecvRoundARing(t *testing.T) {
	eachMessenger(t, messageConfigs(smallestPool, "auto"), 3, func(m messenger) {
		m.ring(100)
		m.ring(72 << 10)
	})
}

// With so little credit, most of the small messages are offered, and wait for their receives.
func TestOfferedMessagesKeepTheirOrder(t *testing.T) {
	const count = 40
	var configs []testjob.Config
	for _, c := range messageConfigs(smallestPool) {
		configs = append(configs, c.With("little credit", mpitest.Setting(settings.Buffer, "256KiB")))
	}
	eachMessenger(t, configs, 12, func(m messenger) {
		data := pattern(count*3000, 1)
		part := func(buf []byte, i int) []byte { return buf[i*3000:][:1+i*70] }
		switch m.Rank() {
		case 0:
			out := m.place(true, data)
			var requests []mpi.Request
			for i := range count {
				requests = append(requests, mpi.Isend(m.Comm, part(out, i), 1, 0))
			}
			assert.NoError(m.t, mpi.WaitAll(m.ctx, append(requests, mpi.Isend(m.Comm, []byte{}, 1, 1))...))
			assert.Positive(m.t, m.counted("send", "staged")[0])
		case 1:
			_, err := mpi.Recv(m.ctx, m.Comm, []byte{}, 0, 1)
			assert.NoError(m.t, err)
			in := m.place(true, make([]byte, len(data)))
			for i := range count {
				status, err := mpi.Recv(m.ctx, m.Comm, in[i*3000:], 0, 0)
				assert.NoError(m.t, err)
				m.holds(part(data, i), in[i*3000:][:status.Count], i)
			}
		}
	})
}

func TestTruncatedMessagesStoreTheirStart(t *testing.T) {
	eachMessenger(t, messageConfigs(smallPool), 2, func(m messenger) {
		peer, piece := 1-m.Rank(), stage.PieceOf(smallPool)
		data, blank := pattern(beyondPool, 1), pattern(beyondPool, 2)
		for _, ends := range everyMessageEnds {
			out := m.place(ends.from, data)
			for _, c := range [][2]int{{100, 99}, {beyondPool, 0}, {beyondPool, 1}, {beyondPool, 2*piece + 1}} {
				size, room := c[0], c[1]
				in := m.place(ends.to, blank[:size])
				sending := mpi.Isend(m.Comm, out[:size], peer, 0)
				status, err := mpi.Recv(m.ctx, m.Comm, in[:room], peer, 0)
				assert.ErrorIs(m.t, err, mpi.ErrTruncated)
				assert.Equal(m.t, room, status.Count)
				assert.NoError(m.t, mpi.WaitAll(m.ctx, sending))
				m.holds(slices.Concat(data[:room], blank[room:size]), in, ends, c)
			}
		}
	})
}

func TestMessagesOfTheWrongTypeStoreNothing(t *testing.T) {
	eachMessenger(t, messageConfigs(smallestPool, "auto"), 2, func(m messenger) {
		for _, n := range []int{3, 20_000} {
			blank := slices.Repeat([]int32{7}, n)
			out, in := upload(m.t, m.d, make([]float32, n)), upload(m.t, m.d, blank)
			sending := mpi.Isend(m.Comm, out, 1-m.Rank(), 0)
			_, err := mpi.Recv(m.ctx, m.Comm, in, 1-m.Rank(), 0)
			assert.ErrorIs(m.t, err, mpi.ErrType)
			assert.NoError(m.t, mpi.WaitAll(m.ctx, sending))
			assert.True(m.t, slices.Equal(blank, download(m.t, in)))
		}
	})
}

func TestUnmatchedMessagesCanBeCancelled(t *testing.T) {
	eachMessenger(t, messageConfigs(smallestPool, "auto", "get"), 2, func(m messenger) {
		ended, cancel := context.WithCancel(m.ctx)
		cancel()
		data := pattern(72<<10, 1)
		buf := m.place(true, data)
		assert.ErrorIs(m.t, mpi.WaitAll(ended, mpi.Isend(m.Comm, buf, 1-m.Rank(), 0)), context.Canceled)
		assert.ErrorIs(m.t, mpi.WaitAll(ended, mpi.Irecv(m.Comm, buf, 1-m.Rank(), 1)), context.Canceled)
		m.holds(data, buf)
		assert.NoError(m.t, m.Barrier(m.ctx))
		m.ring(len(data) / 2)
	})
}

func TestProbesAndBoxesOnADevice(t *testing.T) {
	eachMessenger(t, messageConfigs(smallestPool, "auto")[:1], 1, func(m messenger) {
		const rows, width = 8, 20_000
		data := pattern(rows*width, 1)
		array := m.place(true, data)
		box := func(row, rows, columns int) mpi.Box {
			return mpi.Box{Dims: []int{8, width}, Start: []int{row, 0}, Count: []int{rows, columns}}
		}
		sending := mpi.IsendBox(m.Comm, array, box(0, 4, width), 0, 0)
		status, err := mpi.Probe[byte](m.ctx, m.Comm, 0, 0)
		assert.NoError(m.t, err)
		assert.Equal(m.t, 4*width, status.Count)
		assert.NoError(m.t, mpi.WaitAll(m.ctx, sending, mpi.IrecvBox(m.Comm, array, box(4, 4, width), 0, 0)))
		m.holds(slices.Repeat(data[:4*width], 2), array)

		sending = mpi.Isend(m.Comm, array, 0, 0)
		got, _, err := mpi.RecvAlloc[byte](m.ctx, m.Comm, 0, 0)
		assert.NoError(m.t, errors.Join(err, mpi.WaitAll(m.ctx, sending)))
		m.holds(got, array)

		_, kind := device.Of(array)
		refused := func(op string, err error) {
			assert.ErrorIs(m.t, err, mpi.ErrMemoryKind, op)
			assert.Regexp(m.t, fmt.Sprintf("%s.*%v memory", op, kind), err)
		}
		refused("IsendBox", mpi.WaitAll(m.ctx, mpi.IsendBox(m.Comm, array, box(0, 2, 1), 0, 0)))
		refused("IrecvBox", mpi.WaitAll(m.ctx, mpi.IrecvBox(m.Comm, array, box(0, 2, 1), 0, 0)))
		dims := upload(m.t, m.d, []int{rows, width})
		refused("IsendBox", mpi.WaitAll(m.ctx, mpi.IsendBox(m.Comm, data, mpi.Box{Dims: dims, Start: dims, Count: dims}, 0, 0)))

		grid, err := mpi.NewGrid(m.ctx, m.Comm, []int{1, 1}, []bool{true, true})
		assert.NoError(m.t, err)
		halo, err := mpi.NewHalo[byte](m.ctx, grid, []int{rows, width}, 1, false)
		assert.NoError(m.t, err)
		refused("Halo.Start", mpi.WaitAll(m.ctx, halo.Start(array)))
		assert.NoError(m.t, mpi.WaitAll(m.ctx, halo.Start(data)))
		_, err = mpi.NewHalo[byte](m.ctx, grid, dims, 1, false)
		refused("NewHalo", err)
		_, err = mpi.AlltoallValue(m.ctx, m.Comm, array[:1])
		refused("AlltoallValue", err)
	})
}
