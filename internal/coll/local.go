package coll

import (
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

const (
	// unlockFrom is the size from which a copy or a reduction releases the lock, so that other goroutines can
	// communicate.
	unlockFrom = 16 << 10
	// inlineScratch is the size of the scratch memory inside a Call, which saves small collectives a trip to the pool.
	inlineScratch = 512
)

// scratch is the memory that a call has borrowed until it ends.
type scratch struct {
	inline   [inlineScratch / 8]uint64
	used     int
	borrowed []*pool.Buffer
}

// borrow returns n bytes of undefined content, aligned for any element.
func (s *scratch) borrow(n int) []byte {
	if start := s.used; n <= inlineScratch-start {
		s.used += (n + 7) &^ 7
		return raw.Bytes(s.inline[:])[start : start+n]
	}
	b := pool.NewBuffer(n)
	s.borrowed = append(s.borrowed, b)
	return b.Bytes
}

func (s *scratch) freeBorrowed() {
	for i, b := range s.borrowed {
		b.Free()
		s.borrowed[i] = nil
	}
	s.borrowed = s.borrowed[:0]
}

// unlocked runs f without the process's lock, unless the call has failed.
func (c *Call) unlocked(f func()) {
	if c.err != nil {
		return
	}
	c.Process.Engine.Push()
	if r := c.Process.Engine.Trace; r != nil {
		defer r.Wait(&c.sig).End()
	}
	c.Process.Engine.Unlock()
	defer c.Process.Engine.Lock()
	f()
}

// copy is the built-in, unless the call has failed. It returns the rest of dst.
func (c *Call) copy(dst, src []byte) []byte {
	switch {
	case c.err != nil || same(dst, src):
	case len(src) < unlockFrom:
		copy(dst, src)
	default:
		c.unlocked(func() { raw.Copy(dst, src) })
	}
	return dst[len(src):]
}

// same reports whether a and b start at one address, and are not empty.
func same(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// A Reducer combines members' data. Every algorithm keeps the operands in
// rank order, so the operation must be associative but need not commute.
type Reducer struct {
	Kernel datatype.Kernel
	// Unit is the size in bytes of the smallest part that the kernel can work on.
	Unit int
	// UserDefined says that the kernel calls the application's function, which must not run under the lock.
	UserDefined bool
	// wide says that the data goes in pieces of widePiece.
	wide bool
}

// Builtin returns the reducer of a predefined operation. Its kernel is nil if the operation cannot reduce t.
func Builtin(t *datatype.Type, op datatype.Op) Reducer {
	return Reducer{Kernel: t.Kernel(op), Unit: t.Kind.Size()}
}

// combine stores left op right in dst, unless the call has failed.
func (c *Call) combine(r Reducer, dst, left, right []byte) {
	switch {
	case c.err != nil:
	case r.UserDefined || len(dst) >= unlockFrom:
		c.unlocked(func() { r.Kernel(dst, left, right) })
	default:
		r.Kernel(dst, left, right)
	}
}
