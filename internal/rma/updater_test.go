package rma

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	_ "github.com/gorun-hpc/mpi/btl/self"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A loop is a process that updates a region of its own. The region is words without the first and the last.
type loop struct {
	*Updater
	words  []uint64
	region *bml.Region
	remote *bml.Remote
}

// newLoop returns with the process's lock held.
func newLoop(t testing.TB) *loop {
	process, err := bml.Open(bml.Config{Ranks: 1, LocalRanks: 1, InProcess: true, Settings: settings.Values{settings.BTL: "self"}})
	require.NoError(t, err)
	l := &loop{Updater: NewUpdater(process), words: []uint64{0, 1, 2, 3, 4, 0}}
	process.Start(nil)
	process.Engine.Lock()
	t.Cleanup(func() {
		process.Engine.Unlock()
		assert.NoError(t, process.Close())
	})
	l.region, err = process.Register(btl.Memory{Bytes: raw.Bytes(l.words[1:5])})
	require.NoError(t, err)
	l.remote, err = process.Unpack(0, l.region.Key)
	require.NoError(t, err)
	return l
}

func (l *loop) do(start func(done btl.Completion)) error {
	var c progress.Counter
	c.Add(1)
	start(&c)
	if err := l.process.Engine.Await(context.Background(), &c, progress.Label("an update")); err != nil {
		return err
	}
	return c.TakeErr()
}

var (
	sum  = datatype.Update{Op: datatype.Sum, Kind: datatype.Uint64, Size: 8}
	read = datatype.Update{Op: datatype.NoOp, Kind: datatype.Uint64, Size: 8}
)

func words(w ...uint64) []byte { return raw.Bytes(w) }

func TestUpdatesApplyInOrder(t *testing.T) {
	l, old := newLoop(t), words(0, 0)
	l.Accumulate(l.remote, sum, 0, words(10, 10))
	l.Scatter(l.remote, sum, words(8, 100, 24, 100), nil)
	require.NoError(t, l.do(func(done btl.Completion) { l.FetchAccumulate(l.remote, sum, 8, words(1, 1), old, done) }))
	assert.Equal(t, words(112, 3), old)
	require.NoError(t, l.do(func(done btl.Completion) { l.CompareSwap(l.remote, 16, 4, 7, old[:2], done) }))
	assert.Equal(t, words(4, 3), old)
	require.NoError(t, l.do(func(done btl.Completion) { l.Gather(l.remote, read, old, []int{3, 0}, done) }))
	assert.Equal(t, words(104, 11), old)
	assert.Equal(t, []uint64{0, 11, 113, 7, 104, 0}, l.words)
}

func TestCancelledUpdateLeavesItsResultAlone(t *testing.T) {
	l, old := newLoop(t), words(99)
	var never progress.Counter
	l.FetchAccumulate(l.remote, sum, 0, words(1), old, &never)
	assert.Equal(t, 1, l.Cancel(&never))
	require.NoError(t, l.do(func(done btl.Completion) { l.Flush(l.remote, done) }))
	assert.Equal(t, words(99), old)
}

func TestClosedRegionIsRefused(t *testing.T) {
	l := newLoop(t)
	l.region.Close()
	l.Accumulate(l.remote, sum, 0, words(1))
	assert.ErrorIs(t, l.do(func(done btl.Completion) { l.Flush(l.remote, done) }), btl.ErrKeyRevoked)
	assert.EqualValues(t, 1, l.words[1])
}

func (l *loop) message(k updateKind, u datatype.Update, offset, length uint64, data []byte) []byte {
	b := words(uint64(k), 1, l.remote.Region, offset, length, 0)
	u.Put(b[40:])
	return append(b, data...)
}

func (l *loop) badMessages() map[string][]byte {
	return map[string][]byte{
		"short":             make([]byte, updateSize-1),
		"unknown kind":      l.message(99, sum, 0, 8, words(1)),
		"unknown operation": l.message(accumulate, datatype.Update{Op: 99, Size: 8}, 0, 8, words(1)),
		"beyond the end":    l.message(accumulate, sum, 24, 16, words(1, 1)),
		"before the start":  l.message(accumulate, sum, math.MaxUint64-7, 8, words(1)),
		"misaligned":        l.message(accumulate, sum, 4, 8, words(1)),
		"too little data":   l.message(fetchAccumulate, sum, 0, 16, words(1)),
		"wide swap":         l.message(compareSwap, read, 0, 16, words(1, 2)),
		"scatter outside":   l.message(scatter, sum, 0, 0, words(0, 1, 32, 1)),
		"gather outside":    l.message(gather, read, 0, 16, words(0, 25)),
		"gather too much":   l.message(gather, read, 0, 16, words(0)),
		"gather that adds":  l.message(gather, sum, 0, 8, words(0)),
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	l := newLoop(t)
	for name, msg := range l.badMessages() {
		assert.Error(t, l.serve(0, msg), name)
	}
	assert.ErrorIs(t, l.handleReply(0, make([]byte, replySize-1)), btl.ErrProtocol)
	assert.Equal(t, []uint64{0, 1, 2, 3, 4, 0}, l.words)
}

func FuzzServe(f *testing.F) {
	l := newLoop(f)
	for _, msg := range l.badMessages() {
		f.Add(msg)
	}
	for k := accumulate; k <= gather; k++ {
		f.Add(l.message(k, sum, 8, 16, words(8, 16)))
		f.Add(l.message(k, read, 8, 16, words(8, 16)))
	}
	f.Fuzz(func(t *testing.T, msg []byte) {
		msg = slices.Clone(msg)
		if len(msg) >= updateSize {
			binary.LittleEndian.PutUint64(msg[16:], l.remote.Region)
		}
		before := slices.Clone(l.words)
		if l.serve(0, msg) != nil {
			require.Equal(t, before, l.words)
		}
		l.process.Engine.Poll()
		require.Zero(t, l.words[0]|l.words[5])
	})
}
