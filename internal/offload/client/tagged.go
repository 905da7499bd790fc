package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A mapping is memory that the worker has for tagged messages.
type mapping struct {
	region *bml.Region
	// id is the worker's name for the mapping. It is 0 while the memory is being mapped or unmapped.
	id uint64
}

var errNotMapped = errors.New("the buffer is not mapped")

// command issues a command of the tag plugin, and returns its number. done is called exactly once.
func (d *Domain) command(cmd *wire.TagCommand, done func(wire.TagNotification, error)) uint64 {
	return d.port.Send(wire.PluginTag, d.mailbox, cmd.Append(nil), func(body []byte, err error) {
		n, parseErr := wire.ParseTagNotification(body)
		done(n, cmp.Or(err, parseErr))
	})
}

// Map gives the worker memory from which to send and into which to receive.
func (d *Domain) Map(ctx context.Context, b []byte) error {
	region, err := d.expose(b)
	if err != nil {
		return err
	}
	m, wanted := &mapping{region: region}, true
	d.mappings = append(d.mappings, m)
	described := RegisterCommand(region)
	cmd := wire.TagCommand{Type: wire.MemoryMap, Buffer: described.Base, Count: described.Length, Key: described.Key, Handle: described.Handle}
	answered := new(progress.Counter)
	answered.Add(1)
	d.command(&cmd, func(n wire.TagNotification, err error) {
		m.id = n.Mapping
		if err != nil {
			d.drop(m)
		} else if !wanted {
			d.unmap(m, func(error) {})
		}
		answered.Complete(err)
	})
	err = d.port.await(ctx, answered)
	wanted = false
	return err
}

// Unmap undoes Map of the same memory, once the messages that use it are done.
func (d *Domain) Unmap(ctx context.Context, b []byte) error {
	i := slices.IndexFunc(d.mappings, func(m *mapping) bool { return m.holds(b) && len(b) == len(m.region.Memory.Bytes) })
	if d.closed || i < 0 {
		return cmp.Or(d.Err(), errNotMapped)
	}
	answered := new(progress.Counter)
	answered.Add(1)
	d.unmap(d.mappings[i], answered.Complete)
	return d.port.await(ctx, answered)
}

func (d *Domain) unmap(m *mapping, done func(error)) {
	cmd := wire.TagCommand{Type: wire.MemoryUnmap, Mapping: m.id}
	m.id = 0
	d.command(&cmd, func(_ wire.TagNotification, err error) {
		if errors.Is(err, btl.ErrMemoryInUse) {
			d.inUse = btl.ErrMemoryInUse
		}
		d.drop(m)
		done(err)
	})
}

func (d *Domain) drop(m *mapping) {
	m.region.Close()
	d.mappings = slices.DeleteFunc(d.mappings, func(other *mapping) bool { return other == m })
}

func (m *mapping) holds(b []byte) bool {
	return m.id != 0 && btl.CheckRange(int(raw.Address(b)-m.region.Base()), len(b), len(m.region.Memory.Bytes)) == nil
}

// describe names a buffer in a command: by its mapping if it has one, and otherwise as inline.
func (d *Domain) describe(cmd *wire.TagCommand, b []byte) error {
	cmd.Count = uint64(len(b))
	if i := slices.IndexFunc(d.mappings, func(m *mapping) bool { return m.holds(b) }); i >= 0 && len(b) > 0 {
		cmd.Buffer, cmd.Mapping = raw.Address(b), d.mappings[i].id
		return nil
	}
	if limit := min(wire.MaxInline, d.process.Peer(d.port.Worker).MaxMessage()-wire.EnvelopeSize-wire.TagCommandSize); len(b) > limit {
		return cmp.Or(d.process.Lost(d.port.Worker), fmt.Errorf("%w, and its %d bytes exceed the %d that can travel inline", errNotMapped, len(b), limit))
	}
	return nil
}

// A Request is a tagged send or receive that the worker is carrying out.
type Request struct {
	domain *Domain
	cmd    wire.TagCommand
	number uint64
	// to is a send's destination.
	to member
	// cancelled is the reason why the worker was asked to cancel.
	cancelled error

	done     bool
	answered progress.Signal
	result   wire.TagNotification
	err      error
}

// Send starts sending to a member.
func (d *Domain) Send(b []byte, rank int, tag, context uint64) (*Request, error) {
	m, err := d.member(rank)
	r := &Request{domain: d, to: m, cmd: wire.TagCommand{Type: wire.TagSend, Context: context, Tag: tag, Worker: uint64(m.worker), Mailbox: m.mailbox}}
	err = cmp.Or(err, d.process.Lost(m.rank), d.describe(&r.cmd, b))
	if err != nil {
		return nil, err
	}
	if r.cmd.Mapping == 0 {
		r.cmd.Data = b
	}
	d.port.introduce(m.worker)
	r.start(nil)
	return r, nil
}

// Receive starts receiving a message whose tag agrees with the given one in the bits of mask.
func (d *Domain) Receive(b []byte, tag, mask, context uint64) (*Request, error) {
	r := &Request{domain: d, cmd: wire.TagCommand{Type: wire.TagReceive, Context: context, Tag: tag, Mask: mask}}
	if err := cmp.Or(d.Err(), d.describe(&r.cmd, b)); err != nil {
		return nil, err
	}
	r.start(b)
	if d.lost != nil {
		r.cancel(d.lost)
	}
	return r, nil
}

func (r *Request) start(into []byte) {
	r.domain.requests[r] = struct{}{}
	r.number = r.domain.command(&r.cmd, func(n wire.TagNotification, err error) {
		if errors.Is(err, wire.ErrCancelled) {
			err = cmp.Or(r.cancelled, btl.ErrClosed)
		}
		copy(into, n.Data)
		n.Data = nil
		r.done, r.result, r.err = true, n, err
		delete(r.domain.requests, r)
		r.answered.Broadcast()
	})
	r.cmd.Data = nil
}

func (r *Request) cancel(cause error) {
	if !r.done && r.cancelled == nil {
		r.cancelled = cause
		r.domain.command(&wire.TagCommand{Type: wire.TagCancel, Request: r.number}, func(wire.TagNotification, error) {})
	}
}

// Done reports whether the request has its result.
func (r *Request) Done() bool {
	if !r.done {
		r.domain.process.Engine.Poll()
	}
	return r.done
}

// Wait returns the result. If ctx ends it cancels the request, and still waits to learn whether that came in time.
func (r *Request) Wait(ctx context.Context) (wire.TagNotification, error) {
	for !r.done {
		switch err := r.domain.process.Engine.Wait(ctx, &r.answered, r); {
		case err == nil || r.done:
		case errors.Is(err, btl.ErrClosed):
			return wire.TagNotification{}, err
		default:
			r.cancel(err)
			ctx = context.Background()
		}
	}
	return r.result, r.err
}

func (r *Request) String() string {
	if r.cmd.Type == wire.TagSend {
		return fmt.Sprintf("its DPU worker to send %d bytes with tag %#x", r.cmd.Count, r.cmd.Tag)
	}
	return fmt.Sprintf("its DPU worker to receive a message with tag %#x under mask %#x", r.cmd.Tag, r.cmd.Mask)
}
