package offload

import (
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/rdmo"
	"github.com/gorun-hpc/mpi/internal/offload/tagged"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/pml"
)

// InstallWorker installs a worker with every plugin on a process that has not started.
func InstallWorker(process *bml.Process, messages *pml.Layer, updates *rma.Updater, budget *worker.Budget) *worker.Worker {
	w := worker.New(process, messages, updates, budget)
	rdmo.Install(w)
	tagged.Install(w)
	return w
}
