package client

import (
	"context"
	"maps"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A DomainClient is a client that an application has made. It owns the registrations of its regions.
type DomainClient struct {
	client *Client
	domain *Domain
	// regions has the registered regions by the worker's handle.
	regions map[uint64]*bml.Region
	closed  bool
	// gone lists the counters to complete once the worker has forgotten a closed client.
	gone []*progress.Counter
}

// NewClient makes a client of this rank's worker.
func (d *Domain) NewClient(ctx context.Context) (*DomainClient, error) {
	if d.closed {
		return nil, btl.ErrClosed
	}
	c := &DomainClient{client: d.port.Client(d.port.newID()), domain: d, regions: map[uint64]*bml.Region{}}
	d.clients[c] = struct{}{}
	if _, err := c.client.Do(ctx, c.client.InitCommand(), nil); err != nil {
		c.destroy(new(progress.Counter))
		return nil, err
	}
	return c, nil
}

// ID returns the client's id.
func (c *DomainClient) ID() uint64 { return c.client.ID }

// CreateQueue admits the initiator with the given address.
func (c *DomainClient) CreateQueue(ctx context.Context, address []byte) (uint64, error) {
	if c.closed {
		return 0, btl.ErrClosed
	}
	return c.client.Do(ctx, wire.Command{Type: wire.QueueCreate, Address: address}, func(id uint64) {
		c.client.Start(wire.Command{Type: wire.QueueDestroy, ID: id}, func(wire.Notification, error) {})
	})
}

// DestroyQueue undoes CreateQueue.
func (c *DomainClient) DestroyQueue(ctx context.Context, id uint64) error {
	if c.closed {
		return btl.ErrClosed
	}
	_, err := c.client.Do(ctx, wire.Command{Type: wire.QueueDestroy, ID: id}, nil)
	return err
}

// Register gives the worker some memory, and returns the worker's handle for it.
func (c *DomainClient) Register(ctx context.Context, b []byte) (uint64, error) {
	if c.closed {
		return 0, btl.ErrClosed
	}
	region, err := c.domain.expose(b)
	if err != nil {
		return 0, err
	}
	handle, err := c.client.Register(ctx, region)
	if err == nil && c.closed {
		err = btl.ErrClosed
	}
	if err != nil {
		region.Close() // nobody has learnt the handle
		return 0, err
	}
	c.regions[handle] = region
	return handle, nil
}

// Deregister takes memory back, once the requests that the worker has for it are done.
func (c *DomainClient) Deregister(ctx context.Context, handle uint64) error {
	if c.closed {
		return btl.ErrClosed
	}
	var regions []*bml.Region
	if region := c.regions[handle]; region != nil {
		regions = append(regions, region)
	}
	delete(c.regions, handle)
	answered := new(progress.Counter)
	answered.Add(1)
	c.client.Start(wire.Command{Type: wire.RegionDeregister, ID: handle}, func(_ wire.Notification, err error) {
		for _, region := range regions {
			region.Close()
		}
		answered.Complete(err)
	})
	return c.client.port.awaitRelease(ctx, answered, regions)
}

// Close removes the client with its queues and regions.
func (c *DomainClient) Close(ctx context.Context) error {
	if c.closed {
		return btl.ErrClosed
	}
	gone, regions := new(progress.Counter), c.appendRegions(nil)
	c.destroy(gone)
	return c.client.port.awaitRelease(ctx, gone, regions)
}

// destroy starts removing the client, unless that is under way. gone counts the removal until the worker confirms it.
func (c *DomainClient) destroy(gone *progress.Counter) {
	gone.Add(1)
	c.gone = append(c.gone, gone)
	if c.closed {
		return
	}
	c.closed = true
	c.client.Start(wire.Command{Type: wire.ClientDestroy}, func(_ wire.Notification, err error) {
		for _, region := range c.regions {
			region.Close()
		}
		c.regions = nil
		delete(c.domain.clients, c)
		for _, gone := range c.gone {
			gone.Complete(err)
		}
	})
}

func (c *DomainClient) appendRegions(list []*bml.Region) []*bml.Region {
	return slices.AppendSeq(list, maps.Values(c.regions))
}
