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

	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

// bin holds gorun and hello, which lack UCX, and the programs, which have it.
var bin = realjob.Dir()

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "UCX_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("UCX_NET_DEVICES", "lo")
	os.Setenv("UCX_TLS", "tcp,self")
	if err := (realjob.Variant{Tags: "ucx"}).Build(bin, "test/suite", "examples/wordcount", "test/ucx/testdata/probe", "test/ucx/testdata/client", "test/launch/testdata/stopped", "test/launch/testdata/procedures"); err != nil {
		panic(err)
	}
	realjob.Main(m, "examples/hello")
}

func built(name string) string { return filepath.Join(bin, name) }

func eachTLS(t *testing.T, test func(*testing.T)) {
	for _, tls := range []string{"sm", "tcp"} {
		t.Run(tls, func(t *testing.T) {
			t.Setenv("UCX_TLS", tls+",self")
			test(t)
		})
	}
}

// gorun prepares a job over UCX. One that hangs ends by itself, and says what its ranks were waiting for.
func gorun(args ...string) *exec.Cmd {
	return exec.Command(built("gorun"), slices.Concat([]string{"--timeout", "1m", "--btl", "self,ucx"}, args)...)
}

// passes runs a job that must succeed without a complaint from UCX, which logs to standard output.
func passes(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr = realjob.Run(t, gorun(args...), 0)
	require.NotContains(t, stdout, "UCX  ")
	return stdout, stderr
}
