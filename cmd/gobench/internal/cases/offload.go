package cases

import (
	"errors"

	"github.com/gorun-hpc/mpi"
)

const (
	// burst is the number of appends, scattered values or random updates in one step.
	burst = 1024
	// tableWords makes 32 MiB, the size of the windows that such steps work on.
	tableBits  = 22
	tableWords = 1 << tableBits

	recordSize = 64
	packSize   = burst * recordSize
	logSize    = tableWords * 8
)

func appendRecords(r *rank, _ int) (*workload, error) {
	win, w, err := oneSided[byte](r, logSize)
	if err != nil {
		return nil, err
	}
	records := newBuffer(packSize)
	w.ops, w.limit = burst, logSize/packSize
	w.prepare = func() error {
		fill(records, r.seed)
		return errors.Join(win.Fence(r.ctx), win.ResetAppended(r.ctx), win.Fence(r.ctx))
	}
	if r.me == target {
		w.check = func(steps int) error { return checkLog(win.Appended(), steps, r.seed) }
		return w, nil
	}
	w.run = func(steps int) (err error) {
		for s := 0; s < steps && err == nil; s++ {
			for i := 0; i < packSize; i += recordSize {
				if err := win.Append(r.ctx, records[i:i+recordSize], target); err != nil {
					return err
				}
			}
			err = win.Flush(r.ctx, target)
		}
		return err
	}
	// Filling the window once touches its pages, in the worker's mapping too.
	for s := 0; s < w.limit && err == nil; s++ {
		err = win.Append(r.ctx, records, target)
	}
	return w, err
}

// checkEvery is the distance between the packs that are checked, counting back from the last. Reading them all would
// take as long as the batch did. The job would fall asleep meanwhile, and the next batch would mostly time its waking.
const checkEvery = 64

func checkLog(log []byte, steps int, key uint64) error {
	err := expectCount("the tail", len(log), steps*packSize)
	for s := steps - 1; err == nil && s >= 0; s -= checkEvery {
		err = expect(log[s*packSize:][:packSize], key)
	}
	return err
}

// Scatter's steps take turns through this many blocks of burst places, all of them distinct.
const blocks = 1024

// place is a permutation of the table's offsets.
func place(i uint32) int {
	for range 3 {
		i = i * 0x9e3779b1 % tableWords
		i ^= i >> (tableBits / 2)
	}
	return int(i)
}

func scatter(r *rank, _ int) (*workload, error) {
	win, w, err := oneSided[uint64](r, tableWords)
	if err != nil {
		return nil, err
	}
	places := make([]int, blocks*burst)
	for i := range places {
		places[i] = place(uint32(i))
	}
	block := func(step int) []int { return places[step%blocks*burst:][:burst] }
	firstValue := func(step int) uint64 { return r.seed<<40 + uint64(step*burst) }
	w.ops = burst
	if r.me == target {
		w.check = func(steps int) error {
			table := win.Local()
			for s := max(steps-blocks, 0); s < steps; s++ {
				for i, at := range block(s) {
					if table[at] != firstValue(s)+uint64(i) {
						return wrongAt(at)
					}
				}
			}
			return nil
		}
		return w, nil
	}
	values := make([]uint64, burst)
	w.run = func(steps int) (err error) {
		for s := 0; s < steps && err == nil; s++ {
			first := firstValue(s)
			for i := range values {
				values[i] = first + uint64(i)
			}
			err = win.Scatter(r.ctx, values, target, block(s), mpi.Replace)
			if err == nil {
				err = win.Flush(r.ctx, target)
			}
		}
		return err
	}
	return w, touchPages(r, win, target)
}
