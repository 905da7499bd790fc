package window

import (
	"context"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/procedure"
)

var errNilProcedure = errors.New("nil procedure")

// callTarget checks a call of a procedure, and is then like residentTarget. For noRank it returns nil and no error.
func (w *Window) callTarget(ctx context.Context, p *procedure.Procedure, rank int) (*target, error) {
	m, err := w.member(rank)
	switch {
	case p == nil:
		return nil, errNilProcedure
	case p.Err() != nil:
		return nil, fmt.Errorf("%v: %w", p, p.Err())
	case err != nil:
		return nil, err
	case !w.resident:
		return nil, fmt.Errorf("%v needs a resident window: pass osc.Resident() to Allocate", p)
	case m == nil:
		return nil, nil
	}
	t, err := w.residentTarget(ctx, rank)
	if err != nil {
		return nil, err
	}
	if err := t.streams[Pushed].Carries(p); err != nil {
		t.leaveAndUnlock()
		return nil, err
	}
	return t, nil
}

// Send has a procedure run on a rank's part for n arguments. Its fast path copies them into the open pack.
func (w *Window) Send(ctx context.Context, p *procedure.Procedure, args []byte, n, rank int) error {
	if err := NeedHost(args, nil); err != nil {
		return err
	}
	if m := w.at(rank); m != nil && p != nil && (progress.Endless(ctx) || progress.Err(ctx) == nil) && w.engine.TryLock() {
		if m.sending != nil {
			if room, ok := m.sending.TrySend(p, n); ok {
				copy(room, args)
				w.engine.Unlock()
				return nil
			}
		}
		w.engine.Unlock()
	}
	t, err := w.callTarget(ctx, p, rank)
	if t == nil {
		return err
	}
	defer t.leaveAndUnlock()
	t.m.sending = t.streams[Pushed]
	return t.m.sending.Send(ctx, client.Calls{Procedure: p, From: w.comm.Rank(), Count: n}, args)
}

// Call is Send that waits for the results, for which the caller has made room.
func (w *Window) Call(ctx context.Context, p *procedure.Procedure, args, results []byte, n, rank int) error {
	if err := NeedHost(args, results); err != nil {
		return err
	}
	t, err := w.callTarget(ctx, p, rank)
	if t == nil {
		return err
	}
	defer t.leaveAndUnlock()
	return t.access(ctx, args, results, func(a client.Access, args, results []byte) client.Access {
		a.Call(client.Calls{Procedure: p, From: w.comm.Rank(), Count: n}, args, results)
		return a
	})
}

// StartCall starts a Call.
func (w *Window) StartCall(p *procedure.Procedure, args, results []byte, n, rank int) (Request, error) {
	if err := NeedHost(args, results); err != nil {
		return Request{}, err
	}
	t, err := w.callTarget(context.Background(), p, rank)
	if t == nil {
		return Request{}, err
	}
	defer t.leaveAndUnlock()
	return t.startAccess(func(a client.Access) client.Access {
		a.Call(client.Calls{Procedure: p, From: w.comm.Rank(), Count: n}, apart(args, results), results)
		return a
	})
}
