package trace

// A Count tallies operations of one kind.
type Count struct {
	Ops, Bytes int64
}

// Add records ops operations that moved the given bytes in all.
func (c *Count) Add(ops, bytes int) {
	c.Ops += int64(ops)
	c.Bytes += int64(bytes)
}

// A StatsRow is one counter with its labels.
type StatsRow struct {
	// Transport names the module that carried the operations.
	Transport string
	// Op names the operation: "send", "put", "append" and so on.
	Op string
	// How is "native" or "emulated" for one-sided operations, the protocol for sends, or empty.
	How string
	Count
}

// Stats is what one process counted. Rows with equal labels add up.
type Stats struct {
	// Issued lists what the process started.
	Issued []StatsRow
	// Executed lists what its DPU worker did for others. A rank has such rows only if the worker is inside it.
	Executed []StatsRow
	// Flows has the same operations as Issued, broken down by target.
	Flows []Flow `json:",omitempty"`
	// Stalls says for whom a rank's appends, scatters and pushes had to wait.
	Stalls []Stall `json:",omitempty"`
	// Queues is zero unless the rank has had a queue.
	Queues QueueLoad `json:",omitzero"`
	// Buffer is that of the worker's requests. A rank has one only if the worker is inside it.
	Buffer Fill `json:",omitzero"`
	// Shards has the threads of a worker that is not inside a rank.
	Shards []Shard `json:",omitempty"`
}

// Counters hands out counters by their labels. Its zero value is empty.
type Counters struct {
	counts map[peerCounter]*Count
	// rows has the counters that are not kept by peer. There are so few that a scan is faster than a map.
	rows []*StatsRow
}

type peerCounter struct {
	peer               int
	transport, op, how string
}

// Counter returns the counter with the given labels. Callers on a fast path keep it.
func (t *Counters) Counter(transport, op, how string) *Count {
	for _, r := range t.rows {
		if r.Transport == transport && r.Op == op && r.How == how {
			return &r.Count
		}
	}
	r := &StatsRow{Transport: transport, Op: op, How: how}
	t.rows = append(t.rows, r)
	return &r.Count
}

// To is like Counter, but counts only the operations whose target is the given peer.
func (t *Counters) To(peer int, transport, op, how string) *Count {
	k := peerCounter{peer, transport, op, how}
	c := t.counts[k]
	if c == nil {
		if t.counts == nil {
			t.counts = map[peerCounter]*Count{}
		}
		c = new(Count)
		t.counts[k] = c
	}
	return c
}

// AddRows adds another set's rows to the counters with the same labels.
func (t *Counters) AddRows(rows []StatsRow) {
	for _, r := range rows {
		t.Counter(r.Transport, r.Op, r.How).Add(int(r.Ops), int(r.Bytes))
	}
}

// Rows returns the counters that have counted something, summed over the peers.
func (t *Counters) Rows() []StatsRow {
	var sums Counters
	for _, r := range t.rows {
		*sums.Counter(r.Transport, r.Op, r.How) = r.Count
	}
	for k, c := range t.counts {
		sums.Counter(k.transport, k.op, k.how).Add(int(c.Ops), int(c.Bytes))
	}
	var rows []StatsRow
	for _, r := range sums.rows {
		if r.Ops != 0 {
			rows = append(rows, *r)
		}
	}
	return rows
}
