//go:build ucx && cgo && linux

package ucx

import (
	"cmp"
	"errors"
	"slices"
	syncatomic "sync/atomic"
	"time"
	"weak"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A device goes on using the pages that it has registered, whatever is mapped at their address later. So a pin is used
// again only while something proves that the pages are the same:
//
//   - The caller for whom it was made still has the memory lent out.
//   - The memory is part of an object on Go's heap that has not been collected. Go neither moves such an object nor
//     gives its pages back.

const (
	// maxIdle bounds the number of pins that wait to be used again.
	maxIdle = 256
	// sweepInterval is how long they wait at least, and half of how long at most.
	sweepInterval = 5 * time.Second
	// maxProbes bounds the pins that a look-up tries.
	maxProbes = 8
)

var errPinLimit = errors.New("the memory would not fit into ulimit -l")

// A pin is a range that is registered with UCX. Its users keep the memory valid.
type pin struct {
	start  uint64
	size   int
	handle memHandle
	rkey   []byte
	users  int
	// listed says that a look-up can find the pin.
	listed bool
	// object is set if the pin may outlast its users. It does not keep the memory alive.
	object weak.Pointer[byte]
	// swept says that the pin was idle at the last sweep already.
	swept bool
	// overlapped says that UCX may have registered the memory once more: see noteOverlaps.
	overlapped bool
	// ended holds what is called once the key has stopped working.
	ended []func()
}

func (p *pin) lasts() bool { return p.object != weak.Pointer[byte]{} }

// memHandle returns none for a nil pin.
func (p *pin) memHandle() memHandle {
	if p == nil {
		return 0
	}
	return p.handle
}

// A hold is the use of a pin. Its zero value is none.
type hold struct {
	*pin
	// maker says that the pin was made for this hold.
	maker bool
}

// A pinCache makes pins, and keeps some for the next transfer.
type pinCache struct {
	worker worker
	// devices is the number of times that the kernel counts each page.
	devices int
	limit   pinLimit
	// cards is as in gpuSupport.
	cards uint64
	// maxBytes bounds idleBytes.
	maxBytes, idleBytes int
	// listed is sorted by address. idle has the pins without users, the longest unused first.
	listed, idle []*pin
	spare        pool.Pool[pin]

	// sweeper, which runs while sweeping, sets due.
	sweeper  *time.Timer
	sweeping bool
	due      syncatomic.Bool

	// made and reused count pins.
	made, reused int
}

func (c *pinCache) open(w worker, devices, maxBytes int, wake func()) {
	c.worker, c.devices = w, devices
	if devices > 0 {
		c.maxBytes, c.limit = maxBytes, readPinLimit()
	}
	if c.limit > 0 {
		c.maxBytes = min(maxBytes, int(c.limit)/3/devices)
	}
	c.sweeper = time.AfterFunc(time.Hour, func() {
		c.due.Store(true)
		wake()
	})
	c.sweeper.Stop()
}

func (c *pinCache) close() {
	c.sweeper.Stop()
	c.maxBytes = 0
	c.shrink(0)
}

// acquire returns a pin for the buffer of a transfer, which the next transfer may well use too.
func (c *pinCache) acquire(b []byte) (hold, error) {
	if p := c.find(b); p != nil {
		if p.users == 0 {
			c.leaveIdle(p)
		}
		p.users++
		c.reused++
		return hold{pin: p}, nil
	}
	h, err := c.make(b)
	if err == nil && len(b) <= c.maxBytes {
		h.object = heapObject(b)
	}
	return h, err
}

// after returns the place in listed of the first pin that starts above an address.
func (c *pinCache) after(address uint64) int {
	i, _ := slices.BinarySearchFunc(c.listed, address+1, func(p *pin, a uint64) int { return cmp.Compare(p.start, a) })
	return i
}

func (c *pinCache) find(b []byte) *pin {
	start := raw.Address(b)
	end := c.after(start)
	for i := end - 1; i >= max(0, end-maxProbes); i-- {
		switch p := c.listed[i]; {
		case start+uint64(len(b)) > p.start+uint64(p.size):
		case p.lasts() && p.object.Value() == nil:
			c.forget(p)
		default:
			return p
		}
	}
	return nil
}

// make returns a new pin, which ends with its last user.
func (c *pinCache) make(b []byte) (hold, error) {
	p, err := c.register(b, btl.HostMemory)
	if err != nil {
		return hold{}, err
	}
	p.listed = true
	c.listed = slices.Insert(c.listed, c.after(p.start), p)
	return hold{p, true}, nil
}

// register returns a pin with one user, which is not listed.
func (c *pinCache) register(b []byte, kind btl.MemoryKind) (*pin, error) {
	if excess := c.limit.excess(len(b) * c.devices); excess > c.idleBytes*c.devices {
		return nil, errPinLimit
	} else if excess > 0 {
		c.shrink(c.idleBytes - (excess+c.devices-1)/c.devices)
	}
	p := c.spare.Get()
	handle, rkey, err := c.worker.mapMemory(b, kind, p.rkey[:0])
	if err != nil {
		c.spare.Put(p)
		return nil, err
	}
	*p = pin{start: raw.Address(b), size: len(b), handle: handle, rkey: rkey, users: 1}
	c.noteOverlaps(p)
	c.made++
	return p, nil
}

// disown says that the holder's caller is about to get its memory back, and may then unmap it.
func (c *pinCache) disown(h hold) {
	if h.maker && !h.lasts() {
		c.forget(h.pin)
	}
}

func (c *pinCache) release(h hold) {
	p := h.pin
	if p == nil {
		return
	}
	c.disown(h)
	p.users--
	switch {
	case p.users > 0:
	case !p.listed:
		c.unmap(p)
	default:
		p.swept = false
		c.idle, c.idleBytes = append(c.idle, p), c.idleBytes+p.size
		c.shrink(c.maxBytes)
		c.schedule()
	}
}

// forget has a pin end with its last user, or at once if it has none.
func (c *pinCache) forget(p *pin) {
	if !p.listed {
		return
	}
	p.listed = false
	i := c.after(p.start) - 1
	for c.listed[i] != p {
		i--
	}
	c.listed = slices.Delete(c.listed, i, i+1)
	if p.users == 0 {
		c.leaveIdle(p)
		c.unmap(p)
	}
}

func (c *pinCache) leaveIdle(p *pin) {
	i := slices.Index(c.idle, p)
	c.idle, c.idleBytes = slices.Delete(c.idle, i, i+1), c.idleBytes-p.size
}

func (c *pinCache) unmap(p *pin) {
	c.noteOverlaps(p)
	c.worker.unmap(p.handle, p.start, p.size)
	if p.overlapped {
		c.worker.dropUnused()
	}
	ended := p.ended
	p.ended = nil
	c.spare.Put(p)
	for _, f := range ended {
		f()
	}
}

// noteOverlaps is for a pin that is being made or ended. Before 1.16, that takes the pins which overlap it out of UCX's
// own cache, where a put or get looks for its buffer. UCX then registers the buffer again, and keeps that.
func (c *pinCache) noteOverlaps(p *pin) {
	if c.devices == 0 || version() >= 116 {
		return
	}
	const unit = 16 // to which UCX rounds a range
	start, end := p.start&^(unit-1), (p.start+uint64(p.size)+unit-1)&^(unit-1)
	for _, other := range c.listed {
		if other.start < end && other.start+uint64(other.size) > start {
			p.overlapped, other.overlapped = true, true
		}
	}
}

// shrink ends the longest unused pins, until the idle ones have at most the given size.
func (c *pinCache) shrink(bytes int) {
	for c.idleBytes > bytes || len(c.idle) > maxIdle {
		c.forget(c.idle[0])
	}
}

func (c *pinCache) schedule() {
	if !c.sweeping && len(c.idle) > 0 {
		c.sweeping = true
		c.sweeper.Reset(sweepInterval)
	}
}

// poll sweeps if that is due.
func (c *pinCache) poll() {
	if c.due.Load() {
		c.sweep()
	}
}

// sweep ends the pins that have been idle since the last sweep.
func (c *pinCache) sweep() {
	c.due.Store(false)
	c.sweeping = false
	for len(c.idle) > 0 && c.idle[0].swept {
		c.forget(c.idle[0])
	}
	for _, p := range c.idle {
		p.swept = true
	}
	c.schedule()
}
