package coll

// A span is a part of one of a call's buffers, or of a post on the board.
type span struct {
	// buffer is an index into Call.buffers, or else negative and made by postOf.
	buffer       int
	offset, size int
}

// Every call has these buffers.
const (
	// nowhere is empty. A span of it stands for data that this member does not want.
	nowhere = iota
	scratchBuffer
	sendBuffer
	recvBuffer
	fixedBuffers
)

func gap(size int) span { return span{nowhere, 0, size} }

// slice returns the bytes from one offset up to another.
func (s span) slice(from, to int) span { return span{s.buffer, s.offset + from, to - from} }

// part returns up to size bytes from offset on. It is empty if offset lies beyond the end.
func (s span) part(offset, size int) span {
	return s.slice(min(offset, s.size), min(offset+size, s.size))
}

// share returns the i-th of n parts that are as even as whole units allow.
func (s span) share(unit, n, i int) span {
	return s.slice(cut(s.size, unit, n, i), cut(s.size, unit, n, i+1))
}

// cut returns where the i-th of n even parts of size bytes starts.
func cut(size, unit, n, i int) int {
	units := size / unit
	return (units/n*i + min(i, units%n)) * unit
}

// follows reports whether s starts where another span ends.
func (s span) follows(other span) bool {
	return s.buffer == other.buffer && s.offset == other.offset+other.size
}

// An action is what a step does.
type action uint8

const (
	// doCopy copies left to dst, and doCombine stores left op right there.
	doCopy action = iota
	doCombine
	// These start a transfer of dst with the rank peer. doWait finishes all of them.
	doSend
	doReceive
	doReceiveAny
	doWait
	// doOpen begins a round on the board in which this member only reads, and doOpenToPost one in which it posts too.
	// doAwait waits for the posts of count members of the host, from peer on.
	doOpen
	doOpenToPost
	doPost
	doAwait
	doRelease
	// In these, right is an entry of a mail. The first two fill it in for the block left, and put that or its key in dst.
	doPutMail
	doExpose
	// These check it for the block dst from the rank peer. The last two store in left whether they have read the block.
	doCheckMail
	doTakeMail
	doFetch
	doDecline
	// doWithdraw undoes every doExpose. doSkipIf leaves out the next step if the byte left is set.
	doWithdraw
	doSkipIf
	// doStage starts a device's copy of left to dst, for the window peer. doSettle finishes all of that window's.
	doStage
	doSettle
	// These set the board up.
	doCreateBoard
	doImportBoard
	doExportBoard
	doWithdrawBoard
)

type step struct {
	action           action
	peer, count      int32
	dst, left, right span
}

// A schedule is a list of steps, with the scratch memory that they need.
type schedule struct {
	steps []step
	// scratchUsed is where the next span of scratch memory starts. A planner may set it back to reuse what is dead.
	scratchUsed, scratchSize int
	// forwards says that a step on which other members depend comes after one that waits.
	forwards, waits bool
	sendsMessages   bool
}

func (s *schedule) reset() { *s = schedule{steps: s.steps[:0]} }

func (s *schedule) add(next step) {
	switch next.action {
	case doWait, doAwait, doImportBoard:
		s.waits = true
	case doSend, doReceive, doPost, doFetch:
		s.forwards = s.forwards || s.waits
	default:
	}
	s.sendsMessages = s.sendsMessages || next.action == doSend || next.action == doReceive
	s.steps = append(s.steps, next)
}

// borrow returns size bytes of undefined content, aligned for any element. They last until the schedule ends.
func (s *schedule) borrow(size int) span {
	borrowed := span{scratchBuffer, s.scratchUsed, size}
	s.scratchUsed += (size + 15) &^ 15
	s.scratchSize = max(s.scratchSize, s.scratchUsed)
	return borrowed
}

// copy plans a copy to the start of dst, and returns the rest of dst. Copies that continue one another become one step.
func (s *schedule) copy(dst, src span) (rest span) {
	dst, rest = dst.slice(0, src.size), dst.slice(src.size, dst.size)
	if src.size == 0 || dst == src || dst.buffer == nowhere {
		return rest
	}
	if n := len(s.steps); n > 0 && dst.buffer != src.buffer { // within one buffer, this may read what the last one wrote
		if last := &s.steps[n-1]; last.action == doCopy && dst.follows(last.dst) && src.follows(last.left) {
			last.dst.size += src.size
			last.left.size += src.size
			return rest
		}
	}
	s.add(step{action: doCopy, dst: dst, left: src})
	return rest
}

// combine plans dst = left op right. dst may be either operand.
func (s *schedule) combine(dst, left, right span) {
	if dst.size > 0 {
		s.add(step{action: doCombine, dst: dst, left: left, right: right})
	}
}

// sendWhole plans one message, whose data must stay unchanged until a wait.
func (s *schedule) sendWhole(to int, data span) {
	s.add(step{action: doSend, peer: int32(to), dst: data})
}

// receiveWhole plans the receipt of one message, which must fill buf exactly.
func (s *schedule) receiveWhole(from int, buf span) {
	s.add(step{action: doReceive, peer: int32(from), dst: buf})
}

// send and receive are for data whose size is certain to be the same on both sides, which lets them cut it into pieces.
func (s *schedule) send(to int, data span)     { s.transfer(doSend, to, data) }
func (s *schedule) receive(from int, buf span) { s.transfer(doReceive, from, buf) }

func (s *schedule) transfer(how action, peer int, data span) {
	for data.size > eagerPiece && data.size < rendezvousFrom {
		s.add(step{action: how, peer: int32(peer), dst: data.slice(0, eagerPiece)})
		data = data.slice(eagerPiece, data.size)
	}
	s.add(step{action: how, peer: int32(peer), dst: data})
}

// wait plans a wait for all transfers so far. The end of a schedule is one too.
func (s *schedule) wait() { s.add(step{action: doWait}) }

// blocks is a block for each member: equal parts of one span, or buffers of their own.
type blocks struct {
	// first is the block of rank 0. The others follow it in its buffer, unless there is a table.
	first span
	table [][]byte
}

func equalBlocks(all span, members int) blocks { return blocks{first: all.slice(0, all.size/members)} }

func (b *blocks) at(rank int) span {
	if b.table != nil {
		return span{b.first.buffer + rank, 0, len(b.table[rank])}
	}
	return b.first.slice(rank*b.first.size, (rank+1)*b.first.size)
}

// measure returns the total size of the blocks of so many members, and that of the largest.
func (b *blocks) measure(members int) (total, largest int) {
	if b.table == nil {
		return members * b.first.size, b.first.size
	}
	for _, block := range b.table {
		total, largest = total+len(block), max(largest, len(block))
	}
	return total, largest
}
