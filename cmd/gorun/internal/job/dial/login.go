package dial

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

// The pause after a refusal doubles from firstPause to maxPause.
const firstPause, maxPause = 100 * time.Millisecond, 8 * time.Second

// login has the bootstrap script run on a host, and returns its first answer. While the host refuses for load it
// tries again, until the pauses add up to the timeout. That cannot start two agents: the script starts none unless
// gorun replies to that answer.
func (s Shell) login(ctx context.Context, name string) (conversation, string, error) {
	var paused time.Duration
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, min(2*pause, maxPause) {
		if err := s.Turns.take(ctx); err != nil {
			return conversation{}, "", err
		}
		talk, answer, err := s.tryLogin(ctx, name)
		if err == nil || talk.child == nil || !refusedForLoad(talk.child.stderr.lines()) {
			s.Turns.release()
			return talk, answer, err
		}
		s.Turns.refused()
		if paused >= s.Timeout {
			return talk, "", fmt.Errorf("refused %d times, as by an sshd that is over its MaxStartups: %w", tries, err)
		}
		// Hosts that were refused together should not return together.
		d := min(pause/2+rand.N(pause/2), s.Timeout-paused)
		paused += d
		if err := rest(ctx, name, d); err != nil {
			return talk, "", err
		}
	}
}

func rest(ctx context.Context, name string, d time.Duration) error {
	defer statusline.Stderr.Begin("waiting to log in to " + name + " again").End()
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// tryLogin runs ssh once. If it fails, ssh has ended.
func (s Shell) tryLogin(ctx context.Context, name string) (conversation, string, error) {
	cmd := exec.Command(s.Command[0], slices.Concat(s.Command[1:], []string{name, "sh"})...)
	// ssh gets its own session so that Ctrl-C does not kill the connection that is to forward it. If gorun dies, ssh
	// sees the end of its input.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	c, err := start(cmd, func(cmd *exec.Cmd) error {
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%s: %w", s.Command[0], err)
		}
		return nil
	})
	if err != nil {
		return conversation{}, "", err
	}
	defer c.killWhenDone(ctx)()
	talk := conversation{c, bufio.NewReader(c.stdout), control.MaxSilence(s.Timeout)}
	answer, err := talk.ask(strings.NewReader(bootstrap))
	if err != nil {
		err = talk.abandon(err)
	}
	return talk, answer, err
}

var (
	// hangUp matches what OpenSSH's client, from 7.4 on, prints when the server hangs up before a login.
	hangUp = regexp.MustCompile(`^(?:Connection (?:closed|reset) by \S+ port \d+|` +
		`(?:(?:kex|ssh)_exchange_identification|banner exchange): .*(?:closed by remote host|reset by peer|Broken pipe))$`)
	// remark matches what it may print on its way to any login.
	remark = regexp.MustCompile(`^(?:debug\d: |OpenSSH_|Warning: |\*\* |.* line \d+: (?:Deprecated|Unsupported) option )`)
)

// refusedForLoad interprets what ssh has printed. An sshd that is over its MaxStartups hangs up, and ssh does not show
// its reason. ssh reports a hang-up also when a jump host has turned down the key or the name, or PAM the account, but
// then it has printed that cause too.
func refusedForLoad(lines []string) bool {
	return slices.ContainsFunc(lines, hangUp.MatchString) &&
		!slices.ContainsFunc(lines, func(line string) bool { return !hangUp.MatchString(line) && !remark.MatchString(line) })
}
