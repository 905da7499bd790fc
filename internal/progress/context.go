package progress

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/raw"
)

var backgroundType = raw.TypeID(context.Background())

// Endless reports whether ctx is context.Background, which is quicker than asking it for its error.
func Endless(ctx context.Context) bool { return raw.TypeID(ctx) == backgroundType }
