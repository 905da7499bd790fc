package dpu

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A Conn sends requests for one client to its worker. They start in order, and
// their data may be reused as soon as a call returns. Flush reports their failures.
type Conn struct {
	w    *Worker
	rank int
	conn *client.Conn
}

// Flags modify a request.
type Flags uint8

// Fence holds a request, and those behind it, until the earlier ones have taken effect.
const Fence Flags = 1

// Flags go on the wire as they are, so this fails to compile unless the two constants agree.
var _ = [1]struct{}{}[Fence-Flags(wire.Fence)]

// A Tail is an aligned uint64 in the client's memory that holds the address of the next free byte.
// Its owner sets it, to a Region's Address at first, and may do so again whenever no append is under way.
type Tail struct {
	// Address is where the tail itself lies, in the region PointerKey. The tail points into the region DataKey.
	Address, PointerKey, DataKey uint64
}

// A Write is one part of a scatter.
type Write struct {
	// Address is where Data goes, in the region Key.
	Address, Key uint64
	Data         []byte
}

// Connect returns the connection to a rank's client. It does not wait, and lasts until w is closed.
func (w *Worker) Connect(rank int, client uint64) (*Conn, error) { return w.connect(rank, client) }

// connect is apart from Connect, whose parameter hides package client.
func (w *Worker) connect(rank int, id uint64) (*Conn, error) {
	c := &Conn{w: w, rank: rank}
	err := w.locked(func(d *client.Domain) (err error) {
		c.conn, err = d.Connect(rank, id)
		return err
	})
	if err != nil {
		return nil, wrap.Rank("Connect to", rank, err)
	}
	return c, nil
}

func (c *Conn) locked(op string, flags Flags, f func() error) error {
	if c == nil {
		return wrap.Op(op+" a rank", errNil)
	}
	return wrap.Rank(op, c.rank, c.w.locked(func(d *client.Domain) error {
		if flags&^Fence != 0 {
			return fmt.Errorf("unknown flags %#x", uint8(flags))
		}
		if err := d.Err(); err != nil {
			return err
		}
		return f()
	}))
}

// Append stores data, whole, where the tail points, and then advances the tail.
func (c *Conn) Append(ctx context.Context, data []byte, tail Tail, flags Flags) error {
	return c.locked("Append to", flags, func() error {
		if err := stage.Refuse(data); err != nil {
			return err
		}
		return c.conn.Append(ctx, wire.Tail(tail), data, wire.Flags(flags))
	})
}

// Scatter makes all of the writes or none. Together they may take 32 KiB, where each counts as its data plus 24 bytes.
func (c *Conn) Scatter(ctx context.Context, writes []Write, flags Flags) error {
	return c.locked("Scatter to", flags, func() error {
		for i := range writes {
			if err := stage.Refuse(writes[i].Data); err != nil {
				return err
			}
		}
		return c.conn.Scatter(ctx, len(writes), func(i int) wire.IOV { return wire.IOV(writes[i]) }, wire.Flags(flags))
	})
}

// Flush waits until all earlier requests have taken effect, and returns the first failure since the previous Flush.
// A rank's Conns to one client share their failures: each that has unflushed requests gets them.
func (c *Conn) Flush(ctx context.Context) error {
	return c.locked("Flush to", 0, func() error { return c.conn.Flush(ctx) })
}
