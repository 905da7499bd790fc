package subarray

import (
	"fmt"

	"github.com/gorun-hpc/mpi/pml"
)

// A border that needs packing travels in pieces, so that the neighbour unpacks one while the next is packed, and each is
// still in the cache when it is copied again. Most are then small enough to go without a rendezvous.
const (
	pieceSize = 16 << 10
	maxPieces = 16
)

// A transfer is one message of each exchange.
type transfer struct {
	layout
	halo      *Halo
	neighbour int
	incoming  bool
	// last marks the last piece of a border.
	last bool
	// buffer is nil if the box is contiguous.
	buffer []byte
	// request is nil unless the transfer is under way.
	request *pml.Request
}

// transfersOf returns the messages for one side of a border. The neighbour cuts its side in the same places, because a
// border spans no whole dimension, and so its loops depend on its counts alone.
func (h *Halo) transfersOf(l layout, neighbour int, incoming bool) (all []transfer) {
	for _, piece := range l.cut(max(pieceSize, (l.size-1)/maxPieces+1)) {
		t := transfer{layout: piece, halo: h, neighbour: neighbour, incoming: incoming}
		if !t.contiguous() {
			t.buffer = make([]byte, t.size)
		}
		all = append(all, t)
	}
	all[len(all)-1].last = true
	return all
}

// memory returns what the message is sent from or received into.
func (t *transfer) memory(array []byte) []byte {
	if t.contiguous() {
		return t.within(array)
	}
	return t.buffer
}

func (t *transfer) follow(r *pml.Request) {
	t.request = r
	t.halo.pending++
	r.Notify(t)
}

// Complete implements btl.Completion.
func (t *transfer) Complete(error) {
	_, err := t.request.Result()
	t.request.Free()
	t.request = nil
	if err != nil {
		t.fail(err)
	} else if t.incoming && !t.contiguous() {
		t.unpack(t.halo.array, t.buffer)
	}
	t.halo.settle()
}

func (t *transfer) fail(err error) {
	if t.incoming {
		t.halo.fail(fmt.Errorf("receive from rank %d: %w", t.neighbour, err))
	} else {
		t.halo.fail(fmt.Errorf("send to rank %d: %w", t.neighbour, err))
	}
}
