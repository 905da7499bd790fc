package mpi

import "cmp"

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
