//go:build ucx && cgo && linux

package ucx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/realjob"
	"github.com/gorun-hpc/mpi/test/ucx/testdata/memlock"
)

const largePayload = memlock.Room + 1<<20

var largeInitiator = filepath.Join(os.Getenv(realjob.ProgramsVar), "large-initiator")

// buildLargeInitiator does so if .ci/verbs is about to start its guest.
func buildLargeInitiator() error {
	if os.Getenv(realjob.ProgramsVar) == "" || testenv.InGuest() {
		return nil
	}
	return buildInitiator(largeInitiator, fmt.Sprintf("-DLARGE=%d", largePayload))
}

// subjectToMemlock runs a program without root's exemption from ulimit -l.
func subjectToMemlock(flags []string, program ...string) []string {
	return slices.Concat(flags, []string{"setpriv", "--bounding-set", "-ipc_lock"}, program)
}

func TestMemoryThatVerbsCannotRegister(t *testing.T) {
	testenv.Verbs(t)
	t.Setenv("UCX_ZCOPY_THRESH", "1k") // as some sites do
	stdout, stats := passes(t, subjectToMemlock([]string{"-n", "2", "--dpu", "off", "--stats"}, built("unpinnable"))...)
	assert.Equal(t, "ok\n", stdout)
	assert.Regexp(t, `ucx +put +native +2 `, stats)
	assert.Regexp(t, `ucx +put +emulated +1 `, stats)
	assert.Regexp(t, `ucx +send +put +[1-9]`, stats)
}

func TestAForeignPayloadThatVerbsCannotRegister(t *testing.T) {
	testenv.Verbs(t)
	stdout, _ := passes(t, subjectToMemlock([]string{"-n", "1", "--dpu", "off"}, built("client"), largeInitiator, fmt.Sprint(largePayload))...)
	assert.Contains(t, stdout, fmt.Sprintf("appended=%d intact=true", largePayload+9))
}

func TestStatsSayEmulatedWithoutADevice(t *testing.T) {
	t.Setenv(settings.UCXSoftwareRMA, "")
	t.Setenv("UCX_TLS", "tcp,self")
	stdout, stats := passes(t, "-n", "2", "--dpu", "local", "--stats", built("suite"))
	assert.Contains(t, stdout, "all cases passed")
	assert.Regexp(t, `ucx +put +emulated +[1-9]`, stats)
	assert.Regexp(t, `ucx +get +emulated +[1-9]`, stats)
	assert.NotRegexp(t, `ucx +(\w+ +native|send +(get|put))`, stats)
}
