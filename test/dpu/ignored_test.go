//go:build linux

package dpu_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIgnoredSignalsSpareTheService(t *testing.T) {
	t.Parallel()
	s := serve(t, env("--ignore-signal=HUP,INT,QUIT", "GORUN_CACHE="+t.TempDir(), "TMPDIR="+t.TempDir()), godpu, "127.0.0.1", "--allow-programs")
	s.signal(syscall.SIGHUP).signal(syscall.SIGINT).signal(syscall.SIGQUIT)
	s.run("behave").ends(0)
	assert.NotContains(t, s.String(), "draining")
	s.signal(syscall.SIGTERM).ends(0)
}
