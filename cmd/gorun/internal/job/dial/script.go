package dial

import (
	"context"
	_ "embed" // for the bootstrap script
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/frame"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

//go:embed bootstrap.sh
var bootstrap string

// An Installer puts gorun on other hosts, by way of bootstrap.sh.
type Installer struct {
	// Timeout is how long the link to a host may be cut, or the host refuse logins.
	Timeout time.Duration
	// CacheDir replaces the hosts' default place for shipped files.
	CacheDir string
	// Gorun returns a gorun that runs on the given platform.
	Gorun func(context.Context, program.Platform) (proto.Program, error)
}

// script returns bootstrap.sh with its variables set.
func (in Installer) script(m frame.Marker) io.Reader {
	self, _ := os.Executable() // the script can do without
	values := fmt.Sprintf("marker1=%s marker2=%s cache=%s original=%s", m[:len(m)/2], m[len(m)/2:], quote(in.CacheDir), quote(self))
	return strings.NewReader(strings.Replace(bootstrap, "# gorun sets marker1, marker2, cache and original here.", values, 1))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// A conversation is the exchange with the scripts that read one child's input: one under ssh, and many under srun.
type conversation struct {
	Installer
	child  *child
	marker frame.Marker
	output *frame.Reader
	// nodes holds the names under which the scripts answer. It is nil if there is one script, of whatever name.
	nodes []string
}

func (in Installer) converse(c *child, nodes []string) conversation {
	m := frame.NewMarker()
	return conversation{Installer: in, child: c, marker: m, output: frame.NewReader(c.stdout, m), nodes: nodes}
}

// answers holds each script's answer, by its node.
type answers map[string]string

// begin sends the script, which answers with the output of uname -sm.
func (c conversation) begin() (answers, error) { return c.ask(c.script(c.marker)) }

// install gives each host a gorun for the platform that its script has answered begin with. title names the hosts.
func (c conversation) install(ctx context.Context, title string, platforms answers) error {
	for _, uname := range slices.Compact(slices.Sorted(maps.Values(platforms))) {
		if err := c.offer(ctx, title, uname); err != nil {
			return err
		}
	}
	return nil
}

// offer sends gorun for one platform, if any host of that platform lacks it.
func (c conversation) offer(ctx context.Context, title, uname string) error {
	platform, err := program.ParseUname(uname)
	if err != nil {
		return err
	}
	gorun, err := c.Gorun(ctx, platform)
	if err != nil {
		return err
	}
	f, err := os.Open(gorun.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	got, err := c.ask(order("offer", gorun.Sum, info.Size(), uname))
	if err != nil || !slices.Contains(slices.Collect(maps.Values(got)), "wanted") {
		return err
	}
	task := statusline.Stderr.Begin("copying gorun to " + title)
	defer task.End()
	_, err = c.ask(io.MultiReader(order("take", gorun.Sum, info.Size()), &upload{file: f, task: task, size: info.Size()}))
	return err
}

func order(words ...any) io.Reader { return strings.NewReader(fmt.Sprintln(words...)) }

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

// ask sends a question, and returns once every script has answered. It reads meanwhile, since a script that has failed
// takes no more input.
func (c conversation) ask(question io.Reader) (answers, error) {
	c.renew()
	sent := make(chan error, 1)
	go func() {
		_, err := io.Copy(c, question)
		sent <- err
	}()
	got := answers{}
	for len(got) < max(len(c.nodes), 1) {
		node, answer, err := c.hear()
		if errors.Is(err, os.ErrDeadlineExceeded) && c.nodes != nil {
			err = &NodeError{slices.DeleteFunc(slices.Clone(c.nodes), func(node string) bool { return got[node] != "" }), err}
		}
		if err != nil {
			c.child.stdin.Close()
			<-sent //nolint:errcheck // err is the cause
			return nil, err
		}
		got[node] = answer
		c.renew()
	}
	return got, <-sent
}

// hear returns the next answer of any script, or its failure.
func (c conversation) hear() (node, answer string, err error) {
	line, err := c.output.Line()
	if err != nil {
		return "", "", err
	}
	node, answer, _ = strings.Cut(line, " ")
	if cause, failed := strings.CutPrefix(answer, "failed "); failed {
		err = errors.New(cause)
	} else if answer == "ended" {
		err = io.EOF
	}
	if err != nil && c.nodes != nil {
		err = &NodeError{[]string{node}, err}
	}
	return node, answer, err
}

// Write renews the deadline, so that a slow line may take its time as long as it moves.
func (c conversation) Write(p []byte) (int, error) {
	c.renew()
	return c.child.stdin.Write(p)
}

func (c conversation) renew() { c.setDeadline(time.Now().Add(control.MaxSilence(c.Timeout))) }

// setDeadline leaves it to the next read or write to report a closed pipe.
func (c conversation) setDeadline(t time.Time) {
	_ = c.child.stdin.SetDeadline(t)
	_ = c.child.stdout.SetDeadline(t)
}

// abandon ends a conversation that has failed with err, and returns the best explanation.
func (c conversation) abandon(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = silence{control.MaxSilence(c.Timeout), c.child.stderr.String()}
	}
	c.child.stdin.Close()
	defer c.child.stdout.Close()
	return c.child.explain(err)
}

// A silence is an answer that has not come, with what the child had printed by then.
type silence struct {
	length time.Duration
	said   string
}

func (s silence) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("no answer for %v: %s", s.length, s.said), ": ")
}

// A NodeError is a failure on some nodes of a Slurm step.
type NodeError struct {
	Nodes []string
	Cause error
}

func (e *NodeError) Error() string {
	const most = 8
	names := "host " + e.Nodes[0]
	if len(e.Nodes) > 1 {
		names = "hosts " + strings.Join(e.Nodes[:min(len(e.Nodes), most)], ", ")
	}
	if len(e.Nodes) > most {
		names += fmt.Sprintf(" and %d more", len(e.Nodes)-most)
	}
	return fmt.Sprintf("%s: %v", names, e.Cause)
}

func (e *NodeError) Unwrap() error { return e.Cause }
