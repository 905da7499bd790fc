package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A rank's data window has a stripe for each origin, which only that origin touches, and then two cells for all.
const (
	stripe = 400
	// Everybody adds to the summed cell atomically, and to the guarded one under the lock.
	summed, guarded = 0, 1
	sharedCells     = 2
	// victimUnit is what the victim adds to those, which leaves the survivors' count exact in the lower half.
	victimUnit = 1 << 32
	logSize    = 1 << 16
	nobody     = -1
)

type kind string

const (
	send        kind = "send"
	receive     kind = "receive"
	put         kind = "put"
	get         kind = "get"
	accumulate  kind = "accumulate"
	fetchOp     kind = "fetch-op"
	compareSwap kind = "compare-swap"
	scatter     kind = "scatter"
	appendTo    kind = "append"
	flush       kind = "flush"
	increment   kind = "increment under the lock"
)

// A call is one thing that a rank does, with what the model says it returns.
type call struct {
	kind       kind
	peer, tag  int
	offsets    []int
	op         mpi.Op
	data, want []int
}

// A round is what the ranks do between two fences, and what each then holds.
type round struct {
	calls [][]call
	// sent[to][from] lists the messages, in order.
	sent    [][][]call
	windows [][]int
	// records[to][from] counts the appends so far.
	records [][]int
	// offloaded has the workers carry the messages.
	offloaded bool
}

