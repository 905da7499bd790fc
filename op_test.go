package mpi_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi"
)

// An Op is converted to a datatype.Op, which also provides its name, so the names show that the two are numbered alike.
func TestOpsAreNumberedAsTheirKernelsAre(t *testing.T) {
	ops := []mpi.Op{mpi.Sum, mpi.Prod, mpi.Min, mpi.Max, mpi.And, mpi.Or, mpi.Xor, mpi.Replace, mpi.NoOp}
	assert.Equal(t, "[Sum Prod Min Max And Or Xor Replace NoOp]", fmt.Sprintf("%v", ops))
}
