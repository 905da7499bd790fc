package client

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// MaxBacklog is how many bytes of emitted records may wait in a rank before it is congested. It stays so until half
// have left.
const MaxBacklog = 4 << 20

// A Throttle turns a rank's backlog of emitted records, for which nobody may wait, into back-pressure on Push.
//
// A congested rank takes no pushed records. In a longer pipeline its backlog comes from emitted records, so each of
// those names its entry: the rank that consumed the pushed record from which it descends. A congested rank pauses the
// entries that feed it. Emitted records are always taken, so every backlog drains, and every pause ends.
type Throttle struct {
	// Shut says that the rank's consumers that emit are to take no pushed records.
	Shut raw.Flag
	// Entry is that of the record which a consumer has taken last. Several queues share it, because one's consumer may
	// emit to another. A wrong guess only pauses the wrong rank.
	Entry atomic.Int32
	// Emitted says that open packs may hold emitted records.
	Emitted bool

	process       *bml.Process
	backlog, peak int
	congested     bool
	// paused holds the ranks that this one has paused, and pausers those that have paused it.
	paused, pausers map[btl.PeerID]struct{}
	consumers       []*Consumer
}

// A Consumer is what the throttle knows of one queue's consumer.
type Consumer struct {
	// Wake has room for one token, which the throttle sends when Shut is cleared.
	Wake chan struct{}
	// Goroutine is raw.Goroutine of the goroutine that runs it.
	Goroutine uintptr
	// Feeds says that the consumer has emitted. The others are not held back: that would not help, and a backlog might
	// be waiting for them.
	Feeds raw.Flag
}

// Rouse sends the token, unless it is there already.
func (c *Consumer) Rouse() {
	select {
	case c.Wake <- struct{}{}:
	default:
	}
}

func newThrottle(process *bml.Process) *Throttle {
	t := &Throttle{
		process: process, paused: map[btl.PeerID]struct{}{}, pausers: map[btl.PeerID]struct{}{},
	}
	t.Entry.Store(int32(process.Self))
	process.Handle(tags.Pause, t.handle)
	process.OnFailure(func(peer btl.PeerID, _ error) {
		maps.DeleteFunc(t.pausers, func(id btl.PeerID, _ struct{}) bool { return id == peer || peer == bml.Everyone })
		t.update()
	})
	return t
}

// Add makes a consumer known, until remove is called.
func (t *Throttle) Add(c *Consumer) (remove func()) {
	t.consumers = append(t.consumers, c)
	return func() { t.consumers = slices.DeleteFunc(t.consumers, func(other *Consumer) bool { return other == c }) }
}

// Emitting returns the entry of a record that is about to be emitted. by is nil unless the caller knows which consumer
// emits it, which it does not if that belongs to another queue.
func (t *Throttle) Emitting(by *Consumer) btl.PeerID {
	if by == nil {
		by = t.running()
	}
	if by != nil && !by.Feeds.Load() {
		by.Feeds.Store(true)
	}
	entry := btl.PeerID(t.Entry.Load())
	t.Emitted = true
	if t.congested && entry != t.process.Self {
		t.pause(entry)
	}
	return entry
}

// running returns the consumer whose goroutine calls it, if any.
func (t *Throttle) running() *Consumer {
	me := raw.Goroutine()
	for _, c := range t.consumers {
		if c.Goroutine == me && me != 0 {
			return c
		}
	}
	return nil
}

func (t *Throttle) pause(entry btl.PeerID) {
	if _, told := t.paused[entry]; !told {
		t.paused[entry] = struct{}{}
		t.process.Peer(entry).Send(tags.Pause, []byte{1})
		t.process.Engine.Push()
	}
}

func (t *Throttle) add(n int) {
	t.backlog += n
	t.peak = max(t.peak, t.backlog)
	switch {
	case !t.congested && t.backlog > MaxBacklog:
		t.congested = true
		t.update()
	case t.congested && t.backlog <= MaxBacklog/2:
		t.congested = false
		for _, entry := range slices.Sorted(maps.Keys(t.paused)) {
			t.process.Peer(entry).Send(tags.Pause, []byte{0})
		}
		clear(t.paused)
		t.process.Engine.PushSoon()
		t.update()
	}
}

func (t *Throttle) handle(from btl.PeerID, msg []byte) error {
	switch {
	case len(msg) != 1:
		return fmt.Errorf("%w: a pause of %d bytes", btl.ErrProtocol, len(msg))
	case msg[0] != 0 && t.process.Lost(from) == nil:
		t.pausers[from] = struct{}{}
	default:
		delete(t.pausers, from)
	}
	t.update()
	return nil
}

func (t *Throttle) update() {
	shut := t.congested || len(t.pausers) > 0
	opens := t.Shut.Load() && !shut
	if t.Shut.Store(shut); !opens {
		return
	}
	for _, c := range t.consumers {
		c.Rouse()
	}
}

// Fill returns the largest backlog so far.
func (t *Throttle) Fill() trace.Fill { return trace.Fill{Peak: t.peak, Limit: MaxBacklog} }

// Describe says why the rank takes no pushed records, and for whom its emitted ones wait.
func (in *Initiator) Describe() (lines []string) {
	t := in.Throttle
	if t.congested {
		var longest *Stream
		for _, s := range in.streams {
			if s.unbounded && (longest == nil || s.requests.Len() > longest.requests.Len()) {
				longest = s
			}
		}
		lines = append(lines, fmt.Sprintf("takes no pushed records: %d KiB of emitted ones wait, most for %v", t.backlog>>10, longest))
	}
	if len(t.pausers) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(t.pausers)))
		lines = append(lines, fmt.Sprintf("takes no pushed records: too many of those that it caused wait in %s", t.process.Name(first)))
	}
	return lines
}
