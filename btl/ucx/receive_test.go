//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func frameOf(flags uint32, msg string) []byte {
	return append(le.AppendUint32(nil, flags|uint32(len(msg))), msg...)
}

func batchOf(token uint64, from btl.PeerID, number uint32, frames []byte) []byte {
	header := le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, token), uint32(from)), number)
	return append(header, frames...)
}

func TestBatchesArePutInOrder(t *testing.T) {
	n := newProcess(t, 1)
	for from, first := range []uint32{0, numberMask - 2} {
		c := n.conn(btl.PeerID(from))
		c.received, n.got = first, nil
		var sent head
		var want []string
		var batches [][]byte
		for i := range uint32(5) {
			want = append(want, fmt.Sprintf("%10d and a constant part of the head", i/2))
			frames := frameOf(testTag<<24, want[i])
			omitted, start := sent.omit(frames)
			batches = append(batches, batchOf(c.theirToken, c.peer, uint32(omitted)<<24|(first+i)&numberMask, frames[start:]))
		}
		for _, i := range []int{2, 0, 4, 3, 1} {
			n.receive(batches[i])
		}
		assert.Equal(t, want, n.got)
		assert.Empty(t, c.outOfOrder)
	}
}

func TestABatchWithoutItsTokenIsDropped(t *testing.T) {
	p := newPair(t)
	p.say(p.a, p.b, "first")
	c := p.conn(p.a, p.b)
	for _, token := range []uint64{
		0, p.b.self.token(&[32]byte{2}, 0), p.b.self.token(&p.a.cfg.Secret, 5), p.a.self.token(&p.a.cfg.Secret, 0),
	} {
		for _, from := range []btl.PeerID{0, 9} {
			p.b.receive(batchOf(token, from, c.sent, frameOf(testTag<<24, "stranger")))
		}
	}
	for bit := range 64 {
		p.b.receive(batchOf(c.myToken^1<<bit, 0, c.sent, frameOf(testTag<<24, "near miss")))
	}
	p.b.receive([]byte("short"))
	p.say(p.a, p.b, "second")
	assert.Equal(t, []string{"first", "second"}, p.b.got)
	assert.Empty(t, p.b.lost)
	assert.Len(t, p.b.conns, 1)
}

func TestAMalformedBatchEndsItsSender(t *testing.T) {
	n := newProcess(t, 100)
	for from, frames := range [][]byte{
		{1}, frameOf(testTag<<24, "cut")[:5], frameOf(99<<24|controlBit, ""), frameOf(uint32(askLease)<<24|controlBit, "short"),
	} {
		id := btl.PeerID(from)
		n.receive(batchOf(n.self.token(&n.cfg.Secret, id), id, 0, frames))
		n.Poll()
		assert.ErrorIs(t, n.lost[id], btl.ErrProtocol)
	}
}

func TestABatchWithABadNumberOrMaskEndsItsSender(t *testing.T) {
	n := newProcess(t, 100)
	for from, word := range []uint32{maxOutOfOrder + 1, numberMask, 1 << 24} {
		id := btl.PeerID(from)
		n.receive(batchOf(n.self.token(&n.cfg.Secret, id), id, word, frameOf(testTag<<24, "text")))
		n.Poll()
		assert.ErrorIs(t, n.lost[id], btl.ErrProtocol)
	}
	assert.Empty(t, n.got)
}

func residentBytes(t *testing.T) int {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	require.NoError(t, err)
	return resident * os.Getpagesize()
}

// UCX lends a batch of one fragment in its transport's buffer, and a longer one in memory from malloc.
func TestUCXGetsItsBuffersBack(t *testing.T) {
	const total = 128 << 20
	t.Setenv("UCX_TLS", "sm,self")
	p := newPair(t)
	p.say(p.a, p.b, "first")
	c, arrived := p.conn(p.a, p.b), 0
	p.b.cfg.Router.Handle(testTag, func(_ btl.PeerID, msg []byte) error {
		arrived += len(msg)
		return nil
	})
	for _, size := range []int{4 << 10, 64 << 10} {
		before := residentBytes(t)
		arrived = 0
		for sent := size; sent <= total; sent += size {
			c.Reserve(size)
			c.Commit(testTag)
			p.a.Push()
			p.until(func() bool { return arrived == sent })
		}
		assert.Less(t, residentBytes(t)-before, total/4, "messages of %d bytes", size)
	}
}

func TestADamagedAddressNeverReachesUCX(t *testing.T) {
	p := newPair(t)
	_, err := p.a.Connect(btl.Peer{ID: 1, Address: []byte("short")})
	require.ErrorIs(t, err, btl.ErrUnreachable)

	damaged := slices.Clone(p.b.peer.Address)
	damaged[macSize+nonceSize] ^= 0x0f
	_, err = p.a.Connect(btl.Peer{ID: 1, Address: damaged})
	require.NoError(t, err)
	p.a.Poll()
	assert.ErrorIs(t, p.a.lost[1], errOtherJob)
}

func TestWhatWasPushedPrecedesTheGoodbye(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newPair(t)
		p.say(p.a, p.b, "first")
		p.say(p.b, p.a, "answer")
		c := p.conn(p.a, p.b)
		copy(c.Reserve(4), "last")
		c.Commit(testTag)
		p.a.Push()
		require.NoError(t, p.a.Close())
		p.until(func() bool { return p.b.lost[0] != nil })
		assert.Equal(t, []string{"first", "last"}, p.b.got)
	})
}

func TestWorkerAddressesAreRecognised(t *testing.T) {
	for _, tls := range []string{"sm,self", "tcp", "sm,tcp,self"} {
		t.Setenv("UCX_TLS", tls)
		address := newProcess(t, 0).self.ucp()
		assert.True(t, isWorkerAddress(address), "%s: %x", tls, address)
		assert.False(t, isWorkerAddress(append(slices.Clone(address), 0)))
		for n := range address {
			assert.False(t, isWorkerAddress(address[:n]), "%s: the first %d bytes", tls, n)
		}
	}
	assert.False(t, isWorkerAddress([]byte("not an address")))
}
