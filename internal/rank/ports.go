package rank

import (
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// explainPorts is offload.ExplainPorts for a rank. A godpu's worker takes its ports from the godpu's own range.
func explainPorts(err error, job boot.Job, values settings.Values) error {
	threads := 0
	if (job.Worker != nil || ownWorker(job, values)) && !offload.IsService(values[settings.DPU]) {
		threads = offload.FewestThreads(values, job.LocalSize)
	}
	return offload.ExplainPorts(err, job.LocalSize, threads)
}
