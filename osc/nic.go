package osc

import "github.com/gorun-hpc/mpi/internal/window"

// NICAtomics lets Accumulate, GetAccumulate, FetchOp, CompareSwap and Scatter use the network's own
// atomics, which need no CPU at the target. It takes effect only if every rank passes it, the elements
// are aligned words of 4 or 8 bytes, and one transport's atomics reach every rank's part from every rank.
// Then all of the window's updates use them, also within a host; otherwise none does.
func NICAtomics() Option { return func(o *window.Options) { o.NICAtomics = true } }
