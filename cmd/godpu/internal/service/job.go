package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/cmd/godpu/internal/keeper"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// exitGrace is how long a process whose session has ended may take to exit by itself.
const exitGrace = 5 * time.Second

// A job is one launcher's use of the service. In a job on several hosts, each host has one.
type job struct {
	service  *Service
	conn     net.Conn
	launcher *offload.Channel
	request  offload.Request
	name     string
	number   int
	since    time.Time
	log      *slog.Logger

	// end ends life, after which the job is freed without anybody's help. Only the first cause counts.
	life context.Context
	end  context.CancelCauseFunc
	// tasks are the goroutines that use the connections.
	tasks   sync.WaitGroup
	output  output
	process atomic.Pointer[keeper.Process]
	// worker is set once the process has become one.
	worker  atomic.Pointer[offload.Channel]
	inquiry inquiry
}

// The causes of a job's end, besides errors that speak for themselves.
var (
	errFinished     = errors.New("finished")
	errLauncherGone = errors.New("its launcher has gone")
	errWorkerGone   = errors.New("its worker has gone")
)

func launcherGone(err error) error { return fmt.Errorf("%w: %w", errLauncherGone, err) }

func nameOf(spec offload.Spec) string { return fmt.Sprintf("%.64s", printable(spec.Name)) }

// runJob returns an error only if it refuses the job.
func (s *Service) runJob(ctx context.Context, j *job) (err error) {
	j.name, j.since = nameOf(j.request.Spec), time.Now()
	ctx, j.end = context.WithCancelCause(ctx)
	j.life = ctx
	defer j.end(nil)
	unfreed, freed := context.WithCancel(context.Background())
	defer freed()
	go j.launcher.Beat(unfreed, j.request.Heartbeat, j.waitsForService)
	if j.request.Spec, err = offload.Confine(j.request.Spec, s.own); err == nil {
		j.request.Spec.Memory = s.limits.Memory
		err = s.jobs.add(j)
	}
	if err != nil {
		s.jobs.remove(j, refused, 0)
		return err
	}
	j.log = s.log.With("job", j.number, "name", j.name)
	j.output.log = j.log
	context.AfterFunc(ctx, func() { _ = j.conn.SetReadDeadline(time.Now()) }) // fails only if it is closed
	if err := j.start(); err != nil {
		j.end(err)
	}
	<-ctx.Done()
	j.free(context.Cause(ctx))
	return nil
}

// waitsForService reports whether the heartbeats are the service's to send, and are deserved.
func (j *job) waitsForService() bool {
	p := j.process.Load()
	return p == nil || j.life.Err() != nil || j.worker.Load() == nil && !p.Stopped()
}

// start starts the job's process, and the tasks that serve it.
func (j *job) start() error {
	s := j.service
	var offer offload.Offer
	err := j.launcher.Send(offload.Reply{Service: s.Info()})
	if err == nil {
		err = j.launcher.Receive(&offer)
	}
	if err != nil {
		return launcherGone(err)
	}
	order := keeper.Order{
		Path: s.executable, Args: []string{"godpu", "(worker)"}, Env: s.environment(offload.AsPlainWorker),
		Memory: s.limits.Memory, Threads: s.limits.OSThreads,
	}
	if offer.Sum != "" {
		if s.programs == nil {
			return offload.ErrNoPrograms
		}
		context.AfterFunc(j.life, s.programs.hold(offer.Sum))
		if order.Path, err = s.programs.get(offer, j.launcher, j.log); err != nil {
			return err
		}
		if order.Scratch, err = os.MkdirTemp("", "godpu-job-"); err != nil {
			return fmt.Errorf("make the job's working directory: %w", err)
		}
		order.Args, order.Env = nil, s.environment(offload.AsProgramWorker)
		for _, arg := range offer.Args {
			order.Args = append(order.Args, string(arg))
		}
	}
	process, err := keeper.Start(s.executable, order, &j.output)
	if err != nil {
		return fmt.Errorf("start the job's process: %w", err)
	}
	j.process.Store(process)
	worker := offload.NewChannel(process.Session)
	j.tasks.Go(func() { j.end(j.relayInstructions(worker)) })
	j.tasks.Go(func() {
		err := j.greet(worker)
		if err == nil {
			err = j.relayNotices(worker)
		}
		j.end(err)
	})
	return nil
}

// environment returns that of a job's process.
func (s *Service) environment(role string) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, settings.Worker+"=") || strings.HasPrefix(pair, "PWD=")
	})
	if _, set := os.LookupEnv("GOMEMLIMIT"); !set {
		env = append(env, fmt.Sprint("GOMEMLIMIT=", offload.HeapLimit(s.limits.Memory)))
	}
	return append(env, role)
}

// greet waits for the job's process to become its worker, and tells the launcher.
func (j *job) greet(worker *offload.Channel) error {
	limit := j.service.limits.Start
	late := time.AfterFunc(limit, func() {
		j.end(fmt.Errorf("the job's process did not reach mpi.Init within godpu's --start-timeout of %v", limit))
	})
	reply, err := worker.Ask(j.request)
	late.Stop()
	switch {
	case errors.Is(err, offload.ErrHungUp):
		return errWorkerGone
	case err != nil:
		return err
	}
	j.worker.Store(worker)
	j.log.Info("job started", "from", j.conn.RemoteAddr().String(), "ranks", j.request.Spec.Ranks, "threads", len(reply.Roster.Addresses))
	if err := j.launcher.Send(reply); err != nil {
		return launcherGone(err)
	}
	return nil
}

// free ends the job's process, tells the launcher why if that was not its wish, and gives the job's place up.
func (j *job) free(cause error) {
	var ended keeper.Outcome
	if p := j.process.Load(); p != nil {
		// A worker whose session ends takes leave of its peers, of which those on other hosts may still be running.
		leaving := errors.Is(cause, errFinished) || errors.Is(cause, errLauncherGone) && j.worker.Load() != nil
		if leaving {
			p.Session.Close()
		}
		if leaving || errors.Is(cause, errWorkerGone) {
			select {
			case <-p.Ended:
			case <-time.After(exitGrace):
			}
		}
		ended = p.End()
	}
	interrupt(j.conn)
	j.tasks.Wait()
	switch {
	case !errors.Is(cause, errWorkerGone):
	case j.worker.Load() == nil:
		cause = fmt.Errorf("before mpi.Init, the job's process %s", ended.How)
	default:
		cause = fmt.Errorf("the job's process %s", ended.How)
	}
	tail := j.output.finish()
	how, level, why := failed, slog.LevelWarn, slog.Any("error", cause)
	switch {
	case errors.Is(cause, errFinished):
		how, level, why = finished, slog.LevelInfo, slog.Attr{}
	case errors.Is(cause, errLauncherGone):
		how = abandoned
	default:
		interrupt(j.conn) // for a new deadline
		_ = j.launcher.Refuse(fmt.Errorf("%w%s", cause, tail))
	}
	j.service.jobs.remove(j, how, ended.CPU)
	j.log.Log(context.Background(), level, "job freed", "outcome", how, "seconds", time.Since(j.since).Round(time.Millisecond).Seconds(),
		"cpu_seconds", ended.CPU.Round(time.Millisecond).Seconds(), "peak_memory_bytes", ended.PeakMemory, why)
}
