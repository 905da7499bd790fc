package boot

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/gorun-hpc/mpi/internal/boot/pmi"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// Detect connects to the launcher that started this process. Without one, the
// process is a world of one. A launcher that it cannot speak to is an error.
func Detect(ctx context.Context) (Launcher, error) {
	var l Launcher
	var name string
	var err error
	// gorun comes first, since it may itself run inside a job of another launcher's.
	switch {
	case os.Getenv(settings.Agent) != "":
		name = "gorun"
		l, err = dialGorun(ctx, os.Getenv(settings.Agent))
	case pmi.Offered():
		name = "the PMI launcher"
		l, err = connectPMI(ctx)
	case os.Getenv("PMIX_NAMESPACE") != "":
		name = "the PMIx launcher"
		l, err = connectPMIx(ctx)
	default:
		if err := checkAlone(); err != nil {
			return nil, err
		}
		return alone(), nil
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", name, err)
	}
	return l, nil
}

// sizeVariables lists variables in which launchers give the number of ranks, with what to do about each.
var sizeVariables = []struct{ size, advice string }{
	{settings.JobSize, "a wrapper must pass " + settings.Agent + " on"},
	{"OMPI_COMM_WORLD_SIZE", "a wrapper must pass the PMIX_ variables on"},
	{"SLURM_STEP_NUM_TASKS", "use srun --mpi=pmi2, or srun --mpi=pmix and the build tag pmix"},
	{"PMI_SIZE", "it must offer PMI-1 through PMI_FD or PMI_PORT"},
	{"MV2_COMM_WORLD_SIZE", "use mpiexec or gorun"},
	{"PALS_LOCAL_SIZE", "have it offer PMIx, and use the build tag pmix"},
}

// checkAlone keeps N processes of one job from running as N worlds of one.
func checkAlone() error {
	for _, s := range sizeVariables {
		if n, err := envInt(s.size); err == nil && n > 1 {
			return fmt.Errorf("started by a launcher (%s=%d) that offers no way to reach the other ranks: %s", s.size, n, s.advice)
		}
	}
	if variable := NodeLauncher(os.Getenv); variable != "" {
		name, _, _ := strings.Cut(variable, "=")
		return fmt.Errorf("started by torchrun or the like (%s), which does not connect the ranks: "+
			"have it run \"gorun --secret-file FILE %s\" on every node, or unset %s to run alone", variable, os.Args[0], name)
	}
	return nil
}
