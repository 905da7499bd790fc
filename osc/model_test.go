package osc_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A window in this test has a zone for each origin, which only that one touches,
// and then a zone to which all of them add. So the result has one right value.
const (
	zoneLen   = 20000
	commonLen = 64
)

// A program is one origin's random operations. It runs once against the model alone,
// and then on its rank against the window as well.
type program struct {
	member
	rng *rand.Rand
	// w is nil in the first run.
	w      *osc.Window[int64]
	origin int
	// model has the origin's zone on each target, and common each target's common zone.
	model, common [][]int64
	// unflushed is the kind of the updates that each target may not have applied yet.
	unflushed []order

	target int
	zone   []int64
	base   int
}

// An order is a kind of operations that apply in order among themselves, or none.
type order int

const (
	flushed order = iota
	unordered
	atomics
	scatters
)

var integerOps = []mpi.Op{mpi.Sum, mpi.Prod, mpi.Min, mpi.Max, mpi.And, mpi.Or, mpi.Xor, mpi.Replace, mpi.NoOp}

func combine(op mpi.Op, a, b int64) int64 {
	return [...]int64{mpi.Sum: a + b, mpi.Prod: a * b, mpi.Min: min(a, b), mpi.Max: max(a, b),
		mpi.And: a & b, mpi.Or: a | b, mpi.Xor: a ^ b, mpi.Replace: b, mpi.NoOp: a}[op]
}

// do issues an operation, after a flush if the promises do not order it behind the earlier ones.
func (p *program) do(kind order, f func() error) {
	if p.w == nil {
		return
	}
	if before := p.unflushed[p.target]; before != flushed && (before != kind || kind == unordered) {
		p.must(p.w.Flush(p.ctx, p.target))
	}
	p.unflushed[p.target] = kind
	p.must(f())
}

func (p *program) check(want, got []int64) {
	if p.w != nil && !slices.Equal(want, got) {
		require.Equal(p, want, got, "origin %d, target %d", p.origin, p.target)
	}
}

func (p *program) length() int {
	if p.rng.IntN(10) == 0 {
		return p.rng.IntN(zoneLen)
	}
	return p.rng.IntN(12)
}

func (p *program) values(n int) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(p.rng.Uint64()) >> (i % 64)
	}
	return values
}

func (p *program) op() mpi.Op { return integerOps[p.rng.IntN(len(integerOps))] }

// span returns values for a random range of the zone, and its start.
func (p *program) span() (values []int64, at int) {
	values = p.values(p.length())
	return values, p.rng.IntN(zoneLen - len(values) + 1)
}

// offsets returns n places among the first few of a zone, with repeats, both within the zone and within the window.
func (p *program) offsets(n, base, few int) (places, offs []int) {
	for range n {
		places = append(places, p.rng.IntN(few))
		offs = append(offs, base+places[len(places)-1])
	}
	return places, offs
}

func (p *program) strides() (s osc.Strides, buf []int64, at int) {
	s = osc.Strides{Count: p.length() / 8, Len: p.rng.IntN(4)}
	s.Count += p.rng.IntN(4)
	s.Local, s.Remote = s.Len+p.rng.IntN(3), s.Len+p.rng.IntN(3)
	return s, p.values(max(s.Count-1, 0)*s.Local + s.Len), p.rng.IntN(100)
}

var steps = []func(p *program){
	(*program).put, (*program).get, (*program).accumulate, (*program).fetchOp, (*program).compareSwap,
	(*program).scatter, (*program).gather, (*program).putStrided, (*program).getStrided, (*program).addToCommon,
}

func (p *program) put() {
	src, at := p.span()
	copy(p.zone[at:], src)
	blocking := p.rng.IntN(2) == 0
	p.do(unordered, func() error {
		defer clear(src)
		if blocking {
			return p.w.Put(p.ctx, src, p.target, p.base+at)
		}
		half := len(src) / 2
		return osc.WaitAll(p.ctx, p.w.Iput(src[:half], p.target, p.base+at), p.w.Iput(src[half:], p.target, p.base+at+half))
	})
}

func (p *program) get() {
	dst, at := p.span()
	how := p.rng.IntN(3)
	p.do(flushed, func() error {
		switch how {
		case 0:
			return p.w.Get(p.ctx, dst, p.target, p.base+at)
		case 1:
			return p.w.Iget(dst, p.target, p.base+at).Wait(p.ctx)
		}
		p.w.Iget(dst, p.target, p.base+at)
		return p.w.Flush(p.ctx, p.target)
	})
	p.check(p.zone[at:][:len(dst)], dst)
}

