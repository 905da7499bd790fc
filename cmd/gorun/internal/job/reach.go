package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/dial"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/step"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A reach holds the ways to start agents on other hosts.
type reach struct {
	shell dial.Shell
	steps []*step.Step
}

func linkTimeout(values settings.Values) (time.Duration, error) {
	timeout, err := values.Duration(settings.LinkTimeout, settings.DefaultLinkTimeout)
	if err != nil || timeout == 0 {
		return 0, values.Invalid(settings.LinkTimeout, "a duration above zero, such as 30s")
	}
	return timeout, nil
}

func (s *setup) chooseShell() error {
	timeout, err := linkTimeout(s.values)
	if err != nil {
		return err
	}
	self, err := program.Self()
	if err != nil {
		return err
	}
	foreign := s.sources[0].Gorun(nil)
	s.shell = dial.Shell{Command: s.rsh, Turns: dial.NewTurns()}
	s.shell.Timeout, s.shell.CacheDir = timeout, s.values[settings.Cache]
	args := extraSSHArgs()
	if s.rsh == nil {
		s.shell.Command = append([]string{"ssh"}, args...)
	}
	// Kubeflow's MPI Operator asks for that, because it starts the launcher together with the workers. ssh itself tries
	// for only some seconds, and not at all for a name that does not resolve yet.
	if strings.Contains(strings.Join(args, " "), "ConnectionAttempts") {
		var once sync.Once
		s.shell.Late = &dial.Late{Limit: 10 * time.Minute, Waiting: func(login string, cause error) {
			once.Do(func() {
				warn("waiting up to %v for host %s, and maybe others, to come up: %v", s.shell.Late.Limit, login, cause)
			})
		}}
	}
	s.shell.Gorun = func(ctx context.Context, platform program.Platform) (proto.Program, error) {
		if platform == program.Here {
			return self.Remote(ctx, platform)
		}
		return foreign.Remote(ctx, platform)
	}
	return nil
}

// extraSSHArgs returns the arguments that the environment has for the ssh of Open MPI, Hydra or Intel MPI.
func extraSSHArgs() []string {
	for _, v := range []struct{ args, launcher string }{
		{"OMPI_MCA_plm_rsh_args", "OMPI_MCA_plm_rsh_agent"},
		{"PRTE_MCA_plm_ssh_args", "PRTE_MCA_plm_ssh_agent"},
		{"HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER"},
		{"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP"},
	} {
		// They may be meant for another command: Slurm sets Intel's for srun.
		args := strings.Fields(os.Getenv(v.args))
		if len(args) > 0 && filepath.Base(cmp.Or(os.Getenv(v.launcher), "ssh")) == "ssh" {
			return args
		}
	}
	return nil
}

// onHosts calls f for all hosts at once, each as soon as it has an agent, and returns the first error.
func (s *setup) onHosts(ctx context.Context, hosts []*host, f func(context.Context, *host) error) error {
	if err := s.startSteps(ctx, hosts); err != nil {
		return err
	}
	return each(ctx, hosts, func(ctx context.Context, h *host) error {
		if err := s.connect(ctx, h); err != nil {
			return err
		}
		return f(ctx, h)
	})
}

// each calls f for all hosts at once, and returns the first error.
func each(outer context.Context, hosts []*host, f func(context.Context, *host) error) error {
	group, ctx := errgroup.WithContext(outer)
	for _, h := range hosts {
		group.Go(func() error {
			err := f(ctx, h)
			switch {
			case errors.Is(err, dial.ErrQueued):
				return nil // the error should name a host that has held up the queue
			case err != nil && ctx.Err() != nil:
				return fmt.Errorf("%w while setting up host %s", context.Cause(ctx), h.Name)
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), context.Cause(outer))
}

func (s *setup) connect(ctx context.Context, h *host) (err error) {
	switch {
	case h.agent != nil:
	case h.local:
		h.agent, err = dial.Local(ctx)
	default:
		h.agent, err = s.shell.Dial(ctx, h.Login(), h.Port)
	}
	if err != nil {
		return fmt.Errorf("cannot start on host %s: %w", h.Name, err)
	}
	h.room = h.agent.Room
	return nil
}

// hangup disconnects from every agent, which ends whatever still runs.
func (s *setup) hangup() {
	var all sync.WaitGroup
	for _, h := range s.hosts {
		if h.agent != nil {
			all.Go(h.agent.Hangup)
		}
	}
	for _, started := range s.steps {
		all.Go(started.Close)
	}
	all.Wait()
}
