package boot

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// NodeLauncher returns the NAME=VALUE by which torchrun, or an operator that speaks its variables, asks for more than
// one rank, or "". Such a launcher starts processes but does not connect them, which takes a gorun on each node.
func NodeLauncher(getenv func(string) string) string {
	anySet := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return getenv(name) != "" })
	}
	// What a rank starts has inherited the variables, which were meant for that rank's gorun.
	if anySet(settings.JobSize) {
		return ""
	}
	counts := []string{"PET_NNODES", "PET_NPROC_PER_NODE"}
	// Scripts use these names for independent tasks too, so it takes a third that only such launchers set.
	if anySet("RANK", "JOB_COMPLETION_INDEX") && anySet("MASTER_ADDR", "MASTER_PORT", "LOCAL_RANK", "TORCHELASTIC_RUN_ID") {
		counts = slices.Insert(counts, 0, "WORLD_SIZE")
	}
	for _, name := range counts {
		// An elastic job has MIN:MAX nodes.
		value := getenv(name)
		if n, _ := strconv.Atoi(value[strings.IndexByte(value, ':')+1:]); n > 1 {
			return name + "=" + value
		}
	}
	return ""
}
