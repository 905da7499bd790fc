package proto

import (
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// CoverDir is the variable that tells a program built with -cover where to write as it exits.
const CoverDir = "GOCOVERDIR"

// CoverDirIn returns its value in an App's Env.
func CoverDirIn(env []string) string {
	for _, pair := range slices.Backward(env) {
		if dir, ok := strings.CutPrefix(pair, CoverDir+"="); ok {
			return dir
		}
	}
	return ""
}

// Coverage is a file that an app's processes have written there. It belongs in that directory on gorun's host.
type Coverage struct {
	App int
	// Name is its path within the directory.
	Name string
	Data []byte
}

func init() { control.Register(Coverage{}) }
