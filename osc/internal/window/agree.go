package window

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
)

// terms is what the ranks that open a window settle before they exchange descriptions.
type terms struct {
	// width is the size of the longest description.
	width int
	// wantNIC says that every rank has asked for the network's atomics.
	wantNIC bool
}

// agree returns the terms, given this rank's own and its failure to set up its part. It fails if any rank has failed,
// or if the ranks disagree. If only the call fails, it leaves the error there.
func (w *Window) agree(call *coll.Call, mine terms, failure error) (terms, error) {
	// The maximum of a word and that of its complement show whether all ranks have the same.
	const failed, kind, notKind, width, declinesNIC = 0, 1, 2, 3, 4
	words := []uint64{
		failed: bit(failure != nil), kind: w.kind(), notKind: ^w.kind(), width: uint64(mine.width), declinesNIC: bit(!mine.wantNIC),
	}
	switch {
	case !coll.Allreduce(call, words, datatype.Max):
		return terms{}, nil
	case words[failed] != 0:
		return terms{}, firstFailure(call, failure)
	case words[kind] != ^words[notKind]:
		return terms{}, w.disagreement(call)
	}
	return terms{width: int(words[width]), wantNIC: words[declinesNIC] == 0}, nil
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// kind returns what has to be the same on all ranks: whether the window is resident, in the lowest bit, and the layout
// of its elements. A rank that has failed may have no type.
func (w *Window) kind() uint64 {
	if w.typ == nil {
		return 0
	}
	return uint64(w.typ.Layout)<<1 | bit(w.resident)
}

// A setUpError is the error with which another rank has failed to set up its part.
type setUpError struct {
	text string
	// peerFailed says that the rank has failed because one of its peers did.
	peerFailed bool
}

func (e setUpError) Error() string { return e.text }

func (e setUpError) Is(target error) bool { return e.peerFailed && target == btl.ErrPeerFailed }

func packFailure(err error) []byte {
	if err == nil {
		return nil
	}
	return append([]byte{byte(bit(errors.Is(err, btl.ErrPeerFailed)))}, err.Error()...)
}

func unpackFailure(rank int, blob []byte) error {
	return fmt.Errorf("on rank %d: %w", rank, setUpError{string(blob[1:]), blob[0] != 0})
}

// firstFailure returns the failure of the lowest rank that has one.
func firstFailure(call *coll.Call, mine error) error {
	rank, blob := coll.FirstBlob(call, packFailure(mine), mine != nil)
	if len(blob) == 0 {
		return protocolError(call)
	}
	return unpackFailure(rank, blob)
}

// disagreement says how the lowest rank whose kind is not this one's differs.
func (w *Window) disagreement(call *coll.Call) error {
	const kindSize = 8
	mine := append(binary.LittleEndian.AppendUint64(nil, w.kind()), w.typ.Name...)
	rank, theirs := coll.FirstBlob(call, mine, true)
	differs := !bytes.HasPrefix(theirs, mine[:kindSize])
	if dissenter, blob := coll.FirstBlob(call, mine, differs); !differs {
		rank, theirs = dissenter, blob
	}
	switch {
	case len(theirs) < kindSize:
		return protocolError(call)
	case theirs[0]&1 != mine[0]&1:
		return fmt.Errorf("ranks disagree on whether the window is resident: rank %d and rank %d", call.Rank, rank)
	}
	return fmt.Errorf("ranks disagree on the element type: rank %d has %s, rank %d has %s", call.Rank, w.typ.Name, rank, theirs[kindSize:])
}

// protocolError fails a call, unless it has failed already, whose ranks have not sent what they announced.
func protocolError(call *coll.Call) error {
	call.Fail(fmt.Errorf("%w: the ranks cannot tell why a window has failed", btl.ErrProtocol))
	return call.Err()
}
