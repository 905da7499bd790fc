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

// The test runs itself as a program that aborts or, without a code, returns an error to Run, or gives Run nil.
func TestAbortEndsTheProcess(t *testing.T) {
	const variable = "MPI_TEST_ABORT_CODE"
	if text, child := os.LookupEnv(variable); child {
		if text == "nil" {
			mpi.Run(nil, nil)
		}
		mpi.Run(func(_ context.Context, world *mpi.Comm) error {
			cause := errors.New("on purpose")
			if code, err := strconv.Atoi(text); err == nil {
				world.Abort(code, cause)
			}
			return cause
		})
		return
	}
	for code, status := range map[string]int{"": 1, "7": 7, "0": 1, "256": 1, "nil": 1} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+code)
		output, err := cmd.CombinedOutput()
		exit, ok := errors.AsType[*exec.ExitError](err)
		require.True(t, ok, "code %q: %v", code, err)
		assert.Equal(t, status, exit.ExitCode(), "code %q", code)
		want := "rank 0: on purpose\n"
		if code == "nil" {
			want = "rank 0: mpi: Run: nil function\n"
		}
		assert.Equal(t, want, string(output))
	}
}
