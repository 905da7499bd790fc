package procedure

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/datatype"
)

var exit = New("exit", datatype.KeyOf[int](), datatype.KeyOf[struct{}](), datatype.KeyOf[struct{}](), func(*Batch) { runtime.Goexit() })

// Left alone, the worker's goroutine would end with the lock held, and the job would hang.
func TestAProcedureThatEndsItsGoroutineIsNamed(t *testing.T) {
	ended := make(chan any)
	go func() {
		defer func() { ended <- recover() }()
		exit.Run(&Batch{Count: 1})
	}()
	assert.Equal(t, `procedure "exit" called runtime.Goexit, as testing's FailNow does`, <-ended)
}
