package coll

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// This file binds the blocks of the v-collectives, and checks where they lie.

// ErrOverlap means that a call would overwrite what it has yet to read.
var ErrOverlap = errors.New("send and recv overlap in part")

// bindAgain binds an operation's rows, if the call's reusable schedule is for buffers in the very same places. Those need no
// further checks either.
func (c *Call) bindAgain(op *Operation) bool {
	if extentOf(op.Send) != c.rows[sendBuffer] || extentOf(op.Recv) != c.rows[recvBuffer] {
		return false
	}
	at := fixedBuffers
	for _, rows := range [...]*raw.Rows{&op.Sends, &op.Recvs} {
		for i := range rows.Len() {
			row := rows.At(i)
			if extentOf(row) != c.rows[at] {
				return false
			}
			c.buffers[at] = row
			at++
		}
	}
	return true
}

// bindBlocks binds and checks an operation's rows, for a new schedule.
func (c *Call) bindBlocks(op *Operation) {
	clear(c.buffers[fixedBuffers:])
	c.buffers, c.rows, c.reusable = c.buffers[:fixedBuffers], c.rows[:0], false
	c.buffers = slices.Grow(c.buffers, op.Sends.Len()+op.Recvs.Len()) // so that both tables are parts of it
	c.sends, c.recvs = c.bindRows(op.Sends), c.bindRows(op.Recvs)
	for _, buf := range c.buffers {
		c.rows = append(c.rows, extentOf(buf))
	}
	c.Fail(checkApart(c.sends.table, c.recvs.table))
}

// checkApart checks that recv's blocks overlap neither each other nor send's, except that recv[i] may start where send[i] does.
func checkApart(send, recv [][]byte) error {
	type block struct {
		extent
		rank int
	}
	scratch := pool.NewBuffer(len(recv) * raw.Size[block]())
	defer scratch.Free()
	written := raw.Slice[block](scratch.Bytes)[:0]
	for rank, b := range recv {
		if len(b) > 0 {
			written = append(written, block{extentOf(b), rank})
		}
	}
	slices.SortFunc(written, func(a, b block) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(written); i++ {
		if a, b := written[i-1], written[i]; a.end > b.start {
			return fmt.Errorf("recv[%d] and recv[%d] overlap", a.rank, b.rank)
		}
	}
	for rank, b := range send {
		read := extentOf(b)
		i := sort.Search(len(written), func(i int) bool { return written[i].end > read.start })
		for ; i < len(written) && max(written[i].start, read.start) < read.end; i++ {
			if w := written[i]; w.rank != rank || w.start != read.start {
				return fmt.Errorf("%w: send[%d] and recv[%d]", ErrOverlap, rank, w.rank)
			}
		}
	}
	return nil
}

// misplaced reports whether buf overlaps some blocks, and is not this member's own.
func (c *Call) misplaced(buf []byte, b *blocks) bool {
	if same(buf, c.bytes(b.at(c.Rank))) {
		return false
	}
	if b.table == nil {
		return raw.Overlap(buf, c.buffers[b.first.buffer])
	}
	return slices.ContainsFunc(b.table, func(block []byte) bool { return raw.Overlap(buf, block) })
}

// moveOwnBlock copies the send of a gather to this member's block first, if it lies where other blocks would overwrite it.
func (c *Call) moveOwnBlock() {
	kind := c.sig.Kind
	gathers := kind == KindAllgather || kind == KindAllgatherv || (kind == KindGather || kind == KindGatherv) && c.Rank == c.sig.Root
	if gathers && c.misplaced(c.buffers[sendBuffer], &c.recvs) {
		own, send := c.recvs.at(c.Rank), c.buffers[sendBuffer]
		if c.staging != nil {
			c.staging.ownBlock = step{action: doCopy, dst: own, left: c.bind(send)}
		} else {
			copy(c.bytes(own), send)
		}
		c.buffers[sendBuffer], c.reusable = c.bytes(own), false
	}
}
