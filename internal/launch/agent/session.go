package agent

import (
	"context"
	"errors"
	"io"

	"github.com/gorun-hpc/mpi/internal/launch/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/stats"
)

// A session is a job's claim on a worker. There is no worker to claim yet, so ranks run their own.
type session struct {
	Card  func() []byte
	Close func() (stats.Report, error)
}

var errNoTransport = errors.New("no allowed transport reaches the worker")

// ServeWorker is the local worker's process.
func ServeWorker() error { return nil }

func openSession(context.Context, proto.Plan, settings.Values, io.ReadWriteCloser) (*session, error) {
	return nil, nil
}
