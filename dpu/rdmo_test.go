package dpu_test

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/dpu"
)

// A target is a log on rank 0, to which every rank is admitted and connected.
type target struct {
	conn *dpu.Conn
	handles

	// The rest is rank 0's.
	client *dpu.Client
	queues []dpu.Queue
	word   []uint64
	memory []byte
}

type handles struct {
	Client uint64
	Tail   dpu.Tail
	Data   dpu.Region
}

func newTarget(r member, size int, allocated bool) *target {
	t := new(target)
	shared := make([]handles, 1)
	var err error
	if r.me == 0 {
		t.client, err = r.w.NewClient(r.ctx)
		r.ok(err)
		for i := range r.world.Size() {
			q, err := t.client.CreateQueue(r.ctx, r.w.RankAddress(i))
			r.ok(err)
			assert.Equal(r, dpu.Queue(i), q)
			t.queues = append(t.queues, q)
		}
		t.word, t.memory = buffer[uint64](r, 1, allocated), buffer[byte](r, size, allocated)
		pointer, err := dpu.Register(r.ctx, t.client, t.word)
		r.ok(err)
		data, err := dpu.Register(r.ctx, t.client, t.memory)
		r.ok(err)
		atomic.StoreUint64(&t.word[0], data.Address)
		shared[0] = handles{t.client.ID(), dpu.Tail{Address: pointer.Address, PointerKey: pointer.Key, DataKey: data.Key}, data}
	}
	r.ok(mpi.Bcast(r.ctx, r.world, shared, 0))
	t.handles = shared[0]
	t.conn, err = r.w.Connect(0, t.Client)
	r.ok(err)
	return t
}

func (t *target) appended() []byte { return t.memory[:atomic.LoadUint64(&t.word[0])-t.Data.Address] }

func (t *target) write(offset int, text string) dpu.Write {
	return dpu.Write{Address: t.Data.Address + uint64(offset), Key: t.Data.Key, Data: []byte(text)}
}

func TestAppendsOfManyGoroutinesKeepTheirOrder(t *testing.T) {
	const ranks, writers, each = 3, 3, 500
	everywhere(t, ranks, func(r member) {
		for _, allocated := range []bool{false, true} {
			log := newTarget(r, ranks*writers*each*3, allocated)
			var all sync.WaitGroup
			for writer := range writers {
				all.Go(func() {
					for i := range each {
						record := binary.LittleEndian.AppendUint16([]byte{byte(r.me*writers + writer)}, uint16(i))
						assert.NoError(r, log.conn.Append(r.ctx, record, log.Tail, 0))
					}
					assert.NoError(r, log.conn.Flush(r.ctx))
				})
			}
			all.Wait()
			r.barrier()
			if r.me == 0 {
				var next [ranks * writers]uint16
				require.Len(r, log.appended(), len(log.memory))
				for b := log.appended(); len(b) > 0; b = b[3:] {
					require.Equal(r, next[b[0]], binary.LittleEndian.Uint16(b[1:]))
					next[b[0]]++
				}
			}
		}
	})
}

func TestAppendsOfEverySize(t *testing.T) {
	var records [][]byte
	for i, size := range []int{0, 1, 33 << 10, 70 << 10, 1 << 20, 2<<20 + 5, 7} {
		records = append(records, pattern(i, size))
	}
	want := bytes.Join(records, nil)
	everywhere(t, 2, func(r member) {
		for _, allocated := range []bool{false, true} {
			log := newTarget(r, len(want), allocated)
			if r.me == 1 {
				for _, record := range records {
					r.ok(log.conn.Append(r.ctx, record, log.Tail, 0))
				}
				r.ok(log.conn.Flush(r.ctx))
				for _, record := range records[1:] {
					r.ok(log.conn.Append(r.ctx, record, log.Tail, 0))
					assert.ErrorIs(r, log.conn.Flush(r.ctx), dpu.ErrFull)
				}
			}
			r.barrier()
			if r.me == 0 {
				assert.True(r, bytes.Equal(want, log.appended()))
			}
		}
	})
}

func TestAFenceOrdersAScatterAfterAnAppend(t *testing.T) {
	everywhere(t, 2, func(r member) {
		log := newTarget(r, 12, false)
		if r.me == 1 {
			r.ok(log.conn.Append(r.ctx, []byte("aaaa"), log.Tail, 0))
			r.ok(log.conn.Append(r.ctx, []byte("bbbb"), log.Tail, 0))
			r.ok(log.conn.Scatter(r.ctx, []dpu.Write{log.write(3, "XYZ"), log.write(11, "!")}, dpu.Fence))
			r.ok(log.conn.Flush(r.ctx))
		}
		r.barrier()
		if r.me == 0 {
			assert.Equal(r, "aaaXYZbb\x00\x00\x00!", string(log.memory))
		}
	})
}

