package client

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// A Part is this rank's part of a resident window, which lies in its worker's memory.
type Part struct {
	// Target has only the client and Tail.DataKey.
	Target
	// Site is the worker's rma.Site for the part's lock.
	Site uint64
	logs *Logs
}

// Allocate has the worker make a part of size zeroed bytes. See wire.Command.Claim.
func (ls *Logs) Allocate(ctx context.Context, size, claim int) (*Part, error) {
	if err := ls.admit(ctx); err != nil {
		return nil, err
	}
	p := &Part{Target: Target{Client: ls.client.ID}, logs: ls}
	cmd := wire.Command{Type: wire.PartAllocate, Length: uint64(size), Claim: uint64(claim)}
	err := ls.client.ask(ctx, cmd, func(n wire.Notification, abandoned bool) error {
		if len(n.Blob) != 8 {
			return fmt.Errorf("%w: a part without a lock", btl.ErrProtocol)
		}
		p.Tail.DataKey, p.Site = n.ID, binary.LittleEndian.Uint64(n.Blob)
		if abandoned {
			p.Close(func(bool) {})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Close is like Log.Close. Nobody else has the memory, so inUse is false.
func (p *Part) Close(done func(inUse bool)) {
	p.logs.client.Start(wire.Command{Type: wire.RegionDeregister, ID: p.Tail.DataKey}, func(wire.Notification, error) { done(false) })
}
