package cases

import "github.com/gorun-hpc/mpi"

// A haloBlock is a rank's cube in a 2×1×1 grid, with one layer of ghost cells.
type haloBlock struct {
	*rank
	side              int
	periodic, corners bool
	cells             []float64
}

// unfilled is in every ghost cell before a batch, and in no inner cell.
const unfilled = -1

// halo returns the kind for an exchange whose number is the inner cells along each side of a block.
func halo(periodic, corners bool) kind {
	setup := func(r *rank, side int) (*workload, error) {
		n := side + 2
		b := &haloBlock{rank: r, side: side, periodic: periodic, corners: corners, cells: make([]float64, n*n*n)}
		grid, err := mpi.NewGrid(r.ctx, r.world, []int{2, 1, 1}, []bool{periodic, periodic, periodic})
		if err != nil {
			return nil, err
		}
		h, err := mpi.NewHalo[float64](r.ctx, grid, []int{n, n, n}, 1, corners)
		if err != nil {
			return nil, err
		}
		w := collective(b.prepare, func() error {
			_, err := h.Start(b.cells).Wait(r.ctx)
			return err
		}, b.check)
		w.close = func() error { return grid.Close(r.ctx) }
		return w, nil
	}
	return kind{setup: setup, param: 128, maxParam: 512}
}

// want returns what a cell holds before or after an exchange.
func (b *haloBlock) want(i, j, k int, exchanged bool) float64 {
	owner, outside, index := b.me, 0, 0
	for d, x := range [...]int{i, j, k} {
		if x == 0 || x > b.side {
			facesPeer := d == 0 && (x == 0) == (b.me == 1)
			outside++
			if !exchanged || !b.periodic && !facesPeer || !b.corners && outside > 1 {
				return unfilled
			}
			if d == 0 {
				owner = 1 - b.me
			}
			x = (x+b.side-1)%b.side + 1
		}
		index = index*b.side + x - 1
	}
	return float64(int64(word(2*b.seed+uint64(owner), index) >> 11))
}

// each calls f with every cell's offset and what it should hold.
func (b *haloBlock) each(exchanged bool, f func(at int, want float64)) {
	n := b.side + 2
	for row := range n * n {
		i, j := row/n, row%n
		for k := range n {
			f(row*n+k, b.want(i, j, k, exchanged))
		}
	}
}

func (b *haloBlock) prepare() error {
	b.each(false, func(at int, want float64) { b.cells[at] = want })
	return nil
}

func (b *haloBlock) check(int) (err error) {
	b.each(true, func(at int, want float64) {
		if b.cells[at] != want && err == nil {
			err = wrongAt(8 * at)
		}
	})
	return err
}
