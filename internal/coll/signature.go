package coll

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/pml"
)

// A Kind is a collective operation. The numbers travel in messages.
type Kind uint8

// The kinds. Named is any other, told apart by Signature.Name.
const (
	Named Kind = iota
	KindBarrier
	KindBcast
	KindReduce
	KindAllreduce
	KindReduceScatter
	KindReduceScatterv
	KindScan
	KindExscan
	KindGather
	KindGatherv
	KindScatter
	KindScatterv
	KindAllgather
	KindAllgatherv
	KindAlltoall
	KindAlltoallv
	KindBcastValue
	KindGatherValue
	KindScatterValue
	KindAllgatherValue
	KindAlltoallValue
	KindSplit
	KindSplitByHost
	KindDup
	KindGrid
	KindSubgrid
	kindCount
)

var kindNames = [kindCount]string{
	"a collective of a window or a halo", "Barrier", "Bcast", "Reduce", "Allreduce", "ReduceScatter", "ReduceScatterv", "Scan", "Exscan",
	"Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv", "Alltoall", "Alltoallv",
	"BcastValue", "GatherValue", "ScatterValue", "AllgatherValue", "AlltoallValue",
	"Split", "SplitByHost", "Dup", "NewGrid", "Sub",
}

func (k Kind) String() string {
	if k >= kindCount {
		return "an unknown collective"
	}
	return kindNames[k]
}

// Nonblocking returns the name of the call that starts a collective of this kind.
func (k Kind) Nonblocking() string { return "I" + strings.ToLower(k.String()[:1]) + k.String()[1:] }

// hasRows reports whether the blocks' lengths vary, so that the signature does not tell them.
func (k Kind) hasRows() bool {
	return 1<<(k%32)&(1<<KindReduceScatterv|1<<KindGatherv|1<<KindScatterv|1<<KindAllgatherv|1<<KindAlltoallv) != 0
}

func (k Kind) reduces() bool { return k >= KindReduce && k <= KindExscan }

// A Signature holds the arguments on which all members of a collective must agree. Those that a call lacks stay zero.
type Signature struct {
	// Name, if not empty, stands for the kind in errors.
	Name string
	Kind Kind
	// Op is zero in a reduction by the application's function.
	Op   datatype.Op
	Type *datatype.Type
	Root int
	// Len is a number of elements, or a Digest.
	Len int
}

// equal is ==, without its call for the name that most signatures lack.
func (s *Signature) equal(other *Signature) bool {
	return s.Len == other.Len && s.Kind == other.Kind && s.Op == other.Op && s.Type == other.Type && s.Root == other.Root &&
		(len(s.Name)+len(other.Name) == 0 || s.Name == other.Name)
}

func (s *Signature) String() string {
	if s.Name != "" {
		return s.Name
	}
	return s.Kind.String()
}

// A packedSignature is a Signature in the 64 bits that pml.Envelope has for it. A value that is too large for its field
// is replaced by a digest.
type packedSignature uint64

// The fields' positions. Each reaches up to the next.
const (
	kindShift     = 0
	opShift       = 5
	typeShift     = 9
	rootShift     = 25
	lenShift      = 39
	signatureBits = 64
)

const (
	// digestedLen is set in a length that is a digest.
	digestedLen = 1 << (signatureBits - lenShift - 1)
	// digestedType is set in the type field of an array or struct. That of a scalar holds its kind.
	digestedType = 1 << (rootShift - typeShift - 1)
	rootLimit    = 1 << (lenShift - rootShift)
)

// Digest folds one more number into a digest, which starts at zero and can serve as Signature.Len.
func Digest(digest, n int) int { return int(mix(uint64(digest), uint64(n))>>2) | 1<<62 }

func mix(digest, n uint64) uint64 {
	return (bits.RotateLeft64(digest, 29) + n + 1) * 0x9e3779b97f4a7c15
}

// excess returns a digest of what pack may have lost.
func (s *Signature) excess() uint32 {
	digest := mix(mix(0, uint64(s.Root)), uint64(s.Len))
	if t := s.Type; t != nil && !isScalar(t) {
		digest = mix(mix(digest, uint64(t.Size)), uint64(t.Layout))
	}
	return uint32(digest >> 32)
}

