package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// us is the library's name in tables and plots.
const us = "ours"

// A way is a command that starts a job, with the cases to run in it.
type way struct {
	who, tuning string
	setting     setting
	kind        jobKind
	// cg says that the program is the solver, which is launched for each turn.
	cg bool
	// words is the command up to the benchmark's own arguments.
	words   []string
	entries []*entry
	// running is the way's job, if it has one at the moment.
	running *standby
}

// An entry is one case run one way.
type entry struct {
	way  *way
	spec string
	// turns counts those that gave a result.
	turns    int
	failures []failure
}

// A line is a row with its contestants and their results. Lines can share an entry.
type line struct {
	row
	ours *entry
	// candidates holds the ways of doing the row's work that ours could be measured against, and rival the chosen one.
	candidates []*entry
	rival      *entry
	pairs      []pair
}

// An unavailableError names something that the machine does not have. It leaves rows out without failing the run.
type unavailableError struct{ error }

// plan builds and starts what the rows need.
func (s *session) plan(ctx context.Context, rows []row) (lines []*line, err error) {
	if slices.ContainsFunc(rows, func(r row) bool { return r.theirs != nil }) {
		if err := s.buildPeers(ctx); err != nil {
			return nil, err
		}
	}
	for _, r := range s.forEachUCX(ctx, rows) {
		l, err := s.planLine(ctx, r)
		if _, unavailable := errors.AsType[unavailableError](err); unavailable {
			s.note("Rows left out: %v.", err)
			continue
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, l)
	}
	return lines, nil
}

func moduleRoot(ctx context.Context) (string, error) {
	root, err := settings.Source(ctx, "")
	if err != nil {
		return "", fmt.Errorf("cannot build the benchmarks: %w", err)
	}
	return root, nil
}

func (s *session) buildPeers(ctx context.Context) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	found, err := s.findPeers(ctx)
	for _, p := range found {
		s.progress.show("building the twin for %s", p)
		if err := p.build(ctx, root, s.dir); err != nil {
			s.note("%s is left out, since the twin does not compile: %s", p, excerpt(err.Error()))
		} else {
			s.peers = append(s.peers, p)
		}
	}
	return err
}

// A program is one of the module's commands, with the name of its executable, its build tags and the UCX that it links.
type program struct {
	file, pkg, tags string
	ucx             ucxLibrary
}

var (
	gorun     = program{file: "gorun", pkg: "cmd/gorun"}
	godpu     = program{file: "godpu", pkg: "cmd/godpu"}
	gobench   = program{file: "gobench", pkg: "cmd/gobench", tags: "casesonly"}
	wordcount = program{file: "wordcount", pkg: "examples/wordcount"}
	cg        = program{file: "cg", pkg: "examples/cg"}
)

func (s *session) build(ctx context.Context, p program) (path string, err error) {
	if built, ok := s.programs[p]; ok {
		return built.value, built.err
	}
	s.progress.show("building %s", p.file)
	dir, err := os.MkdirTemp(s.dir, p.file+"-")
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, p.file)
	err = p.build(ctx, path)
	s.programs[p] = outcome[string]{path, err}
	return path, err
}

func (p program) build(ctx context.Context, path string) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags", p.tags, "-o", path, "./"+p.pkg)
	cmd.Dir, cmd.Env = root, slices.Concat(cmd.Environ(), []string{"GOWORK=off"}, p.ucx.buildVariables())
	_, err = output(cmd)
	return err
}

func (s *session) planLine(ctx context.Context, r row) (*line, error) {
	net, enter, err := s.place(r)
	if err != nil {
		return nil, err
	}
	words, err := s.ourCommand(ctx, r, net)
	if err != nil {
		return nil, err
	}
	l := &line{row: r, ours: s.way(us, r.tuning(), r, slices.Concat(enter, words)).entry(r.ours)}
	if r.baseline != nil {
		baseline, err := s.planLine(ctx, *r.baseline)
		if err != nil {
			return nil, err
		}
		l.candidates = []*entry{baseline.ours}
	}
	for _, p := range s.peers {
		for _, t := range p.tunings(r) {
			for _, spec := range r.theirs {
				w := s.way(p.String(), t.name, r, slices.Concat(enter, p.command(t, r, net)))
				l.candidates = append(l.candidates, w.entry(spec))
			}
		}
	}
	return l, nil
}

// ourCommand returns the words that start the library's job, up to its arguments.
func (s *session) ourCommand(ctx context.Context, r row, net *network) ([]string, error) {
	launcher, err := s.build(ctx, gorun)
	if err != nil {
		return nil, err
	}
	words := []string{launcher, "-n", strconv.Itoa(r.kind.ranks())}
	main := gobench
	var args []string
	if net != nil {
		rsh, hosts := net.remote(r.setting)
		words = append(words, "--rsh", rsh, "--host", hosts)
	} else {
		// Inside a batch job gorun would otherwise spread the ranks over the allocation.
		words = append(words, "--host", "localhost:auto")
	}
	switch {
	case r.kind == wordcountJob:
		main = wordcount
		err = s.makeCorpus(ctx)
	case r.group == cgGroup:
		main = cg
	case r.setting == ucx:
		// These rows have no use for a worker, which would need a gorun built with UCX.
		main.tags, main.ucx = main.tags+",ucx", r.ucx
		words = append(words, "--btl", "self,ucx", "--dpu", "off", "-x", ucxSharedMemory, "-x", ucxLoopback)
	case r.placement == workerRemote:
		var w *remoteWorker
		w, err = s.remoteWorker(ctx, net)
		if err == nil {
			words, args = append(words, w.flags...), append(args, "-worker-pid", strconv.Itoa(w.cmd.Process.Pid))
		}
	case r.placement != "" && r.placement != workerAuto:
		words = append(words, "--dpu", string(r.placement))
	}
	if err != nil {
		return nil, err
	}
	if r.shards > 0 {
		// Ranks that spun while they waited would take the second thread's core, which on a DPU they cannot.
		words = append(words, "-x", settings.DPUThreads+"="+strconv.Itoa(r.shards), "-x", settings.Spin+"=0s")
	}
	if c, err := cases.Parse(r.ours); err == nil && c.NeedsProcedures() {
		args = append(args, "-procedures")
	}
	path, err := s.build(ctx, main)
	return slices.Concat(words, []string{path}, args), err
}

// way returns the way with the given command, adding it if it is new.
func (s *session) way(who, tuning string, r row, words []string) *way {
	for _, w := range s.ways {
		if w.kind == r.kind && slices.Equal(w.words, words) {
			return w
		}
	}
	w := &way{who: who, tuning: tuning, setting: r.setting, kind: r.kind, cg: r.group == cgGroup, words: words}
	s.ways = append(s.ways, w)
	return w
}

func (w *way) entry(spec string) *entry {
	for _, e := range w.entries {
		if e.spec == spec {
			return e
		}
	}
	e := &entry{way: w, spec: spec}
	w.entries = append(w.entries, e)
	return e
}

func (w *way) failed() bool {
	return slices.ContainsFunc(w.entries, func(e *entry) bool { return len(e.failures) > 0 })
}

// retired reports whether an entry fails too often to be worth another turn.
func (e *entry) retired() bool { return len(e.failures) > e.turns }

func (w *way) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s on %s, %s", w.who, w.setting, w.tuning), ", ")
}
