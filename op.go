package mpi

import (
	"cmp"

	"github.com/gorun-hpc/mpi/internal/elem"
)

// An Op combines two elements. On an array type it works number by number.
type Op uint8

// The operations.
const (
	// Sum and Prod take every kind of number.
	Sum  = Op(elem.Sum)
	Prod = Op(elem.Prod)
	// Min and Max take integers and floats. If either float is NaN, so is the result.
	Min = Op(elem.Min)
	Max = Op(elem.Max)
	// And, Or and Xor are bitwise on integers and logical on bools.
	And = Op(elem.And)
	Or  = Op(elem.Or)
	Xor = Op(elem.Xor)
	// Replace keeps the new element and NoOp the old. They take any type, in windows only.
	Replace = Op(elem.Replace)
	NoOp    = Op(elem.NoOp)
)

// String returns the name of the constant, such as "Sum".
func (op Op) String() string { return elem.Op(op).String() }

// A Loc is a value and where it was found, such as a rank or a global index.
type Loc[T cmp.Ordered] struct {
	Value T
	Index int
}

// MinLoc returns the one with the lesser value or, among equals, the lesser index. As with [Min],
// NaN wins. It is an operation for [AllreduceFunc] and its like.
func MinLoc[T cmp.Ordered](a, b Loc[T]) Loc[T] {
	return pickLoc(a, b, a.Value < b.Value, b.Value < a.Value)
}

// MaxLoc is [MinLoc] for the greater value. Among equals it too takes the lesser index.
func MaxLoc[T cmp.Ordered](a, b Loc[T]) Loc[T] {
	return pickLoc(a, b, a.Value > b.Value, b.Value > a.Value)
}

func pickLoc[T cmp.Ordered](a, b Loc[T], aWins, bWins bool) Loc[T] {
	if aWins == bWins {
		// They are equal or unordered, and cmp.Less puts NaN first.
		bWins = cmp.Less(b.Value, a.Value) || (!cmp.Less(a.Value, b.Value) && b.Index < a.Index)
	}
	if bWins {
		return b
	}
	return a
}
