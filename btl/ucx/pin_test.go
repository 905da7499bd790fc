//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv"
)

// large is the size of a buffer that gets registered.
const large = 256 << 10

// newDevicePair returns a pair that works as it does with an RDMA device. Outside the guest UCX merely emulates one.
func newDevicePair(t *testing.T) *pair {
	p := newPair(t)
	p.say(p.a, p.b, "hello")
	p.say(p.b, p.a, "hello")
	if !testenv.InGuest() {
		for n, c := range map[*process]*conn{p.a: p.conn(p.a, p.b), p.b: p.conn(p.b, p.a)} {
			n.softwareRMA, n.pins.devices, n.pins.maxBytes = false, 1, settings.DefaultUCXCache
			c.route = &route{abilities: n.atBest}
		}
	}
	return p
}

// steps runs tests on one pair, which takes seconds to make in the guest. Each starts without cached pins.
func (p *pair) steps(tests ...step) {
	for _, test := range tests {
		p.Run(test.name, func(t *testing.T) {
			for _, n := range []*process{p.a, p.b} {
				n.pins.shrink(0)
				n.pins.made, n.pins.reused, n.leasesAsked = 0, 0, 0
			}
			test.run(&pair{t, p.a, p.b})
		})
	}
}

type step struct {
	name string
	run  func(*pair)
}

var pinSteps = []step{
	{"a repeated transfer", testARepeatedTransfer},
	{"an offer ends with its registration", testAnOfferEndsWithItsRegistration},
	{"mapped again", testMemoryThatIsMappedAgain},
	{"collected", testMemoryThatIsCollected},
	{"bounds", testTheCacheIsBounded},
	{"many slices of one object", testSlicesLeaveNothingBehind},
	{"small transfers", testSmallTransfersAreCopied},
	{"beyond the limit", testTransfersBeyondTheLimit},
}

func TestPins(t *testing.T) {
	eachTLS(t, func(t *testing.T) {
		p := newDevicePair(t)
		p.steps(pinSteps...)
		p.steps(step{"lost peer", testALostPeerIsShutOut})
	})
}

func TestPinsOverVerbs(t *testing.T) {
	testenv.Verbs(t)
	p := newDevicePair(t)
	p.steps(pinSteps...)
	p.steps(
		step{"claims", testClaimsOverVerbs},
		step{"zero copy", testLargeTransfersAreZeroCopy},
		step{"unpinned", testAClosedRegistrationIsUnpinned},
		step{"overlapping", testAnOverlappedRegistrationIsUnpinned},
		step{"read-only", testAReadOnlySource},
		step{"lost peer", testALostPeerIsShutOut},
	)
}

func filled(n int, with byte) []byte { return bytes.Repeat([]byte{with}, n) }

func (p *pair) mmap(n int, with byte) []byte {
	b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(p, err)
	p.Cleanup(func() { require.NoError(p, unix.Munmap(b)) })
	copy(b, filled(n, with))
	return b
}

// replacePages puts other pages at b's address, behind the back of libc, as Go's runtime does.
func (p *pair) replacePages(b []byte, with byte) {
	require.NoError(p, unix.Madvise(b, unix.MADV_DONTNEED))
	copy(b, filled(len(b), with))
}

// offer registers memory at b for one transfer, and resolves it at a once a message could have brought the key.
func (p *pair) offer(memory []byte) (btl.Registration, btl.Remote) {
	registration, err := p.b.Register(btl.Memory{Bytes: memory, For: &p.a.peer})
	require.NoError(p, err)
	p.say(p.b, p.a, "key")
	remote, err := p.a.Resolve(p.b.peer, registration.Key())
	require.NoError(p, err)
	return registration, remote
}

func (p *pair) put(r btl.Remote, src []byte) error {
	putter := r.(btl.Putter)
	return errors.Join(p.await(func(done btl.Completion) { putter.Put(src, 0, done) }), p.await(putter.Flush))
}

func (p *pair) get(r btl.Remote, dst []byte) error {
	return p.await(func(done btl.Completion) { r.(btl.Getter).Get(dst, 0, done) })
}

func (p *pair) end(registration btl.Registration, r btl.Remote) {
	r.Close()
	require.NoError(p, p.await(registration.(btl.Revoker).Revoke))
}

// send moves src from a to dst at b, as a rendezvous does.
func (p *pair) send(dst, src []byte) {
	registration, r := p.offer(dst)
	require.NoError(p, p.put(r, src))
	p.end(registration, r)
	require.True(p, bytes.Equal(src, dst), "the data has arrived")
}

func testARepeatedTransfer(p *pair) {
	src, dst := make([]byte, large), make([]byte, large)
	for i := range 4 {
		copy(src, filled(large, byte(i+1)))
		p.send(dst[i:], src[i:])
	}
	for _, n := range []*process{p.a, p.b} {
		assert.Equal(p, []int{1, 3, 0}, []int{n.pins.made, n.pins.reused, n.leasesAsked})
	}
}

