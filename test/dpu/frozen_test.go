//go:build linux

package dpu_test

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const frozen = "godpu has not answered for 2s"

func TestAFrozenServiceIsNoticed(t *testing.T) {
	t.Parallel()
	for name, victims := range map[string]func(service) []int{
		"service": func(s service) []int { return []int{s.cmd.Process.Pid} },
		"workers": func(s service) []int { return s.processes() },
		"both":    func(s service) []int { return append(s.processes(), s.cmd.Process.Pid) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := card(t)
			timeout := env("GORUN_LINK_TIMEOUT=2s", "GORUN_DPU="+s.address)
			jobs := []*process{
				start(t, timeout, gorun, "-n", "2", appender).says("ready", 2), start(t, timeout, appender, "wait").says("ready", 1),
			}
			signalAll(t, victims(s), syscall.SIGSTOP)
			for _, job := range jobs {
				job.ends(1).says(frozen, 1).says(s.address, 1)
			}
			s.signal(syscall.SIGCONT).says("job freed", 2)
			assert.Empty(t, s.processes())
		})
	}
}

func TestAServiceThatIsFrozenFromTheStartIsNoticed(t *testing.T) {
	t.Parallel()
	s := card(t)
	s.signal(syscall.SIGSTOP)
	for _, caller := range []*process{s.alone("behave"), start(t, env("GORUN_LINK_TIMEOUT=2s"), godpu, "--status", s.address)} {
		caller.ends(1).says(frozen, 1).says(s.address, 1)
	}
}

func TestAProgramThatIsFrozenBeforeInitIsNoticed(t *testing.T) {
	t.Parallel()
	card(t, "--start-timeout", "1h").alone("stop").ends(1).says(frozen, 1)
}

func TestNeitherAStoppedLauncherNorALongProcedureLooksFrozen(t *testing.T) {
	t.Parallel()
	s := serve(t, env("GORUN_LINK_TIMEOUT=2s", "TMPDIR="+t.TempDir()), godpu, "127.0.0.1", "--allow-programs")
	stopped, finish := waiting(t, s.alone)
	stopped.signal(syscall.SIGSTOP)
	s.alone("spin")
	s.says("spinning", 1)
	time.Sleep(4 * time.Second) // twice the timeout
	assert.NotContains(t, s.String(), "job freed")
	stopped.signal(syscall.SIGCONT)
	finish()
}

func TestAJobWaitsForAServiceThatIsAboutToListen(t *testing.T) {
	t.Parallel()
	// No other test listens on this address, so the port stays free.
	placeholder, err := net.Listen("tcp", "127.0.16.1:0")
	require.NoError(t, err)
	address := placeholder.Addr().String()
	require.NoError(t, placeholder.Close())
	start(t, nil, godpu, "--status", address).ends(1).says("connection refused", 1)
	start(t, env("GORUN_DPU="+address), appender).ends(1).says("connection refused", 1)

	job := start(t, env("GORUN_DPU="+address), appender)
	time.Sleep(300 * time.Millisecond) // for the job to be refused
	start(t, nil, godpu, "--listen", address)
	job.says("ready", 1)
}
