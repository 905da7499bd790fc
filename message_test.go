package mpi_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

// A letter is a message of a random script, which every rank draws alike.
type letter struct{ id, src, dst, tag, length int }

func (l letter) data() []int64 { return sequence(l.id<<20, l.length) }

func (l letter) status() mpi.Status { return mpi.Status{Source: l.src, Tag: l.tag, Count: l.length} }

func (l letter) matches(src, tag int) bool {
	return (src == mpi.AnySource || src == l.src) && (tag == mpi.AnyTag || tag == l.tag)
}

// post starts this rank's sends of a script, and returns them with the letters to this rank.
func post(world *mpi.Comm, script []letter) (sends []mpi.Request, inbox []letter) {
	for _, l := range script {
		if l.dst == world.Rank() {
			inbox = append(inbox, l)
		}
		if l.src == world.Rank() && l.id%5 == 0 {
			sends = append(sends, mpi.Issend(world, l.data(), l.dst, l.tag))
		} else if l.src == world.Rank() {
			sends = append(sends, mpi.Isend(world, l.data(), l.dst, l.tag))
		}
	}
	return sends, inbox
}

const longestLetter = 10_000

func drawScript(size int) []letter {
	r := rand.New(rand.NewPCG(*seed, uint64(size)))
	script := make([]letter, 60*size)
	for i := range script {
		script[i] = letter{i, r.IntN(size), r.IntN(size), r.IntN(3), r.IntN([]int{1, 10, 1000, longestLetter}[r.IntN(4)])}
	}
	return script
}

// take removes the letter that a receive must get: the oldest that matches.
func take(inbox *[]letter, src, tag int) letter {
	i := slices.IndexFunc(*inbox, func(l letter) bool { return l.matches(src, tag) })
	l := (*inbox)[i]
	*inbox = slices.Delete(*inbox, i, i+1)
	return l
}

// receiveSomehow receives a message in one of the ways there are.
func receiveSomehow(ctx context.Context, world *mpi.Comm, way, src, tag int) (_ []int64, status mpi.Status, err error) {
	buf := make([]int64, longestLetter)
	switch way % 6 {
	case 0:
		return mpi.RecvAlloc[int64](ctx, world, src, tag)
	case 1:
		status, err = mpi.Recv(ctx, world, buf, src, tag)
	case 2:
		r := mpi.Irecv(world, buf, src, tag)
		for !r.Test() && ctx.Err() == nil {
			runtime.Gosched()
		}
		status, err = r.Wait(ctx)
	case 3:
		status, err = mpi.Sendrecv(ctx, world, nil, mpi.NoRank, 0, buf, src, tag)
	case 4:
		status, err = mpi.Probe[int64](ctx, world, src, tag)
		if err == nil {
			_, err = mpi.Recv(ctx, world, buf[:status.Count], status.Source, status.Tag)
		}
	case 5:
		for found := false; !found && err == nil && ctx.Err() == nil; runtime.Gosched() {
			status, found, err = mpi.Iprobe[int64](world, src, tag)
		}
		if err == nil {
			_, err = mpi.Recv(ctx, world, buf[:status.Count], status.Source, status.Tag)
		}
	}
	return buf[:status.Count], status, err
}

func TestReceivesMatchTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		sends, inbox := post(world, drawScript(world.Size()))
		for r := rand.New(rand.NewPCG(*seed, uint64(world.Rank()))); len(inbox) > 0; {
			some := inbox[r.IntN(len(inbox))]
			src, tag := []int{some.src, mpi.AnySource}[r.IntN(2)], []int{some.tag, mpi.AnyTag}[r.IntN(2)]
			got, status, err := receiveSomehow(ctx, world, r.Int(), src, tag)
			require.NoError(t, err)
			// Which source a wildcard finds is open; which of its messages is not.
			want := take(&inbox, status.Source, tag)
			require.True(t, want.matches(src, tag))
			require.Equal(t, want.status(), status)
			require.True(t, slices.Equal(want.data(), got))
		}
		return mpi.WaitAll(ctx, sends...)
	})
}

func TestPostedReceivesMatchTheSerialModel(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		script := drawScript(world.Size())
		inbox := slices.DeleteFunc(slices.Clone(script), func(l letter) bool { return l.dst != world.Rank() })
		var receives []mpi.Request
		var wants []letter
		var bufs [][]int64
		for r := rand.New(rand.NewPCG(*seed, uint64(world.Rank()))); len(inbox) > 0; {
			some := inbox[r.IntN(len(inbox))]
			tag := []int{some.tag, mpi.AnyTag}[r.IntN(2)]
			want := take(&inbox, some.src, tag)
			buf := make([]int64, want.length)
			receives, wants, bufs = append(receives, mpi.Irecv(world, buf, some.src, tag)), append(wants, want), append(bufs, buf)
		}
		require.NoError(t, world.Barrier(ctx))
		sends, _ := post(world, script)
		for range receives {
			i, status, err := mpi.WaitAny(ctx, receives)
			require.NoError(t, err)
			require.Equal(t, wants[i].status(), status)
			require.True(t, slices.Equal(wants[i].data(), bufs[i]))
		}
		i, _, err := mpi.WaitAny(ctx, receives)
		require.NoError(t, err)
		assert.Equal(t, -1, i)
		return mpi.WaitAll(ctx, sends...)
	})
}

