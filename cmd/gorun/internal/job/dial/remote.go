package dial

import (
	"bufio"
	"context"
	_ "embed" // for the bootstrap script
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

//go:embed bootstrap.sh
var bootstrap string

// marker starts each of the script's lines, to tell them from what a login script prints.
const marker = "gorun-bootstrap "

// A Shell reaches other hosts.
type Shell struct {
	// Command is ssh, or what replaces it.
	Command []string
	// Timeout is how long the link to a host may be cut, or the host refuse logins.
	Timeout time.Duration
	Turns   *Turns
	// CacheDir replaces the hosts' default place for shipped files.
	CacheDir string
	// Gorun returns a gorun that runs on the given platform.
	Gorun func(context.Context, program.Platform) (proto.Program, error)
}

// Dial starts an agent on the host that login names.
func (s Shell) Dial(ctx context.Context, login string) (*Agent, error) {
	talk, answer, err := s.login(ctx, login)
	if err != nil {
		return nil, err
	}
	c := talk.child
	defer c.killWhenDone(ctx)()
	platform, err := s.install(ctx, talk, login, answer)
	if err != nil {
		return nil, talk.abandon(err)
	}
	_ = c.stdin.SetDeadline(time.Time{})
	_ = c.stdout.SetDeadline(time.Time{})

	a := &Agent{Conn: control.New(talk.answers, c.stdin), Platform: platform, child: c}
	a.Send(proto.KeepAlive{Timeout: s.Timeout})
	a.KeepAlive(s.Timeout)
	return a, a.greet(ctx)
}

// install plays gorun's part in bootstrap.sh, from the script's first answer on.
func (s Shell) install(ctx context.Context, talk conversation, login, answer string) (program.Platform, error) {
	platform, err := program.ParseUname(strings.TrimPrefix(answer, "platform "))
	if err != nil {
		return "", err
	}
	gorun, err := s.Gorun(ctx, platform)
	if err != nil {
		return "", err
	}
	f, err := os.Open(gorun.Path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	answer, err = talk.ask(strings.NewReader(fmt.Sprintln(gorun.Sum, info.Size(), s.CacheDir)))
	if answer == "send" {
		task := statusline.Stderr.Begin("copying gorun to " + login)
		defer task.End()
		_, err = talk.ask(&upload{file: f, task: task, size: info.Size()})
	}
	return platform, err
}

// An upload shows how much of a file has been read.
type upload struct {
	file       io.Reader
	task       *statusline.Task
	done, size int64
}

func (u *upload) Read(p []byte) (int, error) {
	u.task.Copied(u.done, u.size)
	n, err := u.file.Read(p)
	u.done += int64(n)
	return n, err
}

// A conversation is the exchange with the bootstrap script.
type conversation struct {
	child   *child
	answers *bufio.Reader
	timeout time.Duration
}

// ask sends a question and returns the script's next line, without the marker.
func (c conversation) ask(question io.Reader) (string, error) {
	if _, err := io.Copy(c, question); err != nil {
		return "", err
	}
	_ = c.child.stdout.SetDeadline(time.Now().Add(c.timeout))
	for {
		line, err := c.answers.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
		if answer, ok := strings.CutPrefix(string(line), marker); ok {
			return strings.TrimSpace(answer), nil
		}
	}
}

// abandon ends a conversation that has failed with err, and returns the best explanation.
func (c conversation) abandon(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errors.New(strings.TrimSuffix(fmt.Sprintf("no answer for %v: %v", c.timeout, c.child.stderr), ": "))
	}
	c.child.stdin.Close()
	defer c.child.stdout.Close()
	return c.child.explain(err)
}

// Write renews the deadline, so that a slow line may take its time as long as it moves.
func (c conversation) Write(p []byte) (int, error) {
	_ = c.child.stdin.SetDeadline(time.Now().Add(c.timeout))
	return c.child.stdin.Write(p)
}
