//go:build ucx && cgo && linux

// Package ucx_test runs real processes over UCX: the version that cgo finds.
package ucx_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// bin holds gorun and untagged, which lack UCX, and the programs, which have it.
var bin string

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "GORUN_") || strings.HasPrefix(name, "UCX_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("UCX_NET_DEVICES", "lo")
	os.Setenv("UCX_TLS", "tcp,self")
	var err error
	if bin, err = os.MkdirTemp("", "ucx-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	os.Setenv("GORUN_CACHE", built("cache"))
	for _, args := range [][]string{
		{"-tags=", "-o", bin, "../../cmd/gorun"},
		{"-tags=", "-o", built("untagged"), "../../examples/hello"},
		{"-tags=ucx", "-o", bin, "../suite", "../../examples/wordcount", "./testdata/probe", "./testdata/host"},
	} {
		if out, err := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false"}, args)...).CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%v\n%s", err, out))
		}
	}
	m.Run()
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

func run(t *testing.T, cmd *exec.Cmd, status int) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%v: %v\n%s%s", cmd, err, &out, &errs)
	return out.String(), errs.String()
}

// passes runs a job that must succeed without a complaint from UCX, which logs to standard output.
func passes(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr = run(t, gorun(args...), 0)
	require.NotContains(t, stdout, "UCX  ")
	return stdout, stderr
}
