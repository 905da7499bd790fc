package settings

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// Module is the module's path.
const Module = "github.com/gorun-hpc/mpi"

// release is set by the linker in the commands of a release archive.
var release string

// Version returns the line that a command prints for --version.
func Version(command string) string {
	return fmt.Sprintf("%s %s %s %s/%s", command, Release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// Release returns the version of the running command's source.
func Release() string { return cmp.Or(release, moduleVersion(), "(devel)") }

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}
