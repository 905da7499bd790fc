//go:build ucx && cgo && linux

// Package ucx_test runs real processes over UCX: the version that cgo finds.
package ucx_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// bin holds gorun and hello, which lack UCX, and the programs, which have it.
var bin = realjob.Dir()

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "UCX_") && !testenv.InGuest() {
			os.Unsetenv(name)
		}
	}
	testenv.ConfineUCX()
	if err := (realjob.Variant{Tags: "ucx"}).Build(bin,
		"cmd/godpu", "examples/wordcount", "test/suite",
		"test/ucx/testdata/probe", "test/ucx/testdata/client", "test/ucx/testdata/unpinnable",
		"test/launch/testdata/stopped", "test/launch/testdata/procedures", "test/launch/testdata/links",
	); err != nil {
		panic(err)
	}
	if err := buildLargeInitiator(); err != nil {
		panic(err)
	}
	realjob.Main(m, "examples/hello")
}

func built(name string) string { return filepath.Join(bin, name) }

var eachTLS = testenv.EachTLS

// gorun prepares a job over UCX. One that hangs ends by itself, and says what its ranks were waiting for.
func gorun(args ...string) *exec.Cmd {
	return exec.Command(built("gorun"), slices.Concat([]string{"--timeout", testenv.Patience(time.Minute).String(), "--btl", "self,ucx"}, args)...)
}

// passes runs a job that must succeed without a complaint from UCX, which logs to standard output.
func passes(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr = realjob.Run(t, gorun(args...), 0)
	require.NotContains(t, stdout, "UCX  ")
	return stdout, stderr
}
