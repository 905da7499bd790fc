package dial

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The texts are those of kex.c, packet.c and sshconnect.c in OpenSSH 7.4, 9.2 and 10.
func TestOnlyAHangUpWithoutACauseIsARefusal(t *testing.T) {
	const (
		closed  = "kex_exchange_identification: Connection closed by remote host\r\n"
		reset   = "kex_exchange_identification: read: Connection reset by peer\r\nConnection reset by 10.0.0.1 port 22\r\n"
		proxied = closed + "Connection closed by UNKNOWN port 65535\r\n"
	)
	verbose := "OpenSSH_9.2p1\r\n" + strings.Repeat("debug1: identity file /home/me/.ssh/id_rsa type -1\r\n", 100)
	for want, texts := range map[bool][]string{
		true: {
			reset, reset + proxied, proxied, verbose + reset,
			"Connection closed by fd00::1 port 22\r\n",
			"ssh_exchange_identification: Connection closed by remote host\r\n",
			"banner exchange: Connection to 10.0.0.1 port 22: Broken pipe\r\n",
			"/etc/ssh/ssh_config line 3: Unsupported option \"gssapiauthentication\"\r\n" + reset,
			"Warning: Permanently added 'jump' (ED25519) to the list of known hosts.\r\n" + proxied,
		},
		false: {
			"", verbose,
			"ssh: connect to host a port 22: Connection refused\r\n",
			"ssh: Could not resolve hostname jump: Name or service not known\r\n" + proxied,
			"me@jump: Permission denied (publickey).\r\n" + proxied,
			"Host key verification failed.\r\n" + proxied,
			"channel 0: open failed: connect failed: Name or service not known\r\nstdio forwarding failed\r\n" + proxied,
			"Access denied by pam_slurm_adopt: you have no active jobs on this node\r\nConnection closed by 10.0.0.1 port 22\r\n",
			"Connection to a closed by remote host.\r\n",
			"bash: sh: command not found\n",
		},
	} {
		for _, text := range texts {
			var stderr tail
			_, _ = stderr.Write([]byte(text))
			assert.Equal(t, want, refusedForLoad(stderr.lines()), text)
		}
	}
}

func TestRefusalsLowerTheBound(t *testing.T) {
	turns := NewTurns()
	take := func(n int) {
		for range n {
			require.NoError(t, turns.take(t.Context()))
		}
	}
	take(12)
	for range 9 {
		turns.refused()
	}
	assert.Empty(t, turns.free)
	for range 3 {
		turns.release()
	}
	assert.Len(t, turns.free, 3)
	for range 2 {
		take(1)
		turns.refused()
		assert.Len(t, turns.free, 1)
	}
}

// standIn returns a shell whose ssh is a script, and a function that counts the times that it has been started.
func standIn(t *testing.T, timeout time.Duration, script string) (Shell, func() int) {
	log := filepath.Join(t.TempDir(), "log")
	return Shell{Command: []string{"sh", "-c", `echo >>"$0"; ` + script, log}, Installer: Installer{Timeout: timeout}, Turns: NewTurns()}, func() int {
		text, _ := os.ReadFile(log)
		return len(text)
	}
}

func dialAll(ctx context.Context, s Shell, hosts int) <-chan error {
	errs := make(chan error, hosts)
	for i := range hosts {
		go func() {
			_, err := s.Dial(ctx, strconv.Itoa(i), 0)
			errs <- err
		}()
	}
	return errs
}

func TestQueuedHostsStartNothingAndLeaveAtOnce(t *testing.T) {
	const hosts = 1000
	s, started := standIn(t, time.Hour, "exec sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := dialAll(ctx, s, hosts)
	require.Eventually(t, func() bool { return started() >= maxLogins }, time.Minute, time.Millisecond)
	cancel()
	queued := 0
	for range hosts {
		if errors.Is(<-errs, ErrQueued) {
			queued++
		}
	}
	assert.Equal(t, maxLogins, started())
	assert.Equal(t, hosts-maxLogins, queued)
}

func TestTheWaitForATurnIsNoSilence(t *testing.T) {
	const timeout = 500 * time.Millisecond
	s, _ := standIn(t, timeout, "exec sh")
	for range maxLogins {
		require.NoError(t, s.Turns.take(t.Context()))
	}
	time.AfterFunc(3*timeout, s.Turns.release)
	talk, answer, err := s.login(t.Context(), "a", 0)
	require.NoError(t, err)
	assert.Len(t, answer, 1)
	assert.Len(t, s.Turns.free, 1, "the turn ends with the login")
	require.ErrorContains(t, talk.abandon(os.ErrClosed), "closed")
}

func TestRetriesAreBounded(t *testing.T) {
	const drop = "echo Connection reset by 10.0.0.1 port 22 >&2; exit 255"
	// The first three pauses take less than 700 ms, and the first four at least 750.
	s, started := standIn(t, 750*time.Millisecond, drop)
	_, err := s.Dial(t.Context(), "a", 0)
	require.EqualError(t, err, "refused 5 times, as by an sshd that is over its MaxStartups: Connection reset by 10.0.0.1 port 22")
	assert.Equal(t, 5, started())

	s, started = standIn(t, time.Hour, `{ echo "uname() { echo Plan9; }"; cat; } | sh; `+drop)
	_, err = s.Dial(t.Context(), "a", 0)
	require.ErrorContains(t, err, "Plan9")
	assert.Equal(t, 1, started(), "a host that has answered is not tried again")

	s, started = standIn(t, time.Hour, drop)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := dialAll(ctx, s, 1)
	require.Eventually(t, func() bool { return started() > 1 }, time.Minute, time.Millisecond)
	cancel()
	require.Error(t, <-errs)
}