func isScalar(t *datatype.Type) bool { return t.Kind != datatype.Opaque && t.Size == t.Kind.Size() }

func (s *Signature) pack() packedSignature {
	var typ uint64
	switch t := s.Type; {
	case t != nil && isScalar(t):
		typ = uint64(t.Kind)
	case t != nil:
		typ = uint64(t.Layout)%digestedType | digestedType
	case s.Kind == Named && s.Name != "":
		// The first letter and the length are enough to tell the library's few names apart.
		typ = uint64(s.Name[0])<<8 | uint64(uint8(len(s.Name)))
	}
	length := s.Len
	if length >= digestedLen {
		length = int(mix(0, uint64(length))>>(lenShift+1)) | digestedLen
	}
	return packedSignature(uint64(s.Kind)<<kindShift | uint64(s.Op)%(1<<(typeShift-opShift))<<opShift | typ<<typeShift |
		uint64(s.Root)%rootLimit<<rootShift | uint64(length)<<lenShift)
}

func (n packedSignature) field(from, to int) int { return int(n >> from & (1<<(to-from) - 1)) }

func (n packedSignature) kind() Kind { return Kind(n.field(kindShift, opShift)) }

func (n packedSignature) op() string {
	if op := datatype.Op(n.field(opShift, typeShift)); op != 0 {
		return op.String()
	}
	return "a function"
}

func (n packedSignature) elementType() string {
	typ := n.field(typeShift, rootShift)
	if typ < digestedType {
		return datatype.Kind(typ).String()
	}
	return fmt.Sprintf("an array or struct of layout %04x", typ)
}

func (n packedSignature) root() string { return strconv.Itoa(n.field(rootShift, lenShift)) }

func (n packedSignature) length() string {
	if length := n.field(lenShift, signatureBits); length < digestedLen {
		return strconv.Itoa(length)
	}
	return fmt.Sprintf("%d or more", digestedLen)
}

// A claim is what one member says of a collective.
type claim struct {
	rank      int
	signature packedSignature
	// detail is unknown in a message. Its upper half is a digest of all earlier collectives, which shows a disagreement
	// that nobody has read, and its lower half is the signature's excess.
	detail uint64
}

const unknown = 0

func (a claim) agrees(b claim) bool {
	return a.signature == b.signature && (a.detail == b.detail || a.detail == unknown || b.detail == unknown)
}

// A typeError is a disagreement on the element type. It matches pml.ErrType, but keeps its own text.
type typeError struct{ error }

func (typeError) Is(target error) bool { return target == pml.ErrType }

// disagreement says what differs between two claims.
func disagreement(a, b claim) error {
	if a.rank > b.rank {
		a, b = b, a
	}
	differ := func(what string, show func(packedSignature) string) error {
		text := fmt.Sprintf("ranks %d and %d disagree on %s", a.rank, b.rank, what)
		if show == nil || show(a.signature) == show(b.signature) {
			return errors.New(text)
		}
		return fmt.Errorf("%s: %s against %s", text, show(a.signature), show(b.signature))
	}
	switch diff, kind := a.signature^b.signature, a.signature.kind(); {
	case a.detail != unknown && b.detail != unknown && a.detail>>32 != b.detail>>32:
		return differ("an earlier collective", nil)
	case diff == 0:
		return differ("the element type, the root or a length", nil)
	case diff.kind() != 0 || kind == Named:
		return differ("which collective comes next", func(n packedSignature) string { return n.kind().String() })
	case diff.field(typeShift, rootShift) != 0:
		return typeError{differ("the element type", packedSignature.elementType)}
	case diff.field(opShift, typeShift) != 0:
		return differ("the operation", packedSignature.op)
	case diff.field(rootShift, lenShift) != 0:
		return differ("the root", packedSignature.root)
	case kind == KindGrid || kind == KindSubgrid:
		return differ("the dimensions", nil)
	case kind == KindAllgatherv || kind == KindReduceScatterv:
		return differ("the blocks' lengths", nil)
	}
	return differ("the length", packedSignature.length)
}
