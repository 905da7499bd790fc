package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A plainKey names a plain stream. That is stream 0, whose requests have the layouts of the upstream protocol. A rank
// has one for each client, and all its Conns to that client share it.
type plainKey struct {
	worker btl.PeerID
	client uint64
}

// flushShift is where a flush's id holds the id of its stream. Upstream's reply to a flush carries nothing else.
const flushShift = 40

// MaxScatter bounds the payload of a plain scatter.
const MaxScatter = 32 << 10

func (in *Initiator) openPlain(owner, worker btl.PeerID, client uint64) (*Stream, error) {
	s, err := in.Open(owner, worker, Target{Client: client}, StreamOptions{})
	if err != nil {
		return nil, err
	}
	key := plainKey{s.worker.ID, client}
	if shared := in.plain[key]; shared != nil {
		s.Close()
		s = shared
		// A closed stream that still has requests under way is taken up again, because the worker knows only one.
		if s.users == 0 && !s.peerFailed {
			s.err, s.report = nil, Report{}
		}
	} else {
		s.number, in.plain[key] = 0, s
	}
	s.users++
	return s, nil
}

func (s *Stream) closePlain() {
	s.users--
	if s.users == 0 {
		s.Close()
	}
}

// A Conn is one user of a plain stream.
type Conn struct {
	stream *Stream
	// unflushed says that the Conn may have requests that none of its own flushes has covered. losses is the value of
	// Stream.losses before those requests.
	unflushed bool
	losses    uint64
}

// issue notes that the Conn is about to send a request, and returns the stream.
func (c *Conn) issue() *Stream {
	if !c.unflushed {
		c.unflushed, c.losses = true, c.stream.losses
	}
	return c.stream
}

// Append sends one append, and returns once the data has been copied.
func (c *Conn) Append(ctx context.Context, tail wire.Tail, data []byte, flags wire.Flags) error {
	s := c.issue()
	req := wire.Request{Op: wire.Append, Flags: flags, Tail: tail}
	if wire.AppendSize+len(data) > s.worker.MaxMessage() {
		return s.appendLarge(ctx, req, data)
	}
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	buffer := pool.Clone(data)
	s.submit(&request{Request: req, first: buffer.Bytes, buffer: buffer, work: trace.Count{Ops: 1, Bytes: int64(len(data))}})
	s.hold()
	return nil
}

// Scatter sends one scatter of count writes, which item yields.
func (c *Conn) Scatter(ctx context.Context, count int, item func(int) wire.IOV, flags wire.Flags) error {
	s := c.issue()
	size := count * wire.IOVSize
	for i := range count {
		size += len(item(i).Data)
	}
	if limit := min(MaxScatter, s.worker.MaxMessage()-wire.ScatterSize); size > limit {
		return fmt.Errorf("%d writes take %d bytes, and a scatter holds %d", count, size, limit)
	}
	if err := s.awaitRoom(ctx); err != nil {
		return err
	}
	buffer := pool.NewBuffer(size)
	payload := buffer.Bytes[:0]
	for i := range count {
		payload = item(i).Append(payload)
	}
	r := request{Request: wire.Request{Op: wire.Scatter, Flags: flags, Count: uint64(count)}, first: payload, buffer: buffer}
	r.work.Add(count, size-count*wire.IOVSize)
	s.submit(&r)
	s.hold()
	return nil
}

// Flush waits until all that was sent has taken effect, and returns the first refusal since the previous flush.
// A refusal does not say whose request it was, so every Conn that had one unflushed gets it.
func (c *Conn) Flush(ctx context.Context) error {
	s := c.issue()
	s.dirty = true
	ticket := s.StartFlush()
	ticket.losses = c.losses
	report, err := s.AwaitFlush(ctx, ticket)
	if err == nil {
		c.unflushed, c.losses = s.unconfirmed(), s.losses
	}
	return cmp.Or(err, report.Err)
}