func TestFlushReportsRefusals(t *testing.T) {
	everywhere(t, 2, func(r member) {
		log := newTarget(r, 8, true)
		scatter := func(conn *dpu.Conn, offset int) error {
			r.ok(conn.Scatter(r.ctx, []dpu.Write{log.write(offset, "ab")}, 0))
			return conn.Flush(r.ctx)
		}
		// then has rank 0 take a step, after which rank 1's scatter must fail.
		then := func(step func() error, want error) {
			r.barrier()
			if r.me == 0 {
				r.ok(step())
			}
			r.barrier()
			if r.me == 1 {
				assert.ErrorIs(r, scatter(log.conn, 0), want)
			}
		}
		stranger, err := r.w.Connect(0, log.Client+1)
		r.ok(err)
		assert.ErrorIs(r, scatter(stranger, 0), dpu.ErrUnknownClient)
		err = scatter(log.conn, 7)
		assert.ErrorIs(r, err, dpu.ErrRange)
		assert.ErrorContains(r, err, "dpu: Flush to rank 0: ")
		r.ok(log.conn.Flush(r.ctx))

		then(func() error { return log.client.Deregister(r.ctx, log.Data) }, dpu.ErrUnknownRegion)
		then(func() error { return log.client.DestroyQueue(r.ctx, log.queues[1]) }, dpu.ErrNotAdmitted)
		then(func() error { return log.client.Close(r.ctx) }, dpu.ErrUnknownClient)
		if r.me == 0 {
			assert.Equal(r, make([]byte, 8), log.memory)
		}
	})
}

func TestAWorkerThatHasNeverHeardOfARankRefusesIt(t *testing.T) {
	everywhere(t, 2, func(r member) {
		conn, err := r.w.Connect(1-r.me, 12345)
		r.ok(err)
		assert.ErrorIs(r, conn.Flush(r.ctx), dpu.ErrUnknownClient)
	})
}

func TestMisuseIsAnError(t *testing.T) {
	everywhere(t, 1, func(r member) {
		log := newTarget(r, 8, true)
		_, err := r.w.Connect(1, log.Client)
		assert.EqualError(r, err, "dpu: Connect to rank 1: no such rank in a communicator of 1")
		_, err = log.client.CreateQueue(r.ctx, r.w.RankAddress(-1))
		assert.ErrorContains(r, err, "not the address of a process")
		_, err = dpu.Register(r.ctx, log.client, []string{"pointers"})
		assert.ErrorContains(r, err, "string")
		_, err = dpu.Isend(r.w, []byte{1}, mpi.NoRank, 0, 0).Wait(r.ctx)
		assert.NoError(r, err)
		_, err = dpu.Allocate[int](r.w, -1)
		assert.ErrorContains(r, err, "-1 elements")
		assert.ErrorIs(r, log.client.Deregister(r.ctx, dpu.Region{}), dpu.ErrUnknownRegion)
		assert.ErrorContains(r, log.client.DestroyQueue(r.ctx, 9), "unknown queue")
		assert.ErrorContains(r, log.conn.Append(r.ctx, nil, log.Tail, 0x80), "unknown flags")
		assert.ErrorContains(r, log.conn.Scatter(r.ctx, make([]dpu.Write, 2000), 0), "2000 writes take 48000 bytes")

		log.memory[0] = 1
		r.ok(r.w.Close(r.ctx))
		assert.Zero(r, log.memory[0])
		_, err = r.w.NewClient(r.ctx)
		for _, err := range []error{err, r.w.Close(r.ctx), log.client.Close(r.ctx), log.conn.Flush(r.ctx), dpu.Map(r.ctx, r.w, []byte{1})} {
			assert.ErrorIs(r, err, mpi.ErrClosed)
		}
	})
}

func TestNilAndZeroValuesFail(t *testing.T) {
	ctx := t.Context()
	_, err := (*mpi.Comm)(nil).Worker(ctx)
	assert.Error(t, err)
	for _, w := range []*dpu.Worker{nil, {}} {
		assert.Error(t, w.Close(ctx))
		assert.Nil(t, w.Address())
		_, err = dpu.Isend(w, []byte{1}, 0, 0, 0).Wait(ctx)
		assert.Error(t, err)
	}
	for _, c := range []*dpu.Client{nil, {}} {
		assert.Zero(t, c.ID())
		assert.Error(t, c.Close(ctx))
	}
	for _, c := range []*dpu.Conn{nil, {}} {
		assert.Error(t, c.Flush(ctx))
	}
	_, err = dpu.Request{}.Wait(ctx)
	assert.NoError(t, err)
}
