package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A Client issues RDMO commands on behalf of one client id.
type Client struct {
	port *Port
	ID   uint64
}

// Client returns the client with the given id, which no other rank of this worker may use. Its first command has to be
// ClientInit.
func (p *Port) Client(id uint64) *Client { return &Client{p, id} }

// A refusal is an error that a worker has reported, with the worker's own text.
type refusal struct {
	text  string
	cause error
}

func (r *refusal) Error() string { return "DPU worker: " + r.text }
func (r *refusal) Unwrap() error { return r.cause }

// Start issues a command. done is called exactly once; the notification's blob is only lent.
func (c *Client) Start(cmd wire.Command, done func(wire.Notification, error)) {
	var room [wire.CommandSize]byte
	c.port.Send(wire.PluginRDMO, c.ID, cmd.Append(room[:0]), func(body []byte, err error) {
		n, parseErr := wire.ParseNotification(body)
		if err != nil && len(n.Blob) > 0 {
			err = &refusal{string(n.Blob), err}
		}
		done(n, cmp.Or(err, parseErr))
	})
}

// Do issues a command and returns the id in its notification.
// If ctx ends first, the command may still be executed, and then late is called with that id.
func (c *Client) Do(ctx context.Context, cmd wire.Command, late func(id uint64)) (id uint64, err error) {
	err = c.ask(ctx, cmd, func(n wire.Notification, abandoned bool) error {
		id = n.ID
		if abandoned && late != nil {
			late(id)
		}
		return nil
	})
	return id, err
}

// ask issues a command and waits for it. If the command succeeds, take is given its notification, even after the wait
// has been abandoned.
func (c *Client) ask(ctx context.Context, cmd wire.Command, take func(n wire.Notification, abandoned bool) error) error {
	var answered progress.Counter
	answered.Add(1)
	abandoned := false
	c.Start(cmd, func(n wire.Notification, err error) {
		if err == nil {
			err = take(n, abandoned)
		}
		answered.Complete(err)
	})
	err := c.port.await(ctx, &answered)
	abandoned = true
	return err
}

// InitCommand returns the command that makes the client known to the worker.
func (c *Client) InitCommand() wire.Command {
	return wire.Command{Type: wire.ClientInit, ID: c.ID, Address: c.port.process.Address()}
}

// RegisterCommand returns the command that registers a region, with a handle if its memory can be mapped.
func RegisterCommand(r *bml.Region) wire.Command {
	return wire.Command{
		Type: wire.RegionRegister, Base: r.Base(), Length: uint64(len(r.Memory.Bytes)),
		Key: r.Key, Handle: r.Handle(),
	}
}

// Register gives the worker a region, and returns the worker's handle for it.
func (c *Client) Register(ctx context.Context, r *bml.Region) (uint64, error) {
	handle, err := c.Do(ctx, RegisterCommand(r), func(handle uint64) {
		c.Start(wire.Command{Type: wire.RegionDeregister, ID: handle}, func(wire.Notification, error) {})
	})
	if err != nil {
		return 0, fmt.Errorf("register memory: %w", err)
	}
	return handle, nil
}
