package subarray

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/pml"
)

// A border that needs packing travels in pieces, so that the neighbour unpacks one while the next is packed. Most are
// then small enough to be eager, and so to be packed into the transport's memory and unpacked from there.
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
	// buffer is for a rendezvous, and nil if the box is contiguous.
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

// Pack implements pml.Packer.
func (t *transfer) Pack(buf []byte) { t.pack(buf, t.halo.array) }

// Unpack implements pml.Unpacker.
func (t *transfer) Unpack(data []byte) { t.unpack(t.halo.array, data) }

// receive posts the receive of an incoming transfer.
func (t *transfer) receive() {
	h := t.halo
	from, pattern := h.comm.Peer(t.neighbour), h.pattern(t.neighbour)
	if t.contiguous() {
		t.follow(h.channel.Receive(from, pattern, t.within(h.array)))
	} else {
		t.follow(h.channel.ReceiveUnpacked(from, pattern, t.buffer, t))
	}
}

// send starts an outgoing transfer, and reports whether the exchange is still good. It takes the lock.
func (t *transfer) send() bool {
	h := t.halo
	h.engine.Lock()
	defer h.engine.Unlock()
	to := h.comm.Peer(t.neighbour)
	switch {
	case h.err != nil:
	case t.contiguous():
		t.sendFrom(to, t.within(h.array))
	case !h.channel.TrySendPacked(to, h.envelope(), t.size, t):
		// The piece may be large, and the rank's other work should not wait for it.
		h.engine.Unlock()
		t.Pack(t.buffer)
		h.engine.Lock()
		t.sendFrom(to, t.buffer)
	}
	if t.last {
		h.engine.Push()
	}
	return h.err == nil
}

// sendFrom sends data. If the exchange has failed meanwhile, the channel refuses it.
func (t *transfer) sendFrom(to btl.PeerID, data []byte) {
	if r, err := t.halo.channel.Send(to, t.halo.envelope(), data); err != nil {
		t.fail(err)
	} else if r != nil {
		t.follow(r)
	}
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
