package coll

import (
	"context"
	"runtime"

	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A Table has a row of bytes from each member of a group. Unless it is small, the members of a host share one copy. It
// never changes, needs no lock, and is freed by the garbage collector.
type Table struct {
	// rows has to be kept alive while it is read: see shm.UnmapAfter.
	rows   *[]byte
	width  int
	shared bool
}

// maxPrivateTable is the size up to which a copy for each member costs less than mapping a shared one.
const maxPrivateTable = 8 << 10

// Read copies the start of a member's row to dst.
func (t Table) Read(dst []byte, rank int) {
	copy(dst, (*t.rows)[rank*t.width:][:t.width])
	runtime.KeepAlive(t.rows)
}

// Width returns the length of a row.
func (t Table) Width() int { return t.width }

// Shared reports whether this member's copy lies in shared memory.
func (t Table) Shared() bool { return t.shared }

// NewTable gathers the members' rows, which must be equally long. It waits. The table is valid if the call is good.
func NewTable(c *Call, row []byte) Table {
	t := Table{rows: new([]byte), width: len(row)}
	if !c.OK() {
		return t
	}
	r, size := c.layout().rootedAt(0), c.Size()*len(row)
	share := len(r.local) > 1 && size > maxPrivateTable
	if share {
		c.unlocked(shm.Collect)
	}
	var handle []byte
	var all blocks
	if r.leads() {
		if share {
			var withdraw func()
			handle, withdraw = t.create(c, size)
			defer withdraw()
		}
		t.ensureMemory(size)
		all = equalBlocks(c.bind(*t.rows), c.Size())
	}
	c.collect(r.layout, r.lead, c.bind(row), len(row), func(member int) span { return all.at(int(r.local[member])) })
	if r.leads() && r.hosts() > 1 {
		c.allgatherHosts(&r, all)
	}
	if (!share || !t.share(c, &r, handle, size)) && c.OK() {
		t.ensureMemory(size)
		c.stream(r.layout, r.lead, c.bind(*t.rows))
	}
	if c.Wait() && t.shared {
		shm.Protect(*t.rows)
	}
	return t
}

func (t *Table) ensureMemory(size int) {
	if *t.rows == nil {
		*t.rows = make([]byte, size)
	}
}

func (t *Table) use(mapping []byte) {
	*t.rows, t.shared = mapping, true
	shm.UnmapAfter(t.rows, func() { shm.Unmap(mapping) })
}

// create puts the leader's table in shared memory, if it can. The handle is valid until withdraw.
func (t *Table) create(c *Call, size int) (handle []byte, withdraw func()) {
	segment, err := shm.Create("table", size)
	if err != nil {
		return nil, func() {}
	}
	t.use(segment.Bytes)
	handle = c.Process.Export(segment.File)
	return handle, func() {
		shm.Unexport(handle)
		segment.CloseFile()
	}
}

// share has the members of the host map the leader's table. It reports false if the leader has no handle for that.
//
// Only the leader waits for the others' answers, and sends its table to any that could not map it. Such a member must
// not fail the call: if the leader has died, the news of that is the better cause.
func (t *Table) share(c *Call, r *rooted, exported []byte, size int) bool {
	var handle [shm.HandleSize]byte
	copy(handle[:], exported)
	c.stream(r.layout, r.lead, c.bind(handle[:]))
	if !c.Wait() || handle == [shm.HandleSize]byte{} {
		return false
	}
	if r.leads() {
		lacking := make([]byte, len(r.local))
		answers, rows := c.bind(lacking), c.bind(*t.rows)
		c.collect(r.layout, r.lead, answers.part(r.self, 1), 1, func(member int) span { return answers.part(member, 1) })
		c.Wait()
		for member, lacks := range lacking {
			if lacks != 0 {
				c.send(int(r.local[member]), rows)
			}
		}
		return true
	}
	mapping, err := c.importSegment(handle[:], size)
	lacks := []byte{0}
	if err == nil {
		t.use(mapping)
	} else {
		lacks[0] = 1
		t.ensureMemory(size)
		c.receive(r.leader(r.host), c.bind(*t.rows))
	}
	c.collect(r.layout, r.lead, c.bind(lacks), 1, nil)
	return true
}

// importTable is a variable because tests have no other way to fail it on just one member.
var importTable = shm.ImportContext

// importSegment maps another member's segment. It waits for that member without the lock, until the call fails.
func (c *Call) importSegment(handle []byte, size int) (mapping []byte, err error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	// No message matches this receive, so only the call's failure completes it.
	failure := c.Context.Receive(c.Process.Self, c.pattern(c.Rank), nil)
	failure.Notify(progress.CompletionFunc(func(error) { cancel() }))
	c.unlocked(func() { mapping, err = importTable(ctx, handle, size) })
	failure.Cancel(context.Canceled)
	failure.Free()
	c.Fail(progress.Err(c.ctx))
	return mapping, err
}