func TestSendrecvRoundARing(t *testing.T) {
	onAllSizes(t, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
		for _, n := range []int{0, 1, large} {
			send := sequence(world.Rank(), n)
			for _, recv := range [][]int64{make([]int64, n), send} {
				status, err := mpi.Sendrecv(ctx, world, send, next, math.MaxInt, recv, previous, mpi.AnyTag)
				require.NoError(t, err)
				assert.Equal(t, mpi.Status{Source: previous, Tag: math.MaxInt, Count: n}, status)
				assert.True(t, slices.Equal(sequence(previous, n), recv))
			}
		}
		return nil
	})
}

func TestSynchronousSendsWaitForTheReceive(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		if world.Rank() == 0 {
			r := mpi.Issend(world, []int{1}, 1, 0)
			require.NoError(t, world.Barrier(ctx))
			assert.False(t, r.Test(), "the message has arrived, but has not been received")
			require.NoError(t, world.Barrier(ctx))
			require.NoError(t, mpi.WaitAll(ctx, r))
			assert.ErrorIs(t, mpi.Ssend(soon(ctx, t), world, []int{2}, 1, 1), context.DeadlineExceeded)
			return mpi.Ssend[int](ctx, world, nil, 1, 2)
		}
		_, err := mpi.Probe[int](ctx, world, 0, 0)
		require.NoError(t, errors.Join(err, world.Barrier(ctx), world.Barrier(ctx)))
		_, err = mpi.Recv(ctx, world, make([]int, 1), 0, 0)
		require.NoError(t, err)
		_, err = mpi.Recv[int](ctx, world, nil, 0, 2)
		return err
	})
}

func TestTruncationKeepsTheStart(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, n := range [][2]int{{4, 3}, {1, 0}, {large, 0}, {large, 5}, {2 * large, large}} {
			if world.Rank() == 0 {
				require.NoError(t, mpi.Send(ctx, world, sequence(1, n[0]), 1, 7))
				continue
			}
			buf := make([]int64, n[1]+1)
			status, err := mpi.Recv(ctx, world, buf[:n[1]], 0, 7)
			assert.ErrorIs(t, err, mpi.ErrTruncated)
			assert.Equal(t, mpi.Status{Source: 0, Tag: 7, Count: n[1]}, status)
			assert.True(t, slices.Equal(append(sequence(1, n[1]), 0), buf))
		}
		return nil
	})
}

func TestPartOfAnElementIsAnError(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		for _, way := range []int{0, 1, 4} {
			require.NoError(t, mpi.Send(ctx, world, make([]byte, 11), 0, 0))
			_, _, err := receiveSomehow(ctx, world, way, 0, 0)
			assert.ErrorContains(t, err, "11 bytes is not a whole number of 8-byte elements")
		}
		return nil
	})
}

func TestNoRankDoesNothing(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		buf, nothing := []int64{5}, mpi.Status{Source: mpi.NoRank, Tag: mpi.AnyTag}
		assert.NoError(t, mpi.Send(ctx, world, buf, mpi.NoRank, 0))
		assert.NoError(t, mpi.Ssend(ctx, world, buf, mpi.NoRank, 0))
		assert.NoError(t, mpi.SendValue(ctx, world, buf, mpi.NoRank, 0))
		for way := range 6 {
			got, status, err := receiveSomehow(ctx, world, way, mpi.NoRank, 0)
			assert.NoError(t, err)
			assert.Empty(t, got)
			assert.Equal(t, nothing, status)
		}
		text, status, err := mpi.RecvValue[string](ctx, world, mpi.NoRank, 0)
		assert.NoError(t, err)
		assert.Empty(t, text)
		assert.Equal(t, nothing, status)

		reqs := []mpi.Request{{}, mpi.Isend(world, buf, mpi.NoRank, 0), mpi.Irecv(world, buf, mpi.NoRank, 0)}
		for _, want := range []int{1, 2, -1} {
			i, _, err := mpi.WaitAny(ctx, reqs)
			assert.NoError(t, err)
			assert.Equal(t, want, i)
		}
		_, found, err := mpi.Iprobe[byte](world, mpi.AnySource, mpi.AnyTag)
		assert.False(t, found)
		assert.Equal(t, []int64{5}, buf)
		return err
	})
}

func TestGoroutinesShareRecvAlloc(t *testing.T) {
	const goroutines, each = 4, 50
	onRanks(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) error {
		var seen [goroutines * each]atomic.Int32
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				for id := g * each; id < (g+1)*each; id++ {
					if world.Rank() == 0 {
						assert.NoError(t, mpi.Send(ctx, world, sequence(id, 1+id*50), 1, 0))
					} else if got, _, err := mpi.RecvAlloc[int64](ctx, world, mpi.AnySource, 0); assert.NoError(t, err) {
						assert.True(t, slices.Equal(sequence(int(got[0]), 1+int(got[0])*50), got))
						assert.EqualValues(t, 1, seen[got[0]].Add(1))
					}
				}
			})
		}
		wg.Wait()
		return nil
	})
}
