package dpu

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A Client is a set of this rank's regions, and of the initiators that may append and scatter into them.
type Client struct {
	w *Worker
	c *client.DomainClient
}

// A Region is registered memory. It holds no pointers, so it can be sent to initiators as it is.
type Region struct {
	// Key names the region to the worker.
	Key uint64
	// Address is the address of the region's first byte in its owner's memory, and Size is in bytes.
	Address uint64
	Size    int
}

// A Queue is one admission of an initiator, from [Client.CreateQueue]. It holds no data, unlike a queue of package osc.
type Queue uint64

// NewClient makes a client of this rank's worker.
func (w *Worker) NewClient(ctx context.Context) (*Client, error) {
	c := &Client{w: w}
	err := w.locked(func(d *client.Domain) (err error) {
		c.c, err = d.NewClient(ctx)
		return err
	})
	if err != nil {
		return nil, wrap.Op("NewClient", err)
	}
	return c, nil
}

func (c *Client) locked(op string, f func() error) error {
	if c == nil {
		return wrap.Op(op, errNil)
	}
	return wrap.Op(op, c.w.locked(func(*client.Domain) error { return f() }))
}

// ID returns the number by which initiators name the client. It is 0 if c is nil.
func (c *Client) ID() uint64 {
	if c == nil || c.c == nil {
		return 0
	}
	return c.c.ID()
}

// CreateQueue admits the initiator with the given address: see [Worker.RankAddress].
func (c *Client) CreateQueue(ctx context.Context, initiator []byte) (Queue, error) {
	var id uint64
	err := c.locked("CreateQueue", func() (err error) {
		if err = stage.Refuse(initiator); err == nil {
			id, err = c.c.CreateQueue(ctx, initiator)
		}
		return err
	})
	return Queue(id), err
}

// DestroyQueue undoes CreateQueue. An initiator left without a queue gets ErrNotAdmitted.
func (c *Client) DestroyQueue(ctx context.Context, q Queue) error {
	return c.locked("DestroyQueue", func() error { return c.c.DestroyQueue(ctx, uint64(q)) })
}

// Register lets the client's initiators write to buf.
func Register[T any](ctx context.Context, c *Client, buf []T) (Region, error) {
	if _, err := datatype.Of[T](); err != nil {
		return Region{}, wrap.Op("Register", err)
	}
	var r Region
	err := c.locked("Register", func() error {
		b := raw.Bytes(buf)
		if err := stage.Refuse(b); err != nil {
			return err
		}
		key, err := c.c.Register(ctx, b)
		if err == nil {
			r = Region{key, raw.Address(b), len(b)}
		}
		return err
	})
	return r, err
}

// Deregister undoes Register. It waits for the requests that have reached the worker; later ones get ErrUnknownRegion.
// Even if ctx ends, the memory is not touched afterwards, unless the error is mpi.ErrMemoryInUse.
func (c *Client) Deregister(ctx context.Context, r Region) error {
	return c.locked("Deregister", func() error { return c.c.Deregister(ctx, r.Key) })
}

// Close deregisters the client's regions, as Deregister does, and removes it.
func (c *Client) Close(ctx context.Context) error {
	return c.locked("Close", func() error { return c.c.Close(ctx) })
}
