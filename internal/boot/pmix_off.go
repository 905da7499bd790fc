//go:build !pmix

package boot

import (
	"context"
	"errors"
)

func connectPMIx(context.Context) (Launcher, error) {
	return nil, errors.New("this program was built without PMIx, which Open MPI's mpirun and srun --mpi=pmix need: " +
		"build it with -tags pmix, or start it with gorun, Hydra's mpiexec or srun --mpi=pmi2")
}
