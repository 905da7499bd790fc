package cases

import (
	"math"

	"github.com/gorun-hpc/mpi"
)

const (
	vertexBits = 20
	// degree is the number of edges that leave each vertex.
	degree  = 4
	damping = 0.85
	// tolerance allows for the order of the additions, relative to a score.
	tolerance = 1e-9
)

// A pageRank is a rank's part in push-style PageRank on a random graph. Scores are scaled to a mean of 1.
type pageRank struct {
	*rank
	layout
	vertices
	edges  [][degree]uint32
	offs   *buckets[int]
	shares *buckets[float64]
	// serial holds both ranks' vertices, for the check.
	serial [2]vertices
}

// vertices holds the scores of one rank's vertices, and the sums of what an iteration has pushed to them.
type vertices struct{ scores, sums []float64 }

// rescore ends an iteration for the first n vertices.
func (part vertices) rescore(n int) {
	for v, sum := range part.sums[:n] {
		part.scores[v], part.sums[v] = 1-damping+damping*sum, 0
	}
}

func newPageRank(r *rank, bits int, sums []float64) *pageRank {
	n := len(sums)
	p := &pageRank{
		rank: r, layout: layout{uint8(bits)}, vertices: vertices{make([]float64, n), sums},
		edges: make([][degree]uint32, n), offs: newBuckets[int](), shares: newBuckets[float64](),
	}
	for rank := range p.serial {
		p.serial[rank] = vertices{make([]float64, n), make([]float64, n)}
	}
	for v := range p.edges {
		for e := range degree {
			p.edges[v][e] = p.neighbour(r.me, v, e)
		}
	}
	return p
}

func pageRankByScatter(r *rank, bits int) (*workload, error) {
	win, err := touchedWindow[float64](r, 1<<bits)
	if err != nil {
		return nil, err
	}
	p := newPageRank(r, bits, win.Local())
	send := func() error {
		for _, to := range r.owners() {
			if err := win.Scatter(r.ctx, p.shares[to], to, p.offs[to], mpi.Sum); err != nil {
				return err
			}
		}
		return nil
	}
	w := p.workload(func(n int) error {
		if err := p.push(n, send); err != nil {
			return err
		}
		if err := win.Fence(r.ctx); err != nil {
			return err
		}
		p.rescore(n)
		// No rank may push again until the sums are cleared.
		return win.Fence(r.ctx)
	})
	w.close = func() error { return win.Close(r.ctx) }
	return w, nil
}

func pageRankByAlltoallv(r *rank, bits int) (*workload, error) {
	p := newPageRank(r, bits, make([]float64, 1<<bits))
	in, shares := newInbox[int](), newBuckets[float64]()
	send := func() error {
		if err := in.exchange(r, p.offs); err != nil {
			return err
		}
		resizeLike(shares, in.from)
		if err := deliver(r, p.shares, shares); err != nil {
			return err
		}
		for from, offs := range in.from {
			sums, shares := p.sums, shares[from]
			for i, off := range offs {
				sums[off] += shares[i]
			}
		}
		return nil
	}
	return p.workload(func(n int) error {
		err := p.push(n, send)
		p.rescore(n)
		return err
	}), nil
}

// workload takes the function for an iteration over this rank's first n vertices. A whole iteration can outlast a turn,
// so a step is one exchange, and a batch's last iteration pushes and rescores only the vertices that its steps cover.
func (p *pageRank) workload(iterate func(n int) error) *workload {
	run := func(steps int) (err error) {
		for left := steps * p.stepVertices(); left > 0 && err == nil; left -= p.partLen() {
			err = iterate(min(left, p.partLen()))
		}
		return err
	}
	// Each batch starts from new scores, since converged ones would pass the check without any work.
	prepare := func() error {
		p.restart(p.vertices, p.me)
		return nil
	}
	return &workload{ops: 2 * degree * p.stepVertices(), prepare: prepare, run: run, check: p.check}
}

func (p *pageRank) stepVertices() int { return min(exchangeItems/degree, p.partLen()) }

// neighbour returns the vertex that edge e of a rank's vertex v leads to.
func (p *pageRank) neighbour(rank, v, e int) uint32 {
	return uint32(p.global(p.locate(mix(word(0, p.global(rank, v)*degree+e)))))
}

// restart gives a rank's vertices scores between 0 and 2.
func (p *pageRank) restart(part vertices, rank int) {
	for v := range part.scores {
		part.scores[v], part.sums[v] = float64(word(p.seed, p.global(rank, v))>>11)/(1<<52), 0
	}
}

// push buckets the shares that the first n vertices give to their edges, and calls send for each exchange.
func (p *pageRank) push(n int, send func() error) error {
	l, offs, shares, step := p.layout, p.offs, p.shares, p.stepVertices()
	for first := 0; first < n; first += step {
		offs.reset()
		shares.reset()
		edges := p.edges[first:][:step]
		for v, score := range p.scores[first:][:step] {
			for _, neighbour := range &edges[v] {
				to, off := l.locate(uint64(neighbour))
				offs.add(to, off)
				shares.add(to, score/degree)
			}
		}
		if err := send(); err != nil {
			return err
		}
	}
	return nil
}

// check repeats the iterations serially, on the whole graph.
func (p *pageRank) check(steps int) error {
	for rank, part := range p.serial {
		p.restart(part, rank)
	}
	for left := steps * p.stepVertices(); left > 0; left -= p.partLen() {
		n := min(left, p.partLen())
		for rank, part := range p.serial {
			for v, score := range part.scores[:n] {
				for e := range degree {
					to, off := p.locate(uint64(p.neighbour(rank, v, e)))
					p.serial[to].sums[off] += score / degree
				}
			}
		}
		for _, part := range p.serial {
			part.rescore(n)
		}
	}
	want := p.serial[p.me]
	for v := range want.scores {
		if !near(p.scores[v], want.scores[v]) || !near(p.sums[v], want.sums[v]) {
			return wrongAt(v)
		}
	}
	return nil
}

func near(got, want float64) bool { return math.Abs(got-want) <= tolerance*want }
