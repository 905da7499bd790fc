package btltest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

const regionSize = 3 << 20

// An access is one module's view of another's region.
type access struct {
	*job
	*amrdma.Remote
	// memory is the region, as its owner sees it.
	memory []byte
	// stored says that a put is in memory as soon as it completes.
	stored bool
}

// eachMode runs a test on heap memory and on a segment, and in both modes of emulation.
func eachMode(test func(*access)) func(*job) {
	return func(outer *job) {
		for _, mode := range []struct {
			name     string
			segment  bool
			explicit *amrdma.ExplicitOptions
		}{
			{"heap", false, nil},
			{"segment", true, nil},
			{"explicit", false, &amrdma.ExplicitOptions{}},
			{"explicit,native", false, &amrdma.ExplicitOptions{Request: amrdma.RemoteCompletion | amrdma.CoherentAtomics}},
			{"explicit,unregistered", false, &amrdma.ExplicitOptions{NoRegistration: true}},
		} {
			outer.Run(mode.name, func(t *testing.T) {
				j := &job{T: t, factory: outer.factory, settings: outer.settings, woken: outer.woken}
				memory := j.memory(mode.segment)
				origin, owner := j.pair()
				var here, there btl.Registrar = origin.Module, owner.Module
				if mode.explicit != nil {
					here, there = origin.Explicit(*mode.explicit), owner.Explicit(*mode.explicit)
				}
				registration, err := there.Register(memory)
				j.check(err)
				defer registration.Close()
				remote, err := here.Resolve(owner.peer, registration.Key())
				j.check(err)
				defer remote.Close()
				test(&access{j, remote.(*amrdma.Remote), memory.Bytes, mode.explicit != nil})
			})
		}
	}
}

func (j *job) memory(shared bool) btl.Memory {
	if !shared {
		return btl.Memory{Bytes: make([]byte, regionSize)}
	}
	segment, err := shm.Create("btltest", regionSize)
	j.check(err)
	j.Cleanup(func() {
		segment.CloseFile()
		shm.Unmap(segment.Bytes)
	})
	return btl.Memory{Bytes: segment.Bytes, File: segment.File}
}

type result struct {
	calls int
	err   error
}

func (r *result) Complete(err error) { r.calls, r.err = r.calls+1, err }

// await starts an operation and returns its result.
func (j *job) await(start func(done btl.Completion)) error {
	j.Helper()
	r := new(result)
	start(r)
	j.until("a completion", func() bool { return r.calls > 0 })
	j.Cleanup(func() {
		if r.calls != 1 {
			j.Errorf("an operation completed %d times", r.calls)
		}
	})
	return r.err
}

func (a *access) put(src []byte, offset int) error {
	a.Helper()
	err := a.await(func(done btl.Completion) { a.Put(src, offset, done) })
	if err != nil || a.stored {
		return err
	}
	clear(src) // it is the caller's again
	return a.await(a.Flush)
}

func (a *access) get(dst []byte, offset int) error {
	a.Helper()
	return a.await(func(done btl.Completion) { a.Get(dst, offset, done) })
}

func (a *access) atomic(op btl.Atomic, offset int) (old uint64, err error) {
	a.Helper()
	old = math.MaxUint64
	err = a.await(func(done btl.Completion) { a.Atomic(op, offset, &old, done) })
	return old, err
}

func testPutAndGet(a *access) {
	model := make([]byte, regionSize)
	for i, size := range []int{0, 1, 8, 999, 1000, 1001, 16 << 10, 32<<10 + 41, 70 << 10, 1<<20 + 1, regionSize} {
		offset := (regionSize - size) / (1 + i%3)
		copy(model[offset:], pattern(i, size))
		a.check(a.put(pattern(i, size), offset))
		if !bytes.Equal(a.memory, model) {
			a.Fatalf("after a put of %d bytes at %d the region is wrong", size, offset)
		}
		got := make([]byte, size)
		a.check(a.get(got, offset/2))
		if !bytes.Equal(got, model[offset/2:][:size]) {
			a.Fatalf("a get of %d bytes at %d is wrong", size, offset/2)
		}
	}
}

