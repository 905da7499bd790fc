package link

import "github.com/gorun-hpc/mpi/btl"

// A Transfer is bulk data to be sent as pieces (see btl.Placer). The transfers of one class keep their order.
// Messages overtake them, so a large one does not hold small traffic up.
type Transfer struct {
	Class      Class
	Tag        btl.Tag
	ID, Offset uint64
	// Data is lent until Done completes. Empty data makes one empty piece.
	Data []byte
	// Followed says that a message is likely to follow. Data that fits one piece is then copied, so that both leave in
	// one system call.
	Followed bool
	// To has the distances from the data's destination to the peer's devices, as far as they are known.
	To btl.Distances
	// Done, which may be nil, completes when the transport has taken the last piece.
	Done btl.Completion

	// after is how many messages have to have left the backlog first.
	after uint64
	// from has the distances from the data to this end's devices.
	from btl.Distances
}

// A Class is a queue of transfers. There are two, which take turns, so that neither puts nor large sends wait for
// the end of the others.
type Class uint8

const (
	// Rendezvous is the data of tagged messages. It never overtakes an earlier message.
	Rendezvous Class = iota
	// OneSided is amrdma's puts, flushes and gets, which promise no order with messages.
	OneSided
	classes
)

func (t Transfer) complete(err error) {
	if t.Done != nil {
		t.Done.Complete(err)
	}
}

const (
	// gatherFrom is the size from which a system call of its own is cheaper than a copy.
	gatherFrom = 16 << 10
	// pumpBudget bounds the bytes moved in one turn, so that receiving goes on meanwhile.
	pumpBudget = 1 << 20
)

// Stream sends t, at once as far as there is room.
func (l *Link) Stream(t Transfer) {
	if l.err != nil {
		t.complete(l.err)
		return
	}
	t.from = l.Distances(t.Data)
	q := &l.transfers[t.Class]
	if q.Len() == 0 && l.Idle() {
		if _, finished := l.advance(&t); finished {
			t.complete(nil)
			return
		}
	}
	if t.Class == Rendezvous {
		t.after = l.queued
	}
	q.Push(t)
	l.set.list(l)
}

// Cancel withdraws the unfinished one-sided transfers that would complete done, and returns their number.
func (l *Link) Cancel(done btl.Completion) int {
	return l.transfers[OneSided].DeleteFunc(func(t Transfer) bool { return t.Done == done })
}

// Truncate drops the rest of the data of each unfinished one-sided transfer whose completion
// cut accepts. The transfer still takes its turn, as an empty piece, and then completes.
func (l *Link) Truncate(cut func(done btl.Completion) bool) {
	waiting := l.transfers[OneSided].Items()
	for i := range waiting {
		if cut(waiting[i].Done) {
			waiting[i].Data = nil
		}
	}
}

// pumpTransfers continues the waiting transfers of a class. It returns the number of pieces sent, and whether it had to
// stop in the middle of a transfer.
func (l *Link) pumpTransfers(class Class) (total int, stopped bool) {
	q := &l.transfers[class]
	for n := q.Len(); n > 0 && q.Len() > 0 && q.Front().after <= l.dequeued; n-- {
		pieces, finished := l.advance(q.Front())
		total += pieces
		if !finished {
			return total, true
		}
		q.Pop().complete(nil)
	}
	return total, false
}

// advance sends pieces of t until it is finished, the transport is full or the turn is over.
func (l *Link) advance(t *Transfer) (pieces int, finished bool) {
	for budget := pumpBudget; budget > 0; {
		n, ok := l.sendPiece(t)
		if !ok {
			return pieces, false
		}
		pieces++
		t.Data, t.Offset, budget = t.Data[n:], t.Offset+uint64(n), budget-n
		if len(t.Data) == 0 {
			return pieces, true
		}
	}
	return pieces, false
}

func (l *Link) sendPiece(t *Transfer) (n int, ok bool) {
	if l.pieces != nil && len(t.Data) >= gatherFrom && (!t.Followed || len(t.Data) > l.max-btl.PieceHeader) {
		if l.striper != nil {
			n = l.striper.SendStriped(l.lanesFor(t), t.Tag, t.ID, t.Offset, t.Data)
		} else {
			n = l.pieces.SendPiece(t.Tag, t.ID, t.Offset, t.Data)
		}
		return n, n > 0
	}
	n = min(len(t.Data), l.max-btl.PieceHeader)
	b := l.ep.Reserve(btl.PieceHeader + n)
	if b == nil {
		return 0, false
	}
	btl.PutPieceHeader(b, t.ID, t.Offset)
	l.Fill(b[btl.PieceHeader:], t.Data[:n])
	l.ep.Commit(t.Tag)
	return n, true
}
