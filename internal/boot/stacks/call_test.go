package stacks

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/settings"
)

func TestLibraryFramesAreToldFromTheApplications(t *testing.T) {
	for function, want := range map[string]bool{
		".Recv[...]":                            true,
		"/pml.(*Request).Wait":                  true,
		"/osc.(*Window[...]).Flush":             true,
		"/osc/internal/window.(*Window).Flush":  true,
		"/dpu.(*Request).Wait":                  true,
		"/internal/bml/progress.(*Engine).Wait": true,
		"/cmd/gobench/internal/cases.pingPong":  false,
		"/test/suite.run":                       false,
		"/mpitest.Run":                          true,
		"-extras.Run":                           false,
	} {
		assert.Equal(t, want, inLibrary(runtime.Frame{Function: settings.Module + function, File: "code.go"}), function)
	}
}
