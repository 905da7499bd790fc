// Package control carries the messages of packages boot and proto between the processes that run a job: gorun, its
// agents and the ranks. Both ends belong to one user and trust each other.
//
// Sending never blocks, so an order to stop cannot get stuck behind data.
// Whoever sends in bulk must therefore wait for acknowledgements.
package control

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// Register makes the types of the given values fit to be sent.
func Register(messages ...any) {
	for _, m := range messages {
		gob.RegisterName(reflect.TypeOf(m).String(), m)
	}
}

// A heartbeat shows that its sender is alive. With Pause set, any silence until the next one is expected.
type heartbeat struct{ Pause bool }

func init() { Register(heartbeat{}) }

// A Conn is one end of a stream of messages. One goroutine receives; any may send.
type Conn struct {
	inbox, outbox *pool.Inbox[any]
	written       chan struct{} // closed when the writer has stopped
	heard         atomic.Bool   // bytes arrived since the last look
	peerPaused    atomic.Bool   // the peer announced a pause
	paused        atomic.Bool   // this end did
}

// New starts a connection. It reads r until that fails, and closes w after Close.
func New(r io.Reader, w io.WriteCloser) *Conn {
	c := &Conn{inbox: pool.NewInbox[any](), outbox: pool.NewInbox[any](), written: make(chan struct{})}
	go c.read(r)
	go c.write(w)
	return c
}

// Send queues a message, which must not change afterwards.
// A broken connection shows in Receive.
func (c *Conn) Send(m any) { c.outbox.Add(m) }

// Receive waits for the next message.
func (c *Conn) Receive(ctx context.Context) (any, error) { return c.inbox.Take(ctx) }

// Then has f called once earlier messages have been written. f must not block.
func (c *Conn) Then(f func()) { c.outbox.Add(f) }

// Flush waits, no longer than limit, until earlier messages have been written
// and, after Close, the stream has been closed.
func (c *Conn) Flush(limit time.Duration) {
	done := make(chan struct{})
	c.Then(func() { close(done) })
	select {
	case <-done:
	case <-c.written:
	case <-time.After(limit):
	}
}

// Close hangs up once the queued messages have been written. It does not wait for that.
func (c *Conn) Close() { c.outbox.End(io.EOF) }

// MaxSilence returns how long a TCP connection that we cannot configure, such as ssh's, may be silent because of a cut
// shorter than timeout. The kernel doubles the pause between retransmissions, up to two minutes, so the first one
// after a cut may come as long after it as the cut has lasted.
func MaxSilence(timeout time.Duration) time.Duration { return timeout + min(timeout, 2*time.Minute) }

// KeepAlive sends heartbeats, and breaks the connection if the peer is silent for MaxSilence(timeout).
func (c *Conn) KeepAlive(timeout time.Duration) {
	// Counting ticks, not time, keeps a process that was itself stopped from blaming its peer.
	const ticks = 24
	limit := MaxSilence(timeout)
	go func() {
		ticker := time.NewTicker(max(limit/ticks, time.Millisecond))
		defer ticker.Stop()
		for silent := 0; silent <= ticks; silent++ {
			select {
			case <-ticker.C:
			case <-c.written:
				return
			}
			c.Send(heartbeat{Pause: c.paused.Load()})
			if c.heard.Swap(false) || c.peerPaused.Load() {
				silent = 0
			}
		}
		c.inbox.End(fmt.Errorf("no answer for %v", limit))
	}()
}

// Pause tells the peer whether to expect silence, as when this process is about to be suspended.
func (c *Conn) Pause(on bool) {
	c.paused.Store(on)
	c.Send(heartbeat{Pause: on})
}

func (c *Conn) read(r io.Reader) {
	dec := gob.NewDecoder(activityReader{r, &c.heard})
	for {
		var m any
		if err := dec.Decode(&m); err != nil {
			c.inbox.End(err)
			return
		}
		if beat, ok := m.(heartbeat); ok {
			c.peerPaused.Store(beat.Pause)
		} else {
			c.inbox.Add(m)
		}
	}
}

func (c *Conn) write(w io.WriteCloser) {
	defer close(c.written)
	defer w.Close()
	enc := gob.NewEncoder(w)
	var broken error
	for {
		m, err := c.outbox.Take(context.Background())
		if err != nil {
			return
		}
		// After a failed write the stream stays open: what the peer said last is still to be read.
		if f, ok := m.(func()); ok {
			f()
		} else if broken == nil {
			broken = enc.Encode(&m)
		}
	}
}

// An activityReader counts any byte as a sign of life, so that a long message on a slow link is not taken for silence.
type activityReader struct {
	io.Reader
	heard *atomic.Bool
}

func (r activityReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.heard.Store(true)
	return n, err
}
