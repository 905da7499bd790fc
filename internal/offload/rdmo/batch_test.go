package rdmo

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

func TestTheBatchThatALatePutMayReadIsNotReused(t *testing.T) {
	const size = 5000
	var b batch
	budget := worker.NewBudget(2)
	b.add(budget, make([]byte, size))
	src := b.bytes
	b.finish(budget, btl.ErrMemoryInUse)
	assert.NotSame(t, &src[0], &pool.NewBuffer(size).Bytes[0])
	assert.True(t, budget.Allows(1, 0), "its bytes are back in the budget")
}
