package osc

import (
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/osc/internal/queue"
	"github.com/gorun-hpc/mpi/osc/internal/window"
)

// An Option adjusts a window or a queue. A nil Option does nothing.
type Option func(*config)

type config struct {
	window    window.Options
	queueSize int
}

// NICAtomics lets Accumulate, GetAccumulate, FetchOp, CompareSwap and Scatter use the network's own
// atomics, which need no CPU at the target. It takes effect only if every rank passes it, the elements
// are aligned words of 4 or 8 bytes, and one transport's atomics reach every rank's part from every rank.
// Then all of the window's updates use them, also within a host; otherwise none does.
func NICAtomics() Option { return func(c *config) { c.window.NICAtomics = true } }

// Resident puts each part of a window from Allocate in the memory of its rank's DPU worker, so that no operation on it
// involves that rank. Every rank passes it. The owner reads its part with Get, like everybody else: Local is empty, View
// is ErrNotMapped, and Append is an error. Procedures (see [NewProc]) need such a window, and NICAtomics has no effect on one.
func Resident() Option { return func(c *config) { c.window.Resident = true } }

// QueueSize sets how many bytes of pushed records this rank's queue holds, and how many of emitted ones.
// The default is 4 MiB, and the least 256 bytes.
// A record may be larger than that. Windows ignore the option.
func QueueSize(bytes int) Option { return func(c *config) { c.queueSize = bytes } }

// configure completes base with the element type and the options.
func configure[T any](base window.Options, opts []Option) config {
	c := config{window: base, queueSize: queue.DefaultSize}
	c.window.Type, c.window.Invalid = datatype.Of[T]()
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	return c
}
