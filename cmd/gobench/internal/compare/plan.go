package compare

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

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
	words       []string
	entries     []*entry
}

// An entry is one case run one way, with its results so far.
type entry struct {
	way      *way
	spec     string
	results  []cases.Result
	failures []failure
	// dropped says that the peer has a faster way to do the same.
	dropped bool
}

// A line is a row with the entries that fill it. Lines can share an entry.
type line struct {
	row
	ours *entry
	// byPeer holds, for each peer, its ways of doing the row's work.
	byPeer [][]*entry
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
	for _, r := range rows {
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

// A program is one of the module's commands, with the name of its executable and its build tags.
type program struct{ file, pkg, tags string }

var (
	gorun      = program{file: "gorun", pkg: "cmd/gorun"}
	godpu      = program{file: "godpu", pkg: "cmd/godpu"}
	gobench    = program{file: "gobench", pkg: "cmd/gobench", tags: "casesonly"}
	gobenchUCX = program{file: "gobenchucx", pkg: "cmd/gobench", tags: "casesonly,ucx"}
	wordcount  = program{file: "wordcount", pkg: "examples/wordcount"}
)

func (s *session) build(ctx context.Context, p program) (path string, err error) {
	if built, ok := s.programs[p]; ok {
		return built.value, built.err
	}
	s.progress.show("building %s", p.file)
	path = filepath.Join(s.dir, p.file)
	if p == gobenchUCX && exec.CommandContext(ctx, "pkg-config", "--exists", "ucx").Run() != nil {
		err = unavailableError{errors.New("the ucx setting needs UCX (libucx-dev) and pkg-config")}
	} else {
		err = p.build(ctx, path)
	}
	s.programs[p] = outcome[string]{path, err}
	return path, err
}

func (p program) build(ctx context.Context, path string) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags", p.tags, "-o", path, "./"+p.pkg)
	cmd.Dir, cmd.Env = root, append(cmd.Environ(), "GOWORK=off")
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
	l := &line{row: r, ours: s.way(us, string(r.placement), r, slices.Concat(enter, words)).entry(r.ours)}
	// The twin's own alarm is for ranks that outlive their launcher.
	alarm := strconv.Itoa(int(math.Ceil(s.caseTimeout(r.kind).Seconds())) + 1)
	args := []string{fmt.Sprint(s.measuringTime(r.kind).Seconds()), alarm}
	for _, p := range s.peers {
		var entries []*entry
		for _, t := range p.tunings(r) {
			for _, spec := range r.theirs {
				w := s.way(p.String(), t.name, r, slices.Concat(enter, p.command(t, r.kind, net), args))
				entries = append(entries, w.entry(spec))
			}
		}
		l.byPeer = append(l.byPeer, entries)
	}
	return l, nil
}

func (s *session) measuringTime(k jobKind) time.Duration {
	if k == sweepJob {
		return s.Time / 8
	}
	return s.Time
}

// caseTimeout is how long a job may go without finishing a case. The longest, idle, takes 5 times Time.
func (s *session) caseTimeout(k jobKind) time.Duration {
	if k == wordcountJob {
		return 20 * s.Timeout
	}
	return s.Timeout + 5*s.Time
}

// ourCommand returns the words that start the library's job, up to its cases.
func (s *session) ourCommand(ctx context.Context, r row, net *network) ([]string, error) {
	launcher, err := s.build(ctx, gorun)
	if err != nil {
		return nil, err
	}
	words := []string{launcher, "-n", strconv.Itoa(r.kind.ranks())}
	main, args := gobench, []string{"-time", s.measuringTime(r.kind).String()}
	if net != nil {
		words = append(words, "--rsh", net.rsh, "--host", rankHosts)
	}
	switch {
	case r.kind == wordcountJob:
		main, args = wordcount, nil
		err = s.makeCorpus(ctx)
	case r.setting == ucx:
		// These rows have no use for a worker, which would need a gorun built with UCX.
		main = gobenchUCX
		words = append(words, "--btl", "self,ucx", "--dpu", "off", "-x", ucxSharedMemory, "-x", ucxLoopback)
	case r.placement == workerRemote:
		var w *remoteWorker
		w, err = s.remoteWorker(ctx, net)
		if err == nil {
			words, args = append(words, w.flags...), append(args, "-worker-pid", strconv.Itoa(w.cmd.Process.Pid))
		}
	case r.placement != "":
		words = append(words, "--dpu", string(r.placement))
	}
	if err != nil {
		return nil, err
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
	w := &way{who: who, tuning: tuning, setting: r.setting, kind: r.kind, words: words}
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

func (w *way) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s on %s, %s", w.who, w.setting, w.tuning), ", ")
}
