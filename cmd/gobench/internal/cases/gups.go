package cases

import (
	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A randomAccess is a rank's part in HPCC RandomAccess on two ranks.
type randomAccess struct {
	*rank
	win    *osc.Window[uint64]
	values [2][burst]uint64
	offs   [2][burst]int
}

func gups(r *rank, _ int) (*workload, error) {
	win, err := touchedWindow[uint64](r, tableWords)
	if err != nil {
		return nil, err
	}
	table := win.Local()
	for i := range table {
		table[i] = word(0, i)
	}
	g := &randomAccess{rank: r, win: win}
	return &workload{ops: 2 * burst, run: g.run, check: g.check, close: func() error { return win.Close(r.ctx) }}, nil
}

func (g *randomAccess) firstUpdate(rank int) uint64 { return word(g.seed, rank) | 1 }

func nextUpdate(v uint64) uint64 { return v<<1 ^ uint64(int64(v)>>63)&7 }
func owner(v uint64) int         { return int(v >> tableBits & 1) }

func (g *randomAccess) run(steps int) error {
	v := g.firstUpdate(g.me)
	for range steps {
		var counts [2]int
		for range burst {
			v = nextUpdate(v)
			to := owner(v)
			g.values[to][counts[to]], g.offs[to][counts[to]] = v, int(v%tableWords)
			counts[to]++
		}
		for to, n := range counts {
			if err := g.win.Scatter(g.ctx, g.values[to][:n], to, g.offs[to][:n], mpi.Xor); err != nil {
				return err
			}
		}
		// Without this the library's buffers would look further ahead than the rules allow.
		if err := g.win.FlushAll(g.ctx); err != nil {
			return err
		}
	}
	return g.win.Fence(g.ctx)
}

// check applies every update again, which must bring the table back to where it began.
func (g *randomAccess) check(steps int) error {
	table := g.win.Local()
	for rank := range 2 {
		v := g.firstUpdate(rank)
		for range steps * burst {
			v = nextUpdate(v)
			if owner(v) == g.me {
				table[v%tableWords] ^= v
			}
		}
	}
	for i, got := range table {
		if got != word(0, i) {
			return wrongAt(i)
		}
	}
	return nil
}
