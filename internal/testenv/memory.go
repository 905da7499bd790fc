package testenv

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// Memory requires some GiB of free memory, if the machine says how much it has.
// Such a test is also left out under -short and -race.
func Memory(t testing.TB, gib int) {
	t.Helper()
	if testing.Short() || raw.RaceEnabled {
		t.Skipf("needs %d GiB of memory: run without -short and -race", gib)
	}
	info, _ := os.ReadFile("/proc/meminfo")
	_, line, _ := strings.Cut(string(info), "MemAvailable:")
	var kib int
	if _, err := fmt.Sscan(line, &kib); err == nil && kib>>20 < gib {
		Missing(t, fmt.Sprintf("%d GiB of free memory", gib), "use a larger machine")
	}
}
