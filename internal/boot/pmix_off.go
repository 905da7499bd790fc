//go:build !pmix

package boot

import (
	"context"
	"errors"
	"os"
	"strings"
)

// connectPMIx succeeds only for a job of one rank, which has nothing to ask its launcher.
func connectPMIx(context.Context) (Launcher, error) {
	// Either launcher may run inside the other, and pass its variables on.
	size := "OMPI_COMM_WORLD_SIZE"
	if strings.HasPrefix(os.Getenv("PMIX_NAMESPACE"), "slurm.pmix.") {
		size = "SLURM_STEP_NUM_TASKS"
	}
	if envNumber(size) == 1 {
		return alone(), nil
	}
	return nil, errors.New("this program was built without PMIx, which Open MPI's mpirun and srun --mpi=pmix need: " +
		"build it with -tags pmix, or start it with gorun, Hydra's mpiexec or srun --mpi=pmi2")
}
