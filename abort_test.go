package mpi_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi"
)

// The test runs itself as a program that aborts or, without a code, returns an error to Run.
func TestAbortEndsTheProcess(t *testing.T) {
	const variable = "MPI_TEST_ABORT_CODE"
	if text, child := os.LookupEnv(variable); child {
		mpi.Run(func(_ context.Context, world *mpi.Comm) error {
			cause := errors.New("on purpose")
			if code, err := strconv.Atoi(text); err == nil {
				world.Abort(code, cause)
			}
			return cause
		})
		return
	}
	for code, status := range map[string]int{"": 1, "7": 7, "0": 1, "256": 1} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+code)
		output, err := cmd.CombinedOutput()
		exit, ok := errors.AsType[*exec.ExitError](err)
		require.True(t, ok, "code %q: %v", code, err)
		assert.Equal(t, status, exit.ExitCode(), "code %q", code)
		assert.Equal(t, "rank 0: on purpose\n", string(output))
	}
}