func testAnOfferEndsWithItsRegistration(p *pair) {
	memory := filled(large, 1)
	registration, resolved := p.offer(memory)
	require.NoError(p, p.await(registration.(btl.Revoker).Revoke))
	assert.ErrorIs(p, p.put(resolved, filled(large, 2)), btl.ErrKeyRevoked)
	resolved.Close()

	registration, err := p.b.Register(btl.Memory{Bytes: memory, For: &p.a.peer})
	require.NoError(p, err)
	key := bytes.Clone(registration.Key())
	require.NoError(p, p.await(registration.(btl.Revoker).Revoke))
	assert.Zero(p, p.a.remotes.Len())
	late, err := p.a.Resolve(p.b.peer, key)
	require.NoError(p, err)
	assert.ErrorIs(p, p.put(late, filled(large, 2)), btl.ErrKeyRevoked)
	late.Close()

	assert.Len(p, p.b.pins.idle, 1, "the device would have let the puts in")
	assert.True(p, bytes.Equal(filled(large, 1), memory))
}

func testMemoryThatIsMappedAgain(p *pair) {
	src, dst := p.mmap(large, 1), p.mmap(large, 0)
	p.send(dst, src)
	p.replacePages(src, 2)
	p.replacePages(dst, 0)
	p.send(dst, src)

	// The lease outlasts the call, and so does the pin.
	registration, r := p.offer(dst)
	registration.Close()
	p.replacePages(dst, 0)
	p.send(dst, src)
	r.Close()

	// A window vouches for its pages, until it is closed.
	window, err := p.a.Register(btl.Memory{Bytes: src})
	require.NoError(p, err)
	p.send(dst[1:], src[1:])
	window.Close()
	p.replacePages(src, 3)
	p.send(dst, src)
	assert.Equal(p, []int{1, 0}, []int{p.a.pins.reused, p.b.pins.reused})
	assert.Empty(p, p.a.pins.listed)
}

func testMemoryThatIsCollected(p *pair) {
	src := filled(large, 1)
	first := weak.Make(&src[0])
	p.send(make([]byte, large), src)
	runtime.GC()
	require.Nil(p, first.Value(), "the cache keeps no memory alive")

	// Whatever comes to lie at that address next is pinned anew.
	stale := p.a.pins.idle[0]
	next := filled(large, 2)
	stale.start = raw.Address(next)
	p.send(make([]byte, large), next)
	assert.Equal(p, []int{2, 0, 1}, []int{p.a.pins.made, p.a.pins.reused, len(p.a.pins.listed)})
}

func testTheCacheIsBounded(p *pair) {
	c := &p.a.pins
	defer func(n int) { c.maxBytes = n }(c.maxBytes)
	use := func(b []byte) {
		h, err := c.acquire(b)
		require.NoError(p, err)
		c.release(h)
	}
	memory := make([]byte, (maxIdle+2)<<12)
	for at := 0; at < len(memory); at += 1 << 12 {
		use(memory[at:][:1<<12])
	}
	assert.Len(p, c.listed, maxIdle)

	c.maxBytes = 2 * large
	first, second := make([]byte, large), make([]byte, large)
	for _, b := range [][]byte{first, second, first, make([]byte, large), make([]byte, 3*large)} {
		use(b)
	}
	assert.Equal(p, 2*large, c.idleBytes)
	assert.NotNil(p, c.find(first))
	assert.Nil(p, c.find(second))

	c.sweep()
	use(first)
	c.sweeper.Reset(0)
	p.until(func() bool { return c.idleBytes < 2*large })
	assert.NotNil(p, c.find(first))
	assert.True(p, c.sweeping)
}

// The runtime keeps each different weak pointer, in a list, for as long as its object lives.
func testSlicesLeaveNothingBehind(p *pair) {
	memory, pointers := make([]byte, 2*large), map[weak.Pointer[byte]]bool{}
	for at := 0; at < large; at += large/50 + 1 {
		h, err := p.a.pins.acquire(memory[at:][:maxCopied+1])
		require.NoError(p, err)
		require.True(p, h.lasts())
		pointers[h.object] = true
		p.a.pins.release(h)
	}
	assert.LessOrEqual(p, len(pointers), len(memory)>>16)
}

func testSmallTransfersAreCopied(p *pair) {
	p.send(make([]byte, p.a.Caps().ShortPut), filled(p.a.Caps().ShortPut, 1))
	assert.Zero(p, p.a.pins.made)
}

func testTransfersBeyondTheLimit(p *pair) {
	src, dst := make([]byte, (maxPieces+2)*maxCopied+1), make([]byte, (maxPieces+2)*maxCopied+1)
	for i := range src {
		src[i] = byte(i % 251)
	}
	registration, r := p.offer(dst)
	p.a.pins.limit = 1
	defer func() { p.a.pins.limit = 0 }()
	_, err := p.a.Register(btl.Memory{Bytes: src})
	require.ErrorIs(p, err, errPinLimit)
	require.NoError(p, p.put(r, src))
	assert.True(p, bytes.Equal(src, dst))
	if p.a.atBest.get {
		clear(src)
		require.NoError(p, p.get(r, src))
		assert.True(p, bytes.Equal(src, dst))
	}
	p.end(registration, r)
	assert.Zero(p, p.a.pins.made)
}

