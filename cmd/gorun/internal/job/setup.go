package job

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A setup takes a job from its command line to where every agent awaits Start.
type setup struct {
	*layout
	values  settings.Values
	sources []*program.Source
	// templates holds each app without its program, which depends on the host.
	templates []proto.App
	// worker is nil unless the job's transports need another program than this gorun.
	worker *program.Source
	// dpuProgram is nil unless a godpu is to get a file of the user's choice.
	dpuProgram *proto.Program
	reach

	byRank []*host
	secret [32]byte

	mu    sync.Mutex
	files map[string][]byte // by path, read once for all hosts
}

// newSetup finds the programs, and builds them for this host if it takes part.
func newSetup(ctx context.Context, o *options) (*setup, error) {
	l, err := newLayout(o)
	if err != nil {
		return nil, err
	}
	s := &setup{layout: l, secret: boot.NewSecret(), files: map[string][]byte{}}
	for _, a := range o.apps {
		if err := s.addApp(ctx, a); err != nil {
			return nil, err
		}
	}
	if err := s.findDPUProgram(); err != nil {
		return nil, err
	}
	s.inspected, err = openFiles(s.values)
	if err != nil {
		return nil, err
	}
	s.chooseWorker()
	if slices.ContainsFunc(s.hosts, func(h *host) bool { return h.local }) {
		for _, source := range s.sources {
			if _, err := source.Local(ctx); err != nil {
				return nil, err
			}
		}
	}
	return s, s.chooseShell()
}

func (s *setup) addApp(ctx context.Context, a app) (err error) {
	t := proto.App{Env: s.environ(a), DirRequired: a.wdir != ""}
	values := settings.FromEnviron(t.Env)
	s.warnOfMisspelt(values)
	if err := s.checkWorkers(values); err != nil {
		return err
	}
	if s.values == nil {
		s.values = values
	}
	// gorun writes these files itself. Clearing the settings keeps a program that a rank starts from overwriting them.
	for _, name := range []string{settings.Trace, settings.CPUProfile} {
		if s.values[name] != "" {
			t.Env = append(t.Env, name+"=")
		}
	}
	t.Dir, err = filepath.Abs(a.wdir)
	if err != nil && t.DirRequired {
		return err
	}
	if err := makeCoverDir(&t); err != nil {
		return err
	}
	source, args, err := program.Resolve(ctx, a.command, s.buildFlags(values))
	t.Args = args
	s.sources, s.templates = append(s.sources, source), append(s.templates, t)
	return err
}

// chooseWorker finds a program to run as the worker if this gorun lacks UCX and the job may use it.
func (s *setup) chooseWorker() {
	own, _ := debug.ReadBuildInfo()
	tags := buildTags(s.values)
	if len(s.hosts) > 1 && slices.Contains(s.build.Tags, "ucx") {
		tags = []string{"ucx"}
	}
	switch {
	case program.HasTag(own, "ucx"):
	case (tags != nil || len(s.hosts) > 1) && s.sources[0].CanBeWorker("ucx"):
		s.worker = s.sources[0]
	case tags != nil:
		s.worker = s.sources[0].Gorun(tags)
	}
}

// prepare places the ranks and readies an agent on each host that has any.
func (s *setup) prepare(ctx context.Context) (err error) {
	if err := s.onHosts(ctx, s.hostsWithoutSlots(), func(context.Context, *host) error { return nil }); err != nil {
		return err
	}
	s.byRank, err = s.place()
	if err != nil {
		return err
	}
	s.hosts = slices.DeleteFunc(s.hosts, func(h *host) bool {
		if h.ranks == nil && h.agent != nil {
			go h.agent.Hangup()
		}
		return h.ranks == nil
	})
	for i, h := range s.hosts {
		h.index = i
	}
	if err := s.onHosts(ctx, s.hosts, s.prepareHost); err != nil {
		return err
	}
	s.warnOfSharedCPUs()
	return nil
}

func (s *setup) prepareHost(ctx context.Context, h *host) error {
	plan, err := s.plan(ctx, h)
	if err != nil {
		return fmt.Errorf("host %s: %w", h.Name, err)
	}
	h.agent.Send(plan)
	for upload := (*statusline.Task)(nil); ; {
		m, err := h.agent.Receive(ctx)
		if upload != nil {
			upload.End()
		}
		if err != nil {
			return fmt.Errorf("lost host %s: %w", h.Name, h.agent.Lost(err))
		}
		switch m := m.(type) {
		case proto.Want:
			path := plan.PathOf(m.Sum)
			upload = h.beginCopy(path)
			if err := s.ship(ctx, h, path, upload, false); err != nil {
				upload.End()
				return err
			}
		case proto.Warning:
			warn("%s", m.Text)
		case proto.Bound:
			h.reportBindings(m)
		case proto.ExitError:
			return m
		case proto.Prepared:
			if plan.Inspect.Trace {
				return h.compareClocks(ctx)
			}
			return nil
		}
	}
}

func (s *setup) plan(ctx context.Context, h *host) (plan proto.Plan, err error) {
	h.worker = s.workerFor(h, s.values)
	plan = proto.Plan{
		Host: h.Name, Index: h.index, MultiHost: len(s.hosts) > 1, Size: len(s.byRank), Secret: s.secret,
		Apps: make([]proto.App, len(s.apps)), Ranks: h.ranks, Bind: s.binding(), InputRank: s.inputRank,
		DPU: h.worker, CacheDir: s.shell.CacheDir, Inspect: s.inspected.Wants(),
		LocalWorker: h.startsWorker(s.values),
	}
	h.hasWorker = plan.LocalWorker || offload.IsService(plan.DPU)
	if offload.IsService(plan.DPU) {
		plan.DPUProgram = s.dpuProgram
		plan.DPUSecret, err = offload.SecretFor(plan.DPU, s.values)
		if err != nil {
			return plan, err
		}
	}
	for i, t := range s.templates {
		if !slices.ContainsFunc(h.ranks, func(r proto.Rank) bool { return r.App == i }) {
			continue
		}
		t.Program, err = h.program(ctx, s.sources[i])
		if err != nil {
			return plan, err
		}
		if plan.DPU != "" {
			t.Env = append(slices.Clip(t.Env), settings.DPU+"="+plan.DPU)
		}
		t.SendCoverage = !h.local && proto.CoverDirIn(t.Env) != ""
		plan.Apps[i] = t
	}
	if s.worker != nil && plan.LocalWorker {
		// If this fails, the plain worker runs, and finds out whether another allowed transport reaches it.
		if p, err := h.program(ctx, s.worker); err == nil {
			plan.WorkerProgram = &p
		} else if ctx.Err() == nil {
			warn("the DPU worker on host %s lacks UCX: %v", h.Name, err)
		}
	}
	return plan, nil
}

// startsWorker reports whether the host gets a worker's process. Under auto, one without a CPU of its own would only
// take time from the ranks.
func (h *host) startsWorker(values settings.Values) bool {
	auto := settings.Values{settings.DPU: h.worker}.AutoDPU()
	threads, _ := values.Threads() // the ranks report a bad value
	return h.worker == settings.DPULocal || auto && (h.room.CPUs > len(h.ranks) || threads > 0)
}

func (h *host) program(ctx context.Context, source *program.Source) (proto.Program, error) {
	if h.local {
		return source.Local(ctx)
	}
	return source.Remote(ctx, h.agent.Platform)
}
