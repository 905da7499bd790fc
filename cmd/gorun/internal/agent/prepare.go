package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/internal/cache"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// prepared is a plan made concrete for this host.
type prepared struct {
	// commands has an entry for each of the plan's apps that has a rank here.
	commands   map[int]proc.Command
	workerPath string
	// dpuProgram is this host's copy of the plan's DPUProgram, or "".
	dpuProgram string
	// cpus holds the CPUs that each local rank is bound to, if any.
	cpus [][]int
	// coverDirs has the directory of each app that records coverage.
	coverDirs map[int]string
}

// prepare receives the plan and checks all that can fail before any rank on any host starts.
func (a *agent) prepare(ctx context.Context) (p prepared, err error) {
	a.plan, err = expect[proto.Plan](ctx, a.duringSetup)
	if err != nil {
		return p, err
	}
	p.commands, p.coverDirs = map[int]proc.Command{}, map[int]string{}
	for _, r := range a.plan.Ranks {
		if _, seen := p.commands[r.App]; seen {
			continue
		}
		c, err := a.command(ctx, a.plan.Apps[r.App])
		if err == nil {
			err = a.divertCoverage(&p, r.App, &c)
		}
		if err != nil {
			return p, err
		}
		p.commands[r.App] = c
	}
	p.cpus, err = a.bindRanks()
	if err != nil {
		return p, err
	}
	if a.plan.DPUProgram != nil {
		if p.dpuProgram, err = a.locate(ctx, *a.plan.DPUProgram, "", a.duringSetup); err != nil {
			return p, err
		}
	}
	if a.plan.WorkerProgram != nil {
		p.workerPath, err = a.locate(ctx, *a.plan.WorkerProgram, "", a.duringSetup)
	} else {
		p.workerPath, err = os.Executable()
	}
	return p, err
}

// A receiver returns the next of gorun's messages that is meant for its caller.
type receiver func(context.Context) (any, error)

// duringSetup is the receiver until the ranks start.
func (a *agent) duringSetup(ctx context.Context) (any, error) {
	for {
		m, err := a.gorun.Receive(ctx)
		switch m := m.(type) {
		case proto.KeepAlive:
			a.gorun.KeepAlive(m.Timeout)
		case proto.Clock:
			a.gorun.Send(proto.Clock{Now: trace.Now()})
		default:
			return m, err
		}
	}
}

// expect receives the next message, which must be a T.
func expect[T any](ctx context.Context, receive receiver) (T, error) {
	m, err := receive(ctx)
	want, ok := m.(T)
	if err == nil && !ok {
		err = fmt.Errorf("gorun sent %T in place of %T", m, want)
	}
	return want, err
}

func (a *agent) command(ctx context.Context, app proto.App) (proc.Command, error) {
	c := proc.Command{Env: overlay(os.Environ(), app.Env...)}
	var err error
	c.Path, err = a.locate(ctx, app.Program, lookup(c.Env, "PATH"), a.duringSetup)
	if err != nil {
		return c, err
	}
	c.Args = append([]string{c.Path}, app.Args...)
	if app.Program.Search {
		c.Args[0] = app.Program.Name
	}
	c.Dir, err = a.directory(app)
	if c.Dir != "" {
		c.Env = overlay(c.Env, "PWD="+c.Dir)
	}
	return c, err
}

func (a *agent) directory(app proto.App) (string, error) {
	if app.Dir == "" {
		return "", nil
	}
	// The dot makes this fail for a file, and for a directory that cannot be entered.
	_, err := os.Stat(app.Dir + "/.")
	if err == nil {
		return app.Dir, nil
	}
	problem := fmt.Sprintf("cannot enter %s on host %s: %v", app.Dir, a.plan.Host, errors.Unwrap(err))
	if app.DirRequired {
		return "", errors.New(problem)
	}
	own, _ := os.Getwd()
	a.gorun.Send(proto.Warning{Text: problem + "; its ranks start in " + own})
	return own, nil
}

// locate returns the path of a program on this host, and fetches it if need be.
func (a *agent) locate(ctx context.Context, p proto.Program, pathList string, receive receiver) (string, error) {
	if p.Search {
		if path, found := proc.Search(p.Name, pathList); found {
			return path, nil
		}
	}
	err := proc.CheckExecutable(p.Path)
	if p.Sum == "" {
		return p.Path, a.cannotRun(p.Name, err)
	}
	// On a shared file system the original is the better choice: it may look for files beside itself.
	if err == nil {
		if sum, _ := cache.SumFile(p.Path); sum == p.Sum {
			return p.Path, nil
		}
	}
	path, err := a.fetch(ctx, p, receive)
	if err != nil {
		return "", fmt.Errorf("copy %s to host %s: %w", p.Name, a.plan.Host, err)
	}
	return path, nil
}

// cannotRun gives a failure to execute a program the status that a shell would.
func (a *agent) cannotRun(name string, err error) error {
	if err == nil {
		return nil
	}
	code := proto.StatusNotExecutable
	if errors.Is(err, fs.ErrNotExist) {
		code = proto.StatusNotFound
		err = errors.New("not found")
	}
	return proto.Errorf(code, "cannot run %s on host %s: %v", name, a.plan.Host, err)
}

func (a *agent) fetch(ctx context.Context, p proto.Program, receive receiver) (string, error) {
	store, err := cache.Open(cmp.Or(a.plan.CacheDir, os.Getenv(settings.Cache)))
	if err != nil {
		return "", err
	}
	return store.Get(p.Sum, filepath.Base(p.Path), func(w io.Writer) error {
		a.gorun.Send(proto.Want{Sum: p.Sum})
		for {
			chunk, err := expect[proto.Chunk](ctx, receive)
			if err != nil || len(chunk.Data) == 0 {
				return err
			}
			if _, err := w.Write(chunk.Data); err != nil {
				return err
			}
		}
	})
}

// overlay returns env with the given NAME=VALUE pairs in place of earlier ones.
func overlay(env []string, pairs ...string) []string {
	env = slices.Clone(env)
	for _, pair := range pairs {
		prefix := pair[:strings.IndexByte(pair, '=')+1]
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, prefix) }), pair)
	}
	return env
}

func lookup(env []string, name string) string {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}
