package progress

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/raw"
)

// Endless reports whether ctx is context.Background, which is quicker than asking it for its error.
func Endless(ctx context.Context) bool { return raw.SameType(ctx, context.Background()) }
