package offload

import (
	"github.com/gorun-hpc/mpi/internal/offload/rdmo"
	"github.com/gorun-hpc/mpi/internal/offload/tagged"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
)

// InstallWorker installs a worker with every plugin on a process that has not started.
func InstallWorker(r worker.Resources) *worker.Worker {
	w := worker.New(r)
	rdmo.Install(w)
	tagged.Install(w)
	return w
}
