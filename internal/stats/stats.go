// Package stats holds the counters that gorun --stats prints.
package stats

// A Count tallies operations of one kind.
type Count struct {
	Ops, Bytes int64
}

// Add records ops operations that moved the given bytes in all.
func (c *Count) Add(ops, bytes int) {
	c.Ops += int64(ops)
	c.Bytes += int64(bytes)
}

// A Row is one counter with its labels.
type Row struct {
	// Transport names the module that carried the operations.
	Transport string
	// Op names the operation: "send", "put", "append" and so on.
	Op string
	// How is "native" or "emulated" for one-sided operations, the protocol for sends, or empty.
	How string
	Count
}

// A Report is what one process counted. Rows with equal labels add up.
type Report struct {
	// Issued lists what the process started.
	Issued []Row
	// Executed lists what its DPU worker did for others. A rank has such rows only with --dpu off.
	Executed []Row
}
