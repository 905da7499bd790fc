package stage

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

var errFault = errors.New("the test's fault")

// A bench is a pool with one buffer each way, for a device that is not registered. The test polls it.
type bench struct {
	*Pool
	d     *testdevice.Device
	woken chan struct{}
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{d: testdevice.New("faulting"), woken: make(chan struct{}, 100)}
	pools := New(1, func() {}, func() { b.woken <- struct{}{} })
	b.Pool = pools.of(b.d)
	t.Cleanup(func() {
		pools.Halt()
		assert.NoError(t, pools.Close(false))
		assert.Zero(t, b.d.Pinned())
	})
	return b
}

// settle polls until nothing is under way.
func (b *bench) settle() {
	for {
		if _, more := b.pools.Advance(); !more {
			return
		}
		<-b.woken
	}
}

// A grant is what a claim has got.
type grant struct {
	*Claim
	buf []byte
	err error
}

func (b *bench) claim(way Direction) *grant {
	g := new(grant)
	g.Claim = b.Claim(way, func(buf []byte, err error) { g.buf, g.err = buf, err })
	return g
}

func TestPieceOf(t *testing.T) {
	page := os.Getpagesize()
	for size, want := range map[int]int{0: page, 2 * Depth * page: page, 6*Depth*page + 1: 3 * page, 1 << 30: MaxPiece} {
		assert.Equal(t, want, PieceOf(size), size)
	}
}

func TestClaimsAreServedInOrderAndForEachDirection(t *testing.T) {
	b := newBench(t)
	assert.Zero(t, b.d.Pinned())
	first, second, third, in := b.claim(Out), b.claim(Out), b.claim(Out), b.claim(In)
	assert.Nil(t, first.buf, "granted before a poll")
	assert.False(t, b.pools.Arm())
	b.settle()
	assert.True(t, b.pools.Arm())
	assert.Len(t, first.buf, b.Piece())
	assert.Len(t, in.buf, b.Piece())
	assert.False(t, raw.Overlap(first.buf, in.buf))
	assert.Nil(t, second.buf)
	assert.Equal(t, 2*b.Piece(), b.d.Pinned())
	assert.Equal(t, 2, b.Claimed())

	b.Release(Out, first.buf[:1])
	b.settle()
	assert.Len(t, second.buf, b.Piece())
	assert.Nil(t, third.buf)
}

func TestAWithdrawnClaimPassesItsBufferOn(t *testing.T) {
	b := newBench(t)
	served, waiting, last := b.claim(In), b.claim(In), b.claim(In)
	assert.True(t, served.Withdraw())
	assert.True(t, waiting.Withdraw())
	b.settle()
	assert.Nil(t, served.buf)
	assert.Nil(t, waiting.buf)
	assert.NotNil(t, last.buf)
	assert.False(t, last.Withdraw())
}

func TestPeersThatKeepTheirBuffersLeaveSomeForOthers(t *testing.T) {
	b := newBench(t)
	b.pools.size = 2 * 8 * b.Piece()
	var grants [5][10]grant
	served := func() (n [len(grants)]int) {
		b.settle()
		for peer := range grants {
			for _, g := range grants[peer] {
				if g.buf != nil {
					n[peer]++
				}
			}
		}
		return n
	}
	for peer := range grants {
		for i := range grants[peer] {
			g := &grants[peer][i]
			g.Claim = b.ClaimFor(btl.PeerID(peer), In, func(buf []byte, _ error) { g.buf = buf })
		}
	}
	assert.Equal(t, [...]int{5, 1, 1, 1, 0}, served())
	assert.True(t, grants[4][0].Withdraw())
	assert.True(t, grants[4][2].Withdraw())
	grants[3][0].Release(nil)
	assert.Equal(t, [...]int{5, 1, 1, 1, 1}, served())
	assert.NotNil(t, grants[4][1].buf)
	grants[4][1].Release(nil)
	assert.Equal(t, [...]int{5, 1, 1, 2, 1}, served())

	for peer := range grants {
		for i, g := range grants[peer] {
			if !g.Withdraw() && g.buf != nil && [2]int{peer, i} != [2]int{3, 0} && peer != 4 {
				g.Release(nil)
			}
		}
	}
	b.settle()
	assert.Zero(t, b.Claimed())
	assert.Zero(t, b.sides[In].further)
	assert.Empty(t, b.sides[In].shares)
}

func TestABufferInUseIsReplaced(t *testing.T) {
	b := newBench(t)
	first, second := b.claim(In), b.claim(In)
	b.settle()
	first.Release(errors.Join(errFault, btl.ErrMemoryInUse))
	b.settle()
	assert.Len(t, second.buf, b.Piece())
	assert.False(t, raw.Overlap(first.buf, second.buf))
	b.pools.Halt()
	assert.NoError(t, b.pools.Close(false))
	clear(first.buf) // which would fault if it had been unmapped
}

func TestCopiesCompleteInOrder(t *testing.T) {
	b := newBench(t)
	memory, err := b.d.Allocate(1)
	require.NoError(t, err)
	b.d.BeforeCopy(func(_, src []byte) error { return map[byte]error{9: errFault}[src[0]] })
	var results []error
	for value := range byte(10) {
		b.Copy(In, memory, []byte{value}, progress.CompletionFunc(func(err error) {
			assert.Len(t, results, int(value))
			results = append(results, err)
		}))
	}
	assert.Empty(t, results)
	b.settle()
	require.Len(t, results, 10)
	assert.NoError(t, errors.Join(results[:9]...))
	assert.ErrorIs(t, results[9], errFault)
	assert.ErrorIs(t, results[9], ErrCopy)

	b.d.BeforeCopy(nil)
	got := []byte{0, 0}
	assert.NoError(t, errors.Join(b.CopyNow(got, memory), b.CopyNow(got, nil)))
	assert.Equal(t, []byte{8, 0}, got)
}

func TestHaltOutlastsCopiesAndFailsTheRest(t *testing.T) {
	b := newBench(t)
	memory, err := b.d.Allocate(1)
	require.NoError(t, err)
	b.claim(Out)
	waiting := b.claim(Out)
	var results []error
	done := progress.CompletionFunc(func(err error) { results = append(results, err) })
	b.Copy(In, memory, []byte{1}, done)
	b.pools.Halt()
	assert.Equal(t, []error{nil}, results)
	assert.ErrorIs(t, waiting.err, btl.ErrClosed)
	b.Copy(In, memory, []byte{1}, done)
	assert.NoError(t, b.pools.Close(false))
	assert.Equal(t, []error{nil, btl.ErrClosed}, results)
}

type unpinnable struct{ *testdevice.Device }

func (unpinnable) Pin([]byte) error { return errFault }

func TestAFailureToPinFailsTheClaimsOfThatMoment(t *testing.T) {
	b := newBench(t)
	b.Device = unpinnable{b.d}
	failed := b.claim(Out)
	b.Device = b.d
	later := b.claim(Out)
	b.settle()
	assert.ErrorIs(t, failed.err, errFault)
	assert.NotNil(t, later.buf)
}
