package mpi

import (
	"fmt"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

// A Float16 holds the bits of an IEEE 754 binary16 number, which has 11 bits of precision and reaches 65504.
//
// [Sum], [Prod], [Min] and [Max] take it as a float, in reductions and in windows. Each step gives the exact result,
// rounded to nearest even, and keeps subnormals. So a long sum rounds at every step: 2048 + 1 is 2048.
//
// To Go it is an integer. A conversion such as Float16(1), the operators, and so [MinLoc] and [MaxLoc], work on the
// bits. Use [NewFloat16] and [Float16.Float32] instead.
//
// A type defined from it, as by "type H mpi.Float16", cannot be told from uint16: its messages match those of uint16,
// and Sum adds its bits as integers. An alias, an array of Float16 and a struct's field keep the meaning.
type Float16 uint16

// A BFloat16 holds the upper 16 bits of a float32, so it has about the same range and 8 bits of precision.
// Otherwise it is like [Float16], with the same traps in Go's operators and in types defined from it.
type BFloat16 uint16

func init() {
	datatype.Declare[Float16](datatype.Float16)
	datatype.Declare[BFloat16](datatype.BFloat16)
}

// NewFloat16 rounds f to the nearest Float16, and a tie to even. What is too large becomes an infinity, and a NaN a
// quiet NaN.
func NewFloat16(f float32) Float16 { return Float16(datatype.NarrowFloat16(f)) }

// Float32 returns the value of h, exactly.
func (h Float16) Float32() float32 { return datatype.WidenFloat16(uint16(h)) }

// String formats the value of h as a float32.
func (h Float16) String() string { return fmt.Sprint(h.Float32()) }

// NewBFloat16 is [NewFloat16] for a BFloat16.
func NewBFloat16(f float32) BFloat16 { return BFloat16(datatype.NarrowBFloat16(f)) }

// Float32 returns the value of h, exactly.
func (h BFloat16) Float32() float32 { return datatype.WidenBFloat16(uint16(h)) }

// String formats the value of h as a float32.
func (h BFloat16) String() string { return fmt.Sprint(h.Float32()) }
