//go:build ucx && cgo && linux

package ucx

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

func frameOf(flags uint32, msg string) []byte {
	return append(le.AppendUint32(nil, flags|uint32(len(msg))), msg...)
}

func batchOf(token [macSize]byte, from btl.PeerID, number uint32, frames []byte) []byte {
	return append(le.AppendUint32(le.AppendUint32(token[:], uint32(from)), number), frames...)
}

func TestBatchesArePutInOrder(t *testing.T) {
	n := newProcess(t, 1)
	token := n.self.token(&n.cfg.Secret, 0)
	for _, number := range []uint32{2, 0, 4, 3, 1} {
		n.receive(batchOf(token, 0, number, frameOf(testTag<<24, "abcde"[number:][:1])))
	}
	assert.Equal(t, []string{"a", "b", "c", "d", "e"}, n.got)
	assert.Empty(t, n.conns[0].outOfOrder)
}

func TestABatchWithoutItsTokenIsDropped(t *testing.T) {
	p := newPair(t)
	p.say(p.a, p.b, "first")
	c := p.conn(p.a, p.b)
	for _, token := range [][macSize]byte{
		{}, p.b.self.token(&[32]byte{2}, 0), p.b.self.token(&p.a.cfg.Secret, 5), p.a.self.token(&p.a.cfg.Secret, 0),
	} {
		for _, from := range []btl.PeerID{0, 9} {
			p.b.receive(batchOf(token, from, c.sent, frameOf(testTag<<24, "stranger")))
		}
	}
	for i := range macSize {
		token := c.myToken
		token[i] ^= 1
		p.b.receive(batchOf(token, 0, c.sent, frameOf(testTag<<24, "near miss")))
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
