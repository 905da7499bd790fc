package dial

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// The pause after a refusal doubles from firstPause to maxPause.
const firstPause, maxPause = 100 * time.Millisecond, 8 * time.Second

// login has the bootstrap script run on a host, and returns its first answer. It tries again while the host refuses
// for load, until the pauses add up to the timeout, and while a late host is absent. That cannot start two agents: the
// script starts none unless gorun replies to that answer.
func (s Shell) login(ctx context.Context, name string, port int) (conversation, answers, error) {
	var paused time.Duration
	began := time.Now()
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, min(2*pause, maxPause) {
		if err := s.Turns.take(ctx); err != nil {
			return conversation{}, nil, err
		}
		talk, platform, err := s.tryLogin(ctx, name, port)
		// Hosts that failed together should not return together.
		d := pause/2 + rand.N(pause/2)
		switch failed := err != nil && talk.child != nil; {
		case failed && refusedForLoad(talk.child.stderr.lines()):
			s.Turns.refused()
			if paused >= s.Timeout {
				return talk, nil, fmt.Errorf("refused %d times, as by an sshd that is over its MaxStartups: %w", tries, err)
			}
			d = min(d, s.Timeout-paused)
			paused += d
		case failed && s.Late != nil && absent(err):
			s.Turns.release()
			left := s.Late.Limit - time.Since(began)
			if left <= 0 {
				return talk, nil, fmt.Errorf("it has not come up in %v: %w", s.Late.Limit, err)
			}
			s.Late.Waiting(name, err)
			d = min(d, left)
		default:
			s.Turns.release()
			return talk, platform, err
		}
		if err := rest(ctx, name, d); err != nil {
			return talk, nil, err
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
func (s Shell) tryLogin(ctx context.Context, name string, port int) (conversation, answers, error) {
	args := slices.Clone(s.Command[1:])
	if port != 0 {
		args = append(args, "-p", strconv.Itoa(port))
	}
	cmd := exec.Command(s.Command[0], append(args, name, "sh")...)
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
		return conversation{}, nil, err
	}
	defer c.killWhenDone(ctx)()
	talk := s.converse(c, nil)
	platform, err := talk.begin()
	if err == nil {
		return talk, platform, nil
	}
	err = talk.abandon(err)
	// A shell succeeds without a word if its input is empty.
	if c.err == nil {
		err = fmt.Errorf("%q ran nothing: the command must pass its standard input on to sh, as ssh does without -n, and kubectl exec or docker exec with -i%s",
			strings.Join(cmd.Args, " "), strings.TrimSuffix("; it printed: "+c.stderr.String(), "; it printed: "))
	}
	return talk, nil, err
}

var (
	// hangUp matches what OpenSSH's client, from 7.4 on, prints when the server hangs up before a login.
	hangUp = regexp.MustCompile(`^(?:Connection (?:closed|reset) by \S+ port \d+|` +
		`(?:(?:kex|ssh)_exchange_identification|banner exchange): .*(?:closed by remote host|reset by peer|Broken pipe))$`)
	// notUp matches what it prints for a host that has no address yet, or no sshd.
	notUp = regexp.MustCompile(`ssh: (?:Could not resolve hostname|connect to host) `)
	// remark matches what it may print on its way to any login.
	remark = regexp.MustCompile(`^(?:debug\d: |OpenSSH_|Warning: |\*\* |.* line \d+: (?:Deprecated|Unsupported) option )`)
)

// absent reports whether a login has failed as it would while its host is starting.
func absent(err error) bool {
	_, silent := errors.AsType[silence](err)
	return silent || notUp.MatchString(err.Error())
}

// refusedForLoad interprets what ssh has printed. An sshd that is over its MaxStartups hangs up, and ssh does not show
// its reason. ssh reports a hang-up also when a jump host has turned down the key or the name, or PAM the account, but
// then it has printed that cause too.
func refusedForLoad(lines []string) bool {
	return slices.ContainsFunc(lines, hangUp.MatchString) &&
		!slices.ContainsFunc(lines, func(line string) bool { return !hangUp.MatchString(line) && !remark.MatchString(line) })
}
