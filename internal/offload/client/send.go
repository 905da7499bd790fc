package client

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/offload/procedure"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
)

// TrySend adds count calls to the open pack if that is the procedure's and has room, and returns their arguments for the
// caller to fill before it lets go of the lock.
func (s *Stream) TrySend(p *procedure.Procedure, count int) (args []byte, ok bool) {
	pack := &s.scatters
	if pack.calls.Procedure != p || count > pack.spareCalls {
		return nil, false
	}
	at := len(pack.entries)
	pack.entries = pack.entries[:at+count*p.ArgSize]
	pack.calls.Count, pack.spareCalls = pack.calls.Count+count, pack.spareCalls-count
	return pack.entries[at:], true
}

// Send has a procedure, which the stream Carries, run for each argument. It returns once they have been copied.
func (s *Stream) Send(ctx context.Context, c Calls, args []byte) error {
	p := c.Procedure
	for c.Count > 0 {
		n := min(c.Count, s.scatters.spareCalls)
		if room, ok := s.TrySend(p, n); ok && n > 0 {
			c.Count, args = c.Count-n, args[copy(room, args):]
			continue
		}
		opened, err := s.openScatters(ctx, p.ArgSize)
		if err != nil {
			return err
		}
		if pack := &s.scatters; opened {
			pack.calls = Calls{Procedure: p, From: c.From}
			pack.spareCalls = min(cap(pack.entries)/max(p.ArgSize, 1), wire.MaxCalls)
		}
	}
	return nil
}