func (p *program) accumulate() {
	src, at := p.span()
	op, how := p.op(), p.rng.IntN(3)
	before := slices.Clone(p.zone[at:][:len(src)])
	for i, v := range src {
		p.zone[at+i] = combine(op, before[i], v)
	}
	if how == 0 {
		p.do(atomics, func() error { return p.w.Accumulate(p.ctx, src, p.target, p.base+at, op) })
		return
	}
	dst := src
	if how == 1 {
		dst = make([]int64, len(src))
		if op == mpi.NoOp {
			src = nil
		}
	}
	p.do(atomics, func() error { return p.w.GetAccumulate(p.ctx, src, dst, p.target, p.base+at, op) })
	p.check(before, dst)
}

func (p *program) fetchOp() {
	v, at, op := p.values(1), p.rng.IntN(8), p.op()
	before := p.zone[at]
	p.zone[at] = combine(op, before, v[0])
	p.do(atomics, func() (err error) {
		v[0], err = p.w.FetchOp(p.ctx, v[0], p.target, p.base+at, op)
		return err
	})
	p.check([]int64{before}, v)
}

func (p *program) compareSwap() {
	v, at := p.values(1), p.rng.IntN(8)
	before := p.zone[at]
	expected := before + p.rng.Int64N(2)
	if expected == before {
		p.zone[at] = v[0]
	}
	p.do(atomics, func() (err error) {
		v[0], err = p.w.CompareSwap(p.ctx, expected, v[0], p.target, p.base+at)
		return err
	})
	p.check([]int64{before}, v)
}

func (p *program) scatter() {
	src, op := p.values(p.length()), p.op()
	places, offs := p.offsets(len(src), p.base, 1+len(src))
	for i, at := range places {
		p.zone[at] = combine(op, p.zone[at], src[i])
	}
	p.do(scatters, func() error { return p.w.Scatter(p.ctx, src, p.target, offs, op) })
}

func (p *program) gather() {
	dst := p.values(p.length())
	places, offs := p.offsets(len(dst), p.base, zoneLen)
	want := make([]int64, len(dst))
	for i, at := range places {
		want[i] = p.zone[at]
	}
	p.do(flushed, func() error { return p.w.Gather(p.ctx, dst, p.target, offs) })
	p.check(want, dst)
}

func (p *program) putStrided() {
	s, src, at := p.strides()
	for i := range s.Count {
		copy(p.zone[at+i*s.Remote:], src[i*s.Local:][:s.Len])
	}
	p.do(unordered, func() error { return p.w.PutStrided(p.ctx, src, p.target, p.base+at, s) })
}

func (p *program) getStrided() {
	s, dst, at := p.strides()
	want := slices.Clone(dst)
	for i := range s.Count {
		copy(want[i*s.Local:][:s.Len], p.zone[at+i*s.Remote:])
	}
	p.do(flushed, func() error { return p.w.GetStrided(p.ctx, dst, p.target, p.base+at, s) })
	p.check(want, dst)
}

func (p *program) addToCommon() {
	src, base := p.values(commonLen), p.n*zoneLen
	places, offs := p.offsets(commonLen, base, commonLen)
	for i, v := range src {
		p.common[p.target][i] += 2 * v
		p.common[p.target][places[i]] += v
	}
	if p.w != nil {
		p.must(p.w.Scatter(p.ctx, src, p.target, offs, mpi.Sum))
		p.must(p.w.Accumulate(p.ctx, src, p.target, base, mpi.Sum))
		p.must(p.w.GetAccumulate(p.ctx, src, src, p.target, base, mpi.Sum))
	}
}

func (p *program) run(count int) {
	for range count {
		p.target = p.rng.IntN(p.n)
		p.zone = p.model[p.target]
		steps[p.rng.IntN(len(steps))](p)
	}
}

func newProgram(r member, seed uint64, origin int, common [][]int64) *program {
	return &program{
		member: r, rng: rand.New(rand.NewPCG(seed, uint64(origin))), origin: origin, base: origin * zoneLen,
		model: zones(r.n, zoneLen), common: common, unflushed: make([]order, r.n),
	}
}

func zones(count, n int) [][]int64 { return slices.Collect(slices.Chunk(make([]int64, count*n), n)) }

func TestOperationsAgainstASerialModel(t *testing.T) {
	var seed uint64
	for _, n := range rankCounts {
		eachJob(t, andResident(setupsFor(n)), n, func(t *testing.T) func(member) {
			seed++
			want, common, count := make([][]int64, n), zones(n, commonLen), 40+200/n
			for origin := range n {
				p := newProgram(member{T: t, n: n}, seed, origin, common)
				p.run(count)
				for target := range n {
					want[target] = append(want[target], p.model[target]...)
				}
			}
			return func(r member) {
				p := newProgram(r, seed, r.me, zones(n, commonLen))
				p.w = open[int64](r, n*zoneLen+commonLen)
				p.run(count)
				r.must(p.w.Fence(r.ctx))
				p.check(append(want[r.me], common[r.me]...), own(r, p.w))
				r.must(p.w.Close(r.ctx))
			}
		})
	}
}
