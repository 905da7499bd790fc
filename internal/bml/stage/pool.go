package stage

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// MaxPiece is large enough for the fixed cost of a copy, some ten microseconds, to be small beside the copy.
const MaxPiece = 1 << 20

// Depth is how many buffers one transfer should hold: two being copied or waiting for that, and two on the wire.
const Depth = 4

// A Pool has the buffers for one device, half of them for each direction.
//
// That split prevents deadlock, if its users keep two rules. An Out buffer is claimed only once its data can leave without
// waiting for the peer's application or for a buffer there. An In buffer may wait for a peer's Out buffer, but not for its
// application.
type Pool struct {
	Device device.Device

	pools *Pools
	piece int
	// memory is nil until the first claim.
	memory []byte
	sides  [2]side
	// lost has the buffers that a peer may still reach.
	lost [][]byte
}

// A side holds the buffers and the copies of one direction.
type side struct {
	free   [][]byte
	claims []*Claim
	// shares has the peers with a claim, and further counts the admitted claims beyond the first of each.
	shares  map[btl.PeerID]*share
	further int
	// copies and copying, which says that a goroutine serves them, are guarded by Pools.mu.
	copies  []copyJob
	copying bool
}

type copyJob struct {
	dst, src []byte
	done     btl.Completion
}

func newPool(ps *Pools, d device.Device) *Pool {
	return &Pool{Device: d, pools: ps, piece: PieceOf(ps.size)}
}

// PieceOf returns the length of the buffers in a pool of that size. It has at least one for each direction.
func PieceOf(size int) int {
	page := os.Getpagesize()
	return min(max(size/2/Depth/page, 1)*page, MaxPiece)
}

// Piece returns the length of the pool's buffers.
func (p *Pool) Piece() int { return p.piece }

// A Claim is a place in the queue for a buffer.
type Claim struct {
	pool    *Pool
	way     Direction
	granted func(buf []byte, err error)
	buf     []byte
	// share is not nil while the claim counts against one.
	share *share
	// over says that granted has been called, or is not to be.
	over bool
}

// Claim asks for a buffer that waits for no peer, which granted must pass to Release in the end. Claims are served in order,
// and always from a later poll, so that granted may call anything.
func (p *Pool) Claim(way Direction, granted func(buf []byte, err error)) *Claim {
	c := &Claim{pool: p, way: way, granted: granted}
	p.sides[way].claims = append(p.sides[way].claims, c)
	p.serve(way)
	return c
}

// Withdraw gives up a claim, and reports whether that was in time for granted never to be called.
func (c *Claim) Withdraw() bool {
	if c.over {
		return false
	}
	c.over = true
	c.leaveShare()
	return true
}

// Complete is for the pool alone.
func (c *Claim) Complete(err error) {
	switch {
	case !c.over:
		if c.over = true; err != nil {
			c.leaveShare()
		}
		c.granted(c.buf, err)
	case c.buf != nil:
		c.pool.Release(c.way, c.buf)
	}
}

// Release returns a buffer, or any slice from its start, that no copy, transport or peer can touch any more.
func (p *Pool) Release(way Direction, buf []byte) {
	p.sides[way].free = append(p.sides[way].free, buf[:p.piece])
	p.serve(way)
}

// Release returns the claim's buffer, whose transfer has ended with err. If that says that a peer may still reach the
// buffer, it is given up for good, and one that is not pinned takes its place.
func (c *Claim) Release(err error) {
	p, buf := c.pool, c.buf
	if errors.Is(err, btl.ErrMemoryInUse) {
		p.lost, buf = append(p.lost, buf), make([]byte, p.piece)
	}
	p.Release(c.way, buf)
	c.leaveShare()
}

// perSide returns the number of buffers for each direction.
func (p *Pool) perSide() int { return max(p.pools.size/2/p.piece, 1) }

// Claimed returns the number of buffers that have not been released.
func (p *Pool) Claimed() int {
	if p.memory == nil {
		return 0
	}
	return len(p.memory)/p.piece - len(p.sides[Out].free) - len(p.sides[In].free)
}

func (p *Pool) serve(way Direction) {
	s := &p.sides[way]
	if len(s.claims) == 0 {
		return
	}
	err := p.open()
	for len(s.claims) > 0 && (err != nil || len(s.free) > 0) {
		c := s.claims[0]
		s.claims[0], s.claims = nil, s.claims[1:]
		if c.over {
			continue
		}
		if last := len(s.free) - 1; err == nil {
			c.buf, s.free = s.free[last], s.free[:last]
		}
		p.pools.begin()
		p.pools.finish(c, err)
	}
}

func (p *Pool) open() error {
	if p.pools.halted {
		return btl.ErrClosed
	}
	if p.memory != nil {
		return nil
	}
	each := p.perSide()
	memory, err := shm.Private(2 * each * p.piece)
	if err != nil {
		return fmt.Errorf("allocate host buffers for %v: %w", p.Device, err)
	}
	if err := p.Device.Pin(memory); err != nil {
		shm.Unmap(memory)
		return fmt.Errorf("pin %d bytes of host buffers for %v: %w", len(memory), p.Device, err)
	}
	buffers := slices.Collect(slices.Chunk(memory, p.piece))
	p.memory, p.sides[Out].free, p.sides[In].free = memory, buffers[:each:each], buffers[each:]
	return nil
}

func (p *Pool) close(inUse bool) error {
	if p.memory == nil {
		return nil
	}
	err := p.Device.Unpin(p.memory)
	if err == nil && !inUse && p.lost == nil {
		shm.Unmap(p.memory)
	}
	p.memory = nil
	return err
}

// Copy starts a copy between the device and any host memory, without the lock. The copies of one direction happen and
// complete in order, each in a later poll. None can be cancelled: both slices are in use until done is called.
func (p *Pool) Copy(way Direction, dst, src []byte, done btl.Completion) {
	ps, s := p.pools, &p.sides[way]
	ps.begin()
	if ps.halted {
		ps.finish(done, btl.ErrClosed)
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	s.copies = append(s.copies, copyJob{dst, src, done})
	if !s.copying {
		s.copying = true
		ps.copiers.Go(func() { p.work(s) })
	}
}

func (p *Pool) work(s *side) {
	for {
		p.pools.mu.Lock()
		jobs := s.copies
		s.copies, s.copying = nil, jobs != nil
		p.pools.mu.Unlock()
		if jobs == nil {
			return
		}
		for _, job := range jobs {
			p.pools.finish(job.done, p.CopyNow(job.dst, job.src))
		}
	}
}

// ErrCopy marks the failure of a device's copy.
var ErrCopy = errors.New("copy failed")

// CopyNow is Copy for the data of one message, which is not worth a change of goroutine. It may overtake Copy.
func (p *Pool) CopyNow(dst, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	if err := p.Device.Copy(dst[:len(src)], src); err != nil {
		return fmt.Errorf("%v: %w: %w", p.Device, ErrCopy, err)
	}
	return nil
}