// A plan is all that a seed decides before the job starts.
type plan struct {
	ranks, victim int
	// worker is "auto", "off", "local" or "remote".
	worker string
	// Windows are borrowed from the application, or else the one for data may be resident.
	borrowed, resident bool
	settings           settings.Values
	rounds             []round
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func grid[T any](rows, columns int) [][]T {
	g := make([][]T, rows)
	for i := range g {
		g[i] = make([]T, columns)
	}
	return g
}

func cloneGrid(g [][]int) [][]int {
	g = slices.Clone(g)
	for i := range g {
		g[i] = slices.Clone(g[i])
	}
	return g
}

// A model executes calls one after another, as it makes them up.
type model struct {
	*rand.Rand
	*plan
	round
	// open[from][to] is the kind of update that no flush has followed yet.
	open [][]kind
}

func newPlan(r *rand.Rand) *plan {
	p := &plan{ranks: 2 + r.IntN(3), victim: nobody, worker: pick(r, "auto", "off", "local", "remote"), borrowed: r.IntN(2) == 0}
	if r.IntN(2) == 0 {
		p.victim = r.IntN(p.ranks)
	}
	p.settings = settings.Values{
		settings.BTL: "sim", settings.Spin: "0s",
		settings.Buffer:     strconv.Itoa(pick(r, 0, 16<<10, 1<<20)),
		settings.Rendezvous: pick(r, "auto", "get", "put"),
		settings.DPUBuffer:  strconv.Itoa(pick(r, 0, 16<<10, 1<<20)),
	}
	p.settings[settings.DPU] = p.worker
	m := model{Rand: r, plan: p, round: round{windows: grid[int](p.ranks, p.windowSize()), records: grid[int](p.ranks, p.ranks)}}
	for range 3 {
		m.addRound()
	}
	return p
}

func (p *plan) hasWorker() bool { return p.worker == "local" || p.worker == "remote" }

func (p *plan) windowSize() int { return p.ranks*stripe + sharedCells }

func (p *plan) unit(rank int) int {
	if rank == p.victim {
		return victimUnit
	}
	return 1
}

func (m *model) addRound() {
	m.round = round{make([][]call, m.ranks), grid[[]call](m.ranks, m.ranks), cloneGrid(m.windows), cloneGrid(m.records), false}
	// A worker's receives name no source, so after a death no rule says which must still succeed.
	m.offloaded = m.victim == nobody && m.IntN(2) == 0
	m.open = grid[kind](m.ranks, m.ranks)
	for range 15 * m.ranks {
		from, to := m.IntN(m.ranks), m.IntN(m.ranks)
		pick(m.Rand, m.addSend, m.addSend, m.addAccess, m.addAccess, m.addAccess, m.addShared, m.addAppend, m.addAppend)(from, to)
	}
	for to := range m.ranks {
		m.addReceives(to)
	}
	m.rounds = append(m.rounds, m.round)
}

func (m *model) add(from int, c call) { m.calls[from] = append(m.calls[from], c) }

// words returns data that fits one message, or just fails to, or needs several.
func (m *model) words(atLeast int) []int {
	data := make([]int, max(atLeast, pick(m.Rand, m.IntN(4), m.IntN(4), 115+m.IntN(15), m.IntN(stripe))))
	for i := range data {
		data[i] = m.IntN(1 << 20)
	}
	return data
}

func (m *model) addSend(from, to int) {
	c := call{kind: send, peer: to, tag: m.IntN(3), data: m.words(0)}
	m.add(from, c)
	m.sent[to][from] = append(m.sent[to][from], c)
}

// addReceives posts a receive for each message, anywhere among the rank's calls.
func (m *model) addReceives(to int) {
	anyTag, anySource := m.IntN(2) == 0, m.victim == nobody && m.IntN(2) == 0
	for from, messages := range m.sent[to] {
		for _, message := range messages {
			c := call{kind: receive, peer: from, tag: message.tag}
			if anyTag {
				c.tag = mpi.AnyTag
			}
			if anySource {
				c.peer = mpi.AnySource
			}
			m.calls[to] = slices.Insert(m.calls[to], m.IntN(len(m.calls[to])+1), c)
		}
	}
}

// addAccess works on the origin's stripe, with a flush first wherever the order is not promised.
func (m *model) addAccess(from, to int) {
	c := call{kind: pick(m.Rand, put, get, accumulate, fetchOp, compareSwap, scatter), peer: to, op: pick(m.Rand, mpi.Sum, mpi.Xor, mpi.Replace, mpi.Max), data: m.words(1)}
	family := c.kind
	switch c.kind {
	case fetchOp, compareSwap:
		family, c.data = accumulate, c.data[:1]
	case scatter:
		family = accumulate
	default:
	}
	if open := m.open[from][to]; open != "" && (open != family || family == put) {
		m.add(from, call{kind: flush, peer: to})
	}
	m.open[from][to] = family
	if family == get {
		m.open[from][to] = ""
	}
	// Most accesses are near the start, so that they meet.
	first := from*stripe + m.IntN(min(4, stripe-len(c.data)+1))
	for i, v := range c.data {
		offset := first + i
		if c.kind == scatter {
			offset = first + m.IntN(len(c.data))
		}
		cell := &m.windows[to][offset]
		c.offsets, c.want = append(c.offsets, offset), append(c.want, *cell)
		switch {
		case c.kind == get:
		case c.kind == put || c.kind == compareSwap || c.op == mpi.Replace:
			*cell = v
		case c.op == mpi.Sum:
			*cell += v
		case c.op == mpi.Xor:
			*cell ^= v
		default:
			*cell = max(*cell, v)
		}
	}
	m.add(from, c)
}

func (m *model) addShared(from, to int) {
	c := call{kind: pick(m.Rand, accumulate, scatter, increment), peer: to, op: mpi.Sum, offsets: []int{m.ranks*stripe + summed}, data: []int{m.unit(from)}}
	if c.kind == increment {
		c.offsets[0] = m.ranks*stripe + guarded
	}
	m.windows[to][c.offsets[0]] += c.data[0]
	m.add(from, c)
}

// record returns an origin's i-th record, whose every element says which it is.
func record(origin, i int) []int {
	return slices.Repeat([]int{origin<<32 | i + 1}, [...]int{1, 500, 3, 110, 2, 130, 40}[(origin+i)%7])
}

func (m *model) addAppend(from, to int) {
	m.add(from, call{kind: appendTo, peer: to, data: record(from, m.records[to][from])})
	m.records[to][from]++
}
