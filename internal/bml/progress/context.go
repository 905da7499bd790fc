package progress

import (
	"context"
	"errors"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// ErrNilContext is the error of a nil context, which counts as one that has ended.
var ErrNilContext = errors.New("nil context")

// Endless reports whether ctx is context.Background, which is quicker than asking it for its error.
func Endless(ctx context.Context) bool { return raw.Dynamic(ctx) == endless }

var endless = raw.Dynamic(context.Background())

// Err is ctx.Err for an application's context, which may be nil.
func Err(ctx context.Context) error {
	if ctx == nil {
		return ErrNilContext
	}
	return ctx.Err()
}

// nilContext takes the place of nil in a wait.
type nilContext struct{ context.Context }

func (nilContext) Err() error { return ErrNilContext }

func newNilContext() context.Context {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return nilContext{ended}
}