func testAtomics(a *access) {
	const minusTwo = math.MaxUint64 - 1
	for _, c := range []struct {
		op                             btl.AtomicOp
		before, operand, compare, want uint64
	}{
		{btl.AtomicAdd, 5, 7, 0, 12},
		{btl.AtomicAdd, 1, minusTwo, 0, math.MaxUint64},
		{btl.AtomicAdd, math.MaxUint64, 1, 0, 0},
		{btl.AtomicAnd, 0b1100, 0b1010, 0, 0b1000},
		{btl.AtomicOr, 0b1100, 0b1010, 0, 0b1110},
		{btl.AtomicXor, 0b1100, 0b1010, 0, 0b0110},
		{btl.AtomicLogicalAnd, 4, 2, 0, 1},
		{btl.AtomicLogicalAnd, 4, 0, 0, 0},
		{btl.AtomicLogicalOr, 0, 2, 0, 1},
		{btl.AtomicLogicalOr, 0, 0, 0, 0},
		{btl.AtomicLogicalXor, 4, 2, 0, 0},
		{btl.AtomicLogicalXor, 4, 0, 0, 1},
		{btl.AtomicSwap, 5, minusTwo, 0, minusTwo},
		{btl.AtomicMin, 3, minusTwo, 0, minusTwo},
		{btl.AtomicMin, 3, 4, 0, 3},
		{btl.AtomicMax, minusTwo, 3, 0, 3},
		{btl.AtomicMax, 4, minusTwo, 0, 4},
		{btl.AtomicCompareSwap, minusTwo, 9, minusTwo, 9},
		{btl.AtomicCompareSwap, 5, 9, 6, 5},
	} {
		for _, width := range []int{4, 8} {
			word := func(v uint64) []byte { return binary.LittleEndian.AppendUint64(nil, v)[:width] }
			want := pattern(1, 32)
			copy(want[width:], word(c.before))
			a.check(a.put(bytes.Clone(want), 0))
			old, err := a.atomic(btl.Atomic{Op: c.op, Width: uint8(width), Operand: c.operand, Compare: c.compare}, width)
			a.check(err)
			copy(want[width:], word(c.want))
			if old != c.before&(1<<(8*width)-1) || !bytes.Equal(a.memory[:32], want) {
				a.Errorf("%+v on %d bytes returned %#x and left %x, not %x", c, width, old, a.memory[:32], want)
			}
		}
	}
}

func testRanges(a *access) {
	add := btl.Atomic{Op: btl.AtomicAdd, Width: 8, Operand: 1}
	for _, offset := range []int{-8, regionSize, math.MaxInt - 7, math.MinInt} {
		_, atomicErr := a.atomic(add, offset)
		for _, err := range []error{a.put(pattern(1, 8), offset), a.get(make([]byte, 8), offset), atomicErr} {
			if !errors.Is(err, btl.ErrRange) {
				a.Errorf("an access at %d gave %v, not ErrRange", offset, err)
			}
		}
	}
	if err := a.put(pattern(1, 1<<20), regionSize-1<<20+1); !errors.Is(err, btl.ErrRange) {
		a.Errorf("a put that ends one byte beyond the region gave %v, not ErrRange", err)
	}
	for offset, op := range map[int]btl.Atomic{4: add, 8: {Op: btl.AtomicAdd, Width: 2}, 16: {Op: 99, Width: 8}} {
		if _, err := a.atomic(op, offset); !errors.Is(err, btl.ErrBadAtomic) {
			a.Errorf("%+v at %d gave %v, not ErrBadAtomic", op, offset, err)
		}
	}
	if !bytes.Equal(a.memory, make([]byte, regionSize)) {
		a.Error("a refused operation changed the region")
	}
}

// testRevocation is about emulated operations: which error a native one gives for a stale key is the hardware's business.
func testRevocation(j *job) {
	origin, owner := j.pair()
	memory := j.memory(false)
	registration, err := owner.Register(memory)
	j.check(err)
	remote, err := origin.Explicit(amrdma.ExplicitOptions{}).Resolve(owner.peer, registration.Key())
	j.check(err)
	defer remote.Close()
	registration.Close()
	// The next region takes the revoked one's place in the owner's tables.
	successor, err := owner.Register(memory)
	j.check(err)
	defer successor.Close()

	a := &access{j, remote.(*amrdma.Remote), memory.Bytes, true}
	_, atomicErr := a.atomic(btl.Atomic{Op: btl.AtomicAdd, Width: 8, Operand: 1}, 0)
	for i, err := range []error{atomicErr, a.put(pattern(1, 8), 0), a.put(pattern(1, 1<<20), 0), a.get(make([]byte, 8), 0), a.get(make([]byte, 1<<20), 0)} {
		if !errors.Is(err, btl.ErrKeyRevoked) {
			j.Errorf("operation %d with a revoked key gave %v", i, err)
		}
	}
	if !bytes.Equal(a.memory, make([]byte, regionSize)) {
		j.Error("a revoked key changed memory")
	}
}
