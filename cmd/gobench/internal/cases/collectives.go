package cases

import "github.com/gorun-hpc/mpi"

// collective returns the workload that repeats a call on all ranks.
func collective(prepare, call func() error, check func(int) error) *workload {
	run := func(steps int) (err error) {
		for s := 0; s < steps && err == nil; s++ {
			err = call()
		}
		return err
	}
	return &workload{ops: 1, slowest: true, prepare: prepare, run: run, check: check}
}

func barrier(r *rank, _ int) (*workload, error) {
	return collective(nil, func() error { return r.world.Barrier(r.ctx) }, nothing), nil
}

// A shape says how a collective's blocks differ.
type shape int

const (
	distinct shape = iota // in content alone
	shared                // all receivers get the same block from a sender
	uneven                // in length too
)

// A movement is a rank's buffers for a collective that moves blocks.
type movement struct {
	*rank
	shape shape
	size  int
	// send[i] is the part of out for rank i, and recv[i] the part of in from rank i.
	out, in    []byte
	send, recv [][]byte
}

// newMovement takes the numbers of blocks that this rank sends and receives.
func newMovement(r *rank, size, sends, receives int, s shape) *movement {
	m := &movement{rank: r, shape: s, size: size}
	m.out, m.send = newBlocks(sends, func(to int) int { return m.blockLen(r.me, to) })
	m.in, m.recv = newBlocks(receives, func(from int) int { return m.blockLen(from, r.me) })
	return m
}

// newBlocks returns a buffer and its n consecutive parts.
func newBlocks(n int, length func(i int) int) (whole []byte, parts [][]byte) {
	total := 0
	for i := range n {
		total += length(i)
	}
	whole = newBuffer(total)
	for i, rest := 0, whole; i < n; i++ {
		parts, rest = append(parts, rest[:length(i)]), rest[length(i):]
	}
	return whole, parts
}

func (m *movement) blockLen(from, to int) int {
	if m.shape == uneven {
		return unevenLen(m.size, m.world.Size(), from, to)
	}
	return m.size
}

// unevenLen spreads a rank's blocks evenly around size, within half of it. They differ by whole words, so small
// blocks stay equal.
func unevenLen(size, ranks, from, to int) int {
	return size + (2*((from+to)%ranks)-(ranks-1))*(size/(16*ranks)*8)
}

// key differs from block to block, so that one in the wrong place fails the check.
func (m *movement) key(from, to int) uint64 {
	if m.shape == shared {
		to = 0
	}
	ranks := uint64(m.world.Size())
	return (m.seed*ranks+uint64(from))*ranks + uint64(to)
}

func (m *movement) prepare() error {
	for to, block := range m.send {
		fill(block, m.key(m.me, to))
	}
	return nil
}

func (m *movement) check(int) error {
	for from, block := range m.recv {
		if err := expect(block, m.key(from, m.me)); err != nil {
			return err
		}
	}
	return nil
}

func (m *movement) workload(call func() error) (*workload, error) {
	return collective(m.prepare, call, m.check), nil
}

func (r *rank) atRoot(blocks int) int {
	if r.me == origin {
		return blocks
	}
	return 0
}

func bcast(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, r.atRoot(1), 1-r.atRoot(1), shared)
	buf := m.in
	if r.me == origin {
		buf = m.out
	}
	return m.workload(func() error { return mpi.Bcast(r.ctx, r.world, buf, origin) })
}

func allgather(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, 1, r.world.Size(), shared)
	return m.workload(func() error { return mpi.Allgather(r.ctx, r.world, m.out, m.in) })
}

func alltoall(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, r.world.Size(), r.world.Size(), distinct)
	return m.workload(func() error { return mpi.Alltoall(r.ctx, r.world, m.out, m.in) })
}

func alltoallv(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, r.world.Size(), r.world.Size(), uneven)
	return m.workload(func() error { return mpi.Alltoallv(r.ctx, r.world, m.send, m.recv) })
}

func gatherv(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, 1, r.atRoot(r.world.Size()), uneven)
	return m.workload(func() error { return mpi.Gatherv(r.ctx, r.world, m.out, m.recv, origin) })
}

func scatterv(r *rank, size int) (*workload, error) {
	m := newMovement(r, size, r.atRoot(r.world.Size()), 1, uneven)
	return m.workload(func() error { return mpi.Scatterv(r.ctx, r.world, m.send, m.in, origin) })
}
