//go:build linux

package dpu_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
)

const proceduresPackage = "test/launch/testdata/procedures"

var buildProcedures = sync.OnceValue(func() error { return realjob.Variant{}.Build(bin, proceduresPackage) })

// procedures returns a prebuilt program that has some.
func procedures(t *testing.T) string {
	require.NoError(t, buildProcedures())
	return filepath.Join(bin, "procedures")
}

// servePrograms starts a godpu that runs programs, and has none in its cache.
func servePrograms(t *testing.T, before []string, program string) service {
	t.Helper()
	return serve(t, slices.Concat(before, env("GORUN_CACHE="+t.TempDir())), program, "127.0.0.1", "--allow-programs")
}

func TestAGodpuRunsTheProgramAndKeepsIt(t *testing.T) {
	t.Parallel()
	s := servePrograms(t, nil, godpu)
	worker := "worker apart, " + runtime.GOARCH
	start(t, nil, gorun, "-n", "3", "--dpu", s.address, procedures(t), "-step=4").passes().says(worker+", step 4", 3)
	start(t, nil, gorun, "-n", "2", "--dpu", s.address, "env", procedures(t), "-step=5").passes().says(worker+", step 5", 2)
	start(t, env("GORUN_DPU="+s.address), procedures(t), "-step=6").passes().says(worker+", step 6", 1)
	assert.Equal(t, 1, strings.Count(s.says("job freed", 3).String(), "program received"), "%s", s)
	s.says("a procedure prints for rank 2", 1)

	start(t, nil, gorun, "-n", "1", "--dpu", s.address, procedures(t), ":", procedures(t), "-name=other").ends(1).says(`procedure "other"`, 1)
	start(t, nil, gorun, "-n", "1", "--dpu", s.address, procedures(t), ":", procedures(t), "-narrow").ends(1).says(`procedure "echo"`, 1)
}

func TestAGodpuThatRunsNoProgramsFailsTheJob(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, godpu, "127.0.0.1")
	start(t, nil, gorun, "-n", "2", "--dpu", s.address, procedures(t)).ends(1).says("without --allow-programs", 1)
	start(t, env("GORUN_DPU="+s.address), procedures(t)).ends(1).says("without --allow-programs", 1)
	start(t, nil, gorun, "-n", "1", "--dpu", s.address, procedures(t), "-help").ends(0)
}

func TestTheReportNamesAnEndlessProcedureOnAGodpu(t *testing.T) {
	t.Parallel()
	s := servePrograms(t, nil, godpu)
	job := start(t, nil, gorun, "-n", "2", "--dpu", s.address, procedures(t), "-endless")
	s.says("spinning", 1)
	for asked := 1; !strings.Contains(job.String(), "has not returned"); asked++ {
		require.Less(t, asked, 200, "%s", job)
		job.signal(syscall.SIGQUIT).says("rank 1 on host", asked)
	}
	job.says("the DPU worker at "+s.address+", of host localhost:\n  procedure \"spin\" has not returned", 1)
	job.signal(syscall.SIGTERM).ends(143)
	s.says("job freed", 1)
}

func TestGorunBuildsTheProgramForAnArmGodpu(t *testing.T) {
	t.Parallel()
	if testing.Short() || runtime.GOARCH == "arm64" {
		t.Skip("cross-compiles for arm64")
	}
	emulated, dir := testenv.Arm64(t), t.TempDir()
	require.NoError(t, realjob.Variant{Env: []string{"GOARCH=arm64", "CGO_ENABLED=0"}}.Build(dir, "cmd/godpu", proceduresPackage))
	s := servePrograms(t, emulated, filepath.Join(dir, "godpu"))
	source := filepath.Join(realjob.Root(t), proceduresPackage)
	// To the other hosts dir looks empty, so gorun has to send them what it has there, and that includes its cache.
	rsh := `unshare --map-root-user --mount sh -c 'mount -t tmpfs tmpfs "$GORUN_CACHE" && exec sh'`
	run := func(words ...string) *process {
		flags := []string{gorun, "-H", "localhost,a,b", "--rsh", rsh, "-x", "GORUN_TCP_IF=127.0.0.0/8", "--dpu", s.address}
		return start(t, env("GORUN_CACHE="+dir), append(flags, words...)...)
	}
	run(source, "-step=4").passes().says("worker apart, arm64, step 4", 3)
	received := strings.Count(s.says("job freed", 3).String(), "program received")
	start(t, env("GORUN_CACHE="+dir), gorun, "-n", "2", "--dpu", s.address, source).passes().says("worker apart, arm64, step 1", 2)
	assert.Equal(t, received, strings.Count(s.says("job freed", 4).String(), "program received"))

	run(procedures(t)).ends(1).says("name its Go package, without a wrapper, or set GORUN_DPU_PROGRAM", 1)
	run("-x", "GORUN_DPU_PROGRAM="+filepath.Join(dir, "none"), procedures(t)).ends(1).says("GORUN_DPU_PROGRAM: open ", 1)
	here, err := os.Getwd()
	require.NoError(t, err)
	relative, err := filepath.Rel(here, filepath.Join(dir, "procedures"))
	require.NoError(t, err)
	run("-x", "GORUN_DPU_PROGRAM="+relative, "--wdir", t.TempDir(), procedures(t)).passes().says("worker apart, arm64", 3)

	t.Run("ucx", func(t *testing.T) {
		testenv.Library(t, "ucx", "libucx-dev")
		over := func(transports string) *process {
			before := env("GORUN_CACHE="+dir, "CGO_ENABLED=", "UCX_TLS=tcp", "UCX_NET_DEVICES=lo")
			return start(t, before, gorun, "-n", "2", "--btl", transports, "--dpu", s.address, source)
		}
		over("self,ucx,tcp").passes().says("worker apart, arm64", 2).says("warning: UCX needs cgo", 1)
		over("self,ucx").ends(1).says("add tcp to --btl, or build the program on the DPU", 1)
	})
}

func TestInfoCallsTheGodpu(t *testing.T) {
	t.Parallel()
	s, plain := servePrograms(t, nil, godpu), serve(t, nil, godpu, "127.0.0.1")
	row := func(s service, programs string) string {
		return regexp.QuoteMeta(s.address) + " +linux/" + runtime.GOARCH + " +" + programs + " .* yes\n"
	}
	assert.Regexp(t, row(s, "allowed"), start(t, nil, gorun, "--info", "--dpu", s.address).ends(0).String())
	assert.Regexp(t, row(plain, "refused"), start(t, env("GORUN_DPU="+plain.address), gorun, "--info").ends(0).String())

	// Nothing listens on the second host's address.
	pattern := strings.Replace(s.address, "127.0.0.1", "%h", 1)
	out := start(t, nil, gorun, "--info", "-H", "127.0.0.1,127.0.0.2", "--dpu", pattern).ends(1).String()
	assert.Regexp(t, row(s, "allowed")+`127.0.0.2:.* no: .*refused`, out)

	other := filepath.Join(t.TempDir(), "other")
	require.NoError(t, os.WriteFile(other, []byte(strings.Repeat("other", 8)), 0o600))
	start(t, env("GORUN_DPU_SECRET_FILE="+other), gorun, "--info", "--dpu", s.address).ends(1).says("another secret", 1)
	start(t, env("GORUN_DPU=card"), gorun, "--info").ends(1).says(`GORUN_DPU="card": want auto`, 1)
}
