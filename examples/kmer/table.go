package main

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/gorun-hpc/mpi"
	"github.com/gorun-hpc/mpi/osc"
)

// A slot is free while its count is 0. No input is long enough to make 64 bits wrap.
//
// A rank's part of the table is a header, whose count is the number of slots in use, and then slots with linear probing.
type slot struct {
	Kmer  kmer
	Count uint64
}

// These run in the worker that holds the part, one call at a time, so they need no lock.
var (
	insert = osc.NewProc("kmer.insert", func(part []slot, _ int, m kmer) (none struct{}) {
		if full(part[0], len(part)) {
			return none // the ranks see that in the header
		}
		s := find(part, m)
		if s.Count == 0 {
			s.Kmer = m
			part[0].Count++
		}
		s.Count++
		return none
	}).Prefetch(home)
	lookup = osc.NewProc("kmer.lookup", func(part []slot, _ int, m kmer) uint64 { return find(part, m).Count }).Prefetch(home)
)

// full keeps an eighth of the slots free, so that every search ends soon.
func full(header slot, partLen int) bool { return header.Count >= uint64(partLen-partLen/8) }

// home returns the slot at which the search for a k-mer starts. Given that, a worker fetches slots from memory ahead.
func home(part []slot, m kmer) int {
	i, _ := bits.Mul64(m.hash(), uint64(len(part)-1))
	return 1 + int(i)
}

// find returns a k-mer's slot, or the free one that it would take.
func find(part []slot, m kmer) *slot {
	i := home(part, m)
	for part[i].Count != 0 && part[i].Kmer != m {
		if i++; i == len(part) {
			i = 1
		}
	}
	return &part[i]
}

// A table is one rank's access to the counts of all ranks.
type table struct {
	options
	window *osc.Window[slot]
	rank   int
	// byOwner holds the k-mers on their way to each rank.
	byOwner [][]kmer
}

// newTable is collective.
func newTable(ctx context.Context, world *mpi.Comm, o options) (*table, error) {
	// The margin is far more than chance adds to a rank's share of the k-mers.
	share := o.distinct / world.Size()
	window, err := osc.Allocate[slot](ctx, world, share+share/2+1024, osc.Resident())
	if err != nil {
		return nil, fmt.Errorf("make a table for -distinct %d: %w", o.distinct, err)
	}
	return &table{o, window, world.Rank(), make([][]kmer, world.Size())}, nil
}

// add counts the k-mers of a chunk. That is done after the next fence.
func (t *table) add(ctx context.Context, chunk []byte) error {
	for m := range t.kmers(chunk) {
		owner := m.owner(len(t.byOwner))
		t.byOwner[owner] = append(t.byOwner[owner], m)
	}
	for owner, kmers := range t.byOwner {
		if err := insert.Send(ctx, t.window, kmers, owner); err != nil {
			return err
		}
		t.byOwner[owner] = kmers[:0]
	}
	// All parts fill at the same pace, so a look at one saves reading the rest of the input in vain.
	return t.checkRoom(ctx)
}

// checkRoom fails if this rank's part may have turned a k-mer away.
func (t *table) checkRoom(ctx context.Context) error {
	var header [1]slot
	err := t.window.Get(ctx, header[:], t.rank, 0)
	if err == nil && full(header[0], t.window.Len(t.rank)) {
		return t.errFull()
	}
	return err
}

func (o options) errFull() error {
	return fmt.Errorf("the table is full: the input has more than %d distinct k-mers, so raise -distinct", o.distinct)
}

// scan calls visit for each k-mer in this rank's part. That lies in the worker, so even its owner needs Get.
func (t *table) scan(ctx context.Context, visit func(slot)) error {
	block := make([]slot, 1<<14)
	for at, end := 1, t.window.Len(t.rank); at < end; at += len(block) {
		block = block[:min(len(block), end-at)]
		if err := t.window.Get(ctx, block, t.rank, at); err != nil {
			return err
		}
		for _, s := range block {
			if s.Count != 0 {
				visit(s)
			}
		}
	}
	return nil
}

// compare checks the table against a serial count. distinct is the number of k-mers in the table.
func (t *table) compare(ctx context.Context, serial map[kmer]uint64, distinct int) error {
	if distinct != len(serial) {
		return fmt.Errorf("the table has %d distinct k-mers, and the serial count %d", distinct, len(serial))
	}
	byOwner := make([][]kmer, len(t.byOwner))
	for m := range serial {
		owner := m.owner(len(byOwner))
		byOwner[owner] = append(byOwner[owner], m)
	}
	for owner, kmers := range byOwner {
		counts := make([]uint64, len(kmers))
		if err := lookup.Call(ctx, t.window, kmers, counts, owner); err != nil {
			return err
		}
		for i, m := range kmers {
			if counts[i] != serial[m] {
				return fmt.Errorf("the table has %s %d times, and the serial count %d", m.text(t.k), counts[i], serial[m])
			}
		}
	}
	return nil
}
