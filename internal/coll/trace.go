package coll

import "github.com/gorun-hpc/mpi/internal/trace"

// traceBegin records a blocking call as a span, and the start of a nonblocking one as a mark.
func (c *Call) traceBegin(r *trace.Recorder) {
	if c.request != nil {
		r.Mark(c.event())
	} else {
		c.span = r.Begin(c.event())
	}
}

// event describes a collective by its root and by the length that its members agree on.
func (c *Call) event() trace.Event {
	e := trace.Named(c.name())
	e.Detail = c.Context.Name
	switch c.sig.Kind {
	case KindBcast, KindReduce, KindGather, KindGatherv, KindScatter, KindScatterv, KindBcastValue, KindGatherValue, KindScatterValue:
		if uint(c.sig.Root) < uint(len(c.Members)) {
			e.Peer = int64(c.Members[c.sig.Root])
		}
	}
	switch c.sig.Kind {
	case KindBcast, KindReduce, KindAllreduce, KindReduceScatter, KindScan, KindExscan, KindGather, KindScatter, KindAllgather, KindAlltoall:
		if c.sig.Type != nil {
			e.Bytes = int64(c.sig.Len * c.sig.Type.Size)
		}
	}
	return e
}
