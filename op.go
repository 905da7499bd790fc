package mpi

import "github.com/gorun-hpc/mpi/internal/datatype"

// An Op combines two elements in a reduction or in an update of a window. On an array type it works number by number.
// It is one of:
//
//   - [Sum] and [Prod], for every kind of number;
//   - [Min] and [Max], for integers and floats;
//   - [And], [Or] and [Xor], for integers and bools;
//   - [Replace] and [NoOp], for any type, in windows only.
//
// [Float16] and [BFloat16] count as floats.
type Op uint8

// The operations that an [Op] can be.
const (
	// Sum and Prod take every kind of number.
	Sum Op = iota + 1
	Prod
	// Min and Max take integers and floats. If either float is NaN, so is the result.
	Min
	Max
	// And, Or and Xor are bitwise on integers and logical on bools.
	And
	Or
	Xor
	// Replace keeps the new element and NoOp the old. They take any type, in windows only.
	Replace
	NoOp
)

// String returns the name of the constant, such as "Sum".
func (op Op) String() string { return datatype.Op(op).String() }