// A device goes on using the pages that were registered, where a copy would use the new ones.
func testLargeTransfersAreZeroCopy(p *pair) {
	local, remote := p.mmap(large, 1), make([]byte, large)
	window, err := p.a.Register(btl.Memory{Bytes: local})
	require.NoError(p, err)
	defer window.Close()
	p.replacePages(local, 2)
	registration, r := p.offer(remote)
	require.NoError(p, p.put(r, local))
	assert.Equal(p, large, bytes.Count(remote, []byte{1}))
	if p.a.atBest.get {
		require.NoError(p, p.get(r, local))
		assert.Equal(p, large, bytes.Count(local, []byte{2}))
	}
	p.end(registration, r)
}

func testAClosedRegistrationIsUnpinned(p *pair) {
	const size = 8 << 20
	memory := make([]byte, size)
	before := pinnedBytes()
	registration, err := p.b.Register(btl.Memory{Bytes: memory})
	require.NoError(p, err)
	assert.GreaterOrEqual(p, pinnedBytes(), before+size)
	registration.Close()
	assert.Equal(p, before, pinnedBytes())

	h, err := p.b.pins.acquire(memory)
	require.NoError(p, err)
	p.b.pins.release(h)
	assert.GreaterOrEqual(p, pinnedBytes(), before+size)

	// Cached pins make room for a new one.
	p.b.pins.limit = pinLimit(before + size + size/2)
	defer func() { p.b.pins.limit = 0 }()
	registration, err = p.b.Register(btl.Memory{Bytes: make([]byte, size)})
	require.NoError(p, err)
	registration.Close()
	assert.Equal(p, before, pinnedBytes())
}

// Before 1.16, UCX registers a put's source once more if another pin has overlapped its own.
func testAnOverlappedRegistrationIsUnpinned(p *pair) {
	const size = 2 << 20
	src := make([]byte, size)
	registration, r := p.offer(make([]byte, size))
	defer p.end(registration, r)
	require.NoError(p, p.put(r, src[:1]))
	before := pinnedBytes()
	window, err := p.a.Register(btl.Memory{Bytes: src})
	require.NoError(p, err)
	inner, err := p.a.Register(btl.Memory{Bytes: src[1:2]})
	require.NoError(p, err)
	inner.Close()
	require.NoError(p, p.put(r, src))
	window.Close()
	assert.Less(p, pinnedBytes(), before+size/2)

	for _, b := range [][]byte{src[:size-1], src[size/2:], src[:size-1]} {
		require.NoError(p, p.put(r, b))
	}
	p.a.pins.sweep()
	p.a.pins.sweep()
	assert.Less(p, pinnedBytes(), before+size/2)
}

func testAReadOnlySource(p *pair) {
	src := p.mmap(large, 1)
	require.NoError(p, unix.Mprotect(src, unix.PROT_READ))
	p.send(make([]byte, large), src)
	assert.Empty(p, p.a.lost)
}

// This ends the connection.
func testALostPeerIsShutOut(p *pair) {
	shared, inWindow := make([]byte, large), make([]byte, large)
	window, err := p.b.Register(btl.Memory{Bytes: inWindow})
	require.NoError(p, err)
	alone, _ := p.offer(make([]byte, large))
	first, _ := p.offer(shared)
	second, _ := p.offer(shared)
	third, _ := p.offer(inWindow)
	p.b.Drop(0, errors.New("its host is silent"))
	owner := &pair{p.T, p.b, p.b}
	assert.NoError(p, owner.await(alone.(btl.Revoker).Revoke))

	// The peer's key works as long as anything uses the pin.
	for lost, last := range map[btl.Registration]btl.Registration{first: second, third: window} {
		var revoked result
		lost.(btl.Revoker).Revoke(&revoked)
		assert.False(p, revoked.ended)
		assert.NoError(p, owner.await(last.(btl.Revoker).Revoke))
		assert.Equal(p, result{ended: true}, revoked)
	}
	assert.Zero(p, p.b.registrations.Len())
	assert.Empty(p, p.b.pins.listed)
}

var static [large]byte

func TestOnlyTheHeapIsTakenForIt(t *testing.T) {
	assert.True(t, raw.OnHeap(&filled(large, 1)[large/2]))
	assert.False(t, raw.OnHeap(&static[0]))
	assert.False(t, raw.OnHeap(&(&pair{T: t}).mmap(large, 0)[0]))
	fromC := allocate(large)
	defer release(fromC)
	assert.False(t, raw.OnHeap(&fromC[0]))
}
