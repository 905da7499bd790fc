package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun-hpc/mpi/cmd/internal/cache"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// gorunPackage is what to build for a host, or a transport, that this gorun does not suit.
const gorunPackage = settings.Module + "/cmd/gorun"

// A recipe holds the arguments of a go build.
type recipe struct {
	// dir is where to run it, which picks the module. Empty means here.
	dir     string
	targets []string
	Flags
	// own says to build in the source of gorun's module instead, at the version that dir uses.
	own bool
}

// filesRecipe takes the leading Go files of a command, as go run does.
// Files of another directory are arguments, since they cannot be of the same package.
func filesRecipe(command []string, flags Flags) (r *recipe, args []string) {
	r = &recipe{Flags: flags}
	dir := filepath.Dir(command[0])
	for args = command; len(args) > 0 && strings.HasSuffix(args[0], ".go") && filepath.Dir(args[0]) == dir; args = args[1:] {
		path, _ := filepath.Abs(args[0])
		r.targets = append(r.targets, path)
	}
	dir = filepath.Dir(r.targets[0])
	if inModule(dir) {
		r.dir = dir
	}
	return r, args
}

func inModule(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "go.mod"))
	return err == nil || dir != filepath.Dir(dir) && inModule(filepath.Dir(dir))
}

func isImportPath(ctx context.Context, name string) bool {
	if strings.ContainsRune("./-", rune(name[0])) {
		return false
	}
	return exec.CommandContext(ctx, "go", "list", "-find", name).Run() == nil
}

// Gorun returns gorun's own source, in the version that s is built against.
func (s *Source) Gorun(tags []string) *Source {
	r := &recipe{targets: []string{gorunPackage}, Flags: Flags{Needed: tags}, own: true}
	if s.recipe != nil {
		r.dir = s.recipe.dir
	}
	return &Source{name: gorunPackage, recipe: r}
}

// Self returns the running executable.
func Self() (*Source, error) {
	path, err := os.Executable()
	return &Source{name: "gorun", path: path}, err
}

// build builds into a place that is the same for each run, so that Go skips an
// unchanged program, and returns a copy that later builds cannot disturb.
func (r *recipe) build(ctx context.Context, name string, platform Platform) (p proto.Program, err error) {
	store, err := cache.Open(os.Getenv(settings.Cache))
	if err != nil {
		return p, err
	}
	cwd, _ := os.Getwd()
	key, _ := cache.Sum(strings.NewReader(fmt.Sprintf("%q", []any{cwd, r.dir, r.targets, r.args(), platform})))
	dir, err := store.Entry(key)
	if err != nil {
		return p, err
	}
	task := statusline.Stderr.Begin(fmt.Sprintf("building %s for %s", name, platform))
	defer task.End()
	unlock, err := lock(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return p, err
	}
	defer unlock()
	out := filepath.Join(dir, "out")
	if err := r.run(ctx, out, platform, task); err != nil {
		return p, fmt.Errorf("cannot build %s for %s: %w", name, platform, err)
	}
	if info, err := os.Stat(out); err != nil || info.Mode()&0o100 == 0 {
		return p, proto.Errorf(proto.StatusNotExecutable, "%s is not a main package", name)
	}
	p.Name, p.Package = name, true
	p.Sum, err = cache.SumFile(out)
	if err != nil {
		return p, err
	}
	base := strings.TrimSuffix(filepath.Base(filepath.Join(r.dir, r.targets[0])), ".go")
	p.Path, err = store.Get(p.Sum, base, func(w io.Writer) error { return copyFile(w, out) })
	return p, err
}

func (r *recipe) run(ctx context.Context, out string, platform Platform, task *statusline.Task) error {
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-v", "-buildvcs=false", "-o", out}, r.args(), r.targets)...)
	cmd.Dir = r.dir
	if r.own {
		var err error
		cmd.Dir, err = settings.Source(ctx, r.dir)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Environ(), "GOWORK=off")
	}
	goos, goarch, _ := strings.Cut(string(platform), "/")
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "GOARCH="+goarch)
	cmd.SysProcAttr = proc.NewSession()
	cmd.Cancel = func() error {
		proc.SignalGroup(cmd.Process.Pid, syscall.SIGKILL)
		return nil
	}
	log := &buildLog{task: task}
	cmd.Stdout, cmd.Stderr = log, log
	err := cmd.Run()
	if said := log.String(); err != nil && said != "" {
		return fmt.Errorf("go build failed\n%s", said)
	}
	return err
}

// lock keeps two goruns from building the same file at once.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	locked := make(chan struct{})
	go func(fd int) {
		defer close(locked)
		// Other errors are ignored: some network file systems have no locks, and the build should still work there.
		for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
			err = syscall.Flock(fd, syscall.LOCK_EX)
		}
	}(int(f.Fd()))
	select {
	case <-locked:
		return func() { f.Close() }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
