package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/output"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A job is a running job. Its fields belong to the goroutine in run; others reach them through post.
type job struct {
	*setup
	// background ends with run, and with it the builds and copies in tasks.
	background context.Context
	tasks      sync.WaitGroup

	events  *pool.Inbox[func()]
	printer *output.Printer
	// relay is nil unless gorun carries its standard input to a rank.
	relay *relay
	// members has the connections to the goruns that have joined this one.
	members []*control.Conn

	ranks []*rank
	// running counts the ranks whose process has not ended.
	running      int
	barriers     barriers
	descriptions descriptions
	tally        tally

	links  links
	faults []*fault
	aborts []abort
	// ownOutcome, if set, is why gorun itself ended the job.
	ownOutcome *proto.ExitError
	// causeKnown says that one of the faults follows from no other. failing says that one of them ends the job.
	causeKnown, failing bool
	// ending says that the ranks have been asked to end, and will be killed after the grace period.
	ending bool
	// concluded says that the final message has been queued for printing.
	concluded bool
}

func newJob(s *setup) *job {
	byRank := s.byRank
	j := &job{
		setup: s, events: pool.NewInbox[func()](),
		running: len(byRank), barriers: barriers{entries: make([]directory.Entry, len(byRank))},
		tally: tally{traffic: traffic{ranks: len(byRank)}},
	}
	j.barriers.judge = audit.Judge{Reports: len(byRank), Warn: j.warn}
	for number, h := range byRank {
		j.ranks = append(j.ranks, &rank{number: number, host: h})
	}
	j.printer = output.New(os.Stdout, os.Stderr, func(err error) { j.post(func() { j.cannotPrint(err) }) })
	if j.inspected != nil {
		j.inspected.Warn = func(text string) { j.post(func() { j.warn(text) }) }
	}
	return j
}

// run starts the ranks and returns, as an ExitError without text, the job's exit status.
func (j *job) run(signals chan os.Signal, deadline time.Time) error {
	var cancel context.CancelFunc
	j.background, cancel = context.WithCancel(context.Background())
	defer j.tasks.Wait()
	defer cancel()
	signal.Notify(signals, proc.Heeded(syscall.SIGTSTP, syscall.SIGCONT)...)
	j.routeInput()
	for _, h := range j.hosts {
		h.agent.Send(proto.Start{Ignored: ignoredSignals(), InputFD: h.agent.InputFD, Relayed: j.relay != nil})
		go j.listen(h)
	}
	if j.relay != nil {
		go j.relay.run(j.ranks[j.inputRank].host)
	}
	go func() {
		for sig := range signals {
			j.post(func() { j.signalled(sig.(syscall.Signal)) })
		}
	}()
	if !deadline.IsZero() {
		j.after(time.Until(deadline), j.timeUp)
	}
	for {
		event, err := j.events.Take(context.Background())
		if err != nil {
			return err
		}
		event()
	}
}

func (j *job) post(event func()) { j.events.Add(event) }

func (j *job) after(d time.Duration, event func()) {
	time.AfterFunc(d, func() { j.post(event) })
}

func (j *job) sendAll(m any) {
	for _, h := range j.hosts {
		h.agent.Send(m)
	}
}

func (j *job) listen(h *host) {
	for {
		m, err := h.agent.Receive(context.Background())
		if err != nil {
			// Finding the cause can take a second, so the time that orders this among the failures is recorded first.
			var since time.Time
			j.post(func() { since = time.Now() })
			err = h.agent.Lost(err)
			j.post(func() { j.lost(h, since, err) })
			return
		}
		j.post(func() { j.fromAgent(h, m) })
		if _, last := m.(proto.Done); last {
			return
		}
	}
}

func (j *job) fromAgent(h *host, m any) {
	switch m := m.(type) {
	case proto.Output:
		j.printer.Write(j.source(h, m), m.Data, func() { h.agent.Send(proto.OutputTaken{Stream: m.Stream}) })
	case proto.InputTaken:
		j.relay.took(m.Size)
	case proto.FromRank:
		j.fromRank(j.ranks[m.Rank], m.Message)
	case boot.Alive:
		j.answered(m)
	case proto.Build:
		j.buildForDPU(h, m)
	case proto.Want:
		j.shipForDPU(h)
	case proto.WorkerDescription:
		j.workerDescribed(h, m)
	case proto.WorkerSample:
		j.sampled(h, proto.Worker, m.Sample)
	case proto.Profile:
		j.profiled(h, m)
	case proto.Coverage:
		j.covered(h, m)
	case proto.LateFailure:
		j.aborts = append(j.aborts, abort{j.ranks[m.Rank], m.Failure})
	case proto.Leaving:
		j.ranks[m.Rank].noticeLeaving()
	case proto.Exit:
		j.exited(j.ranks[m.Rank], m)
	case proto.Warning:
		j.warn(m.Text)
	case proto.ExitError:
		j.record(&fault{ExitError: m, since: time.Now()})
		j.failJob()
	case proto.Done:
		j.tally.addWorker(h, m.Worker)
		j.hostDone(h)
	}
}

func (j *job) source(h *host, m proto.Output) output.Source {
	src := output.Source{Host: h.index, Rank: m.Rank, Stream: m.Stream, Eager: len(j.ranks) == 1}
	if m.Rank == proto.Worker {
		src.Tag, src.Eager = "[worker on "+h.Name+"] ", false
	} else if j.tag {
		src.Tag = fmt.Sprintf("[%d] ", m.Rank)
	}
	return src
}

// warn prints a warning once, however many hosts have it.
func (j *job) warn(text string) {
	if !j.warned[text] {
		j.warned[text] = true
		j.printer.Note("gorun: warning: " + text + "\n")
	}
}

// warnOfHost prints a host's first warning, unless another host has had the same.
func (j *job) warnOfHost(h *host, text string) {
	if h.warned || j.warned[text] {
		return
	}
	h.warned, j.warned[text] = true, true
	j.warn(fmt.Sprintf("on host %s, and maybe on others, %s", h.Name, text))
}

// lost handles the end of an agent that had not finished, and so of its ranks.
func (j *job) lost(h *host, since time.Time, cause error) {
	f := &fault{ExitError: proto.Errorf(proto.StatusFailed, "lost host %s: %v", h.Name, cause), since: since}
	j.record(f)
	for _, planned := range h.ranks {
		if r := j.ranks[planned.Rank]; r.status == "" {
			if r.fault == nil {
				r.fault = f
			}
			r.gone = true
			j.failed(r)
			j.ended(r, "was lost with its host")
		}
	}
	j.closeWorkerLossReports(h)
	j.hostDone(h)
}

func (j *job) hostDone(h *host) {
	h.done = true
	j.checkDescriptions()
	if !slices.ContainsFunc(j.hosts, func(h *host) bool { return !h.done }) {
		j.printer.Flush(func() { j.post(j.conclude) })
	}
}

// cannotPrint ends a job whose output would be lost.
func (j *job) cannotPrint(err error) {
	outcome := proto.Errorf(proto.StatusFailed, "cannot pass on the ranks' output: %v", err)
	if errors.Is(err, syscall.EPIPE) {
		outcome = proto.ExitError{Code: proto.KilledBy(syscall.SIGPIPE).Code} // silently, as in any pipeline
	}
	j.setOutcome(outcome)
	j.terminate()
}

// setOutcome gives the job its outcome, unless something else is already ending it.
func (j *job) setOutcome(outcome proto.ExitError) {
	if j.ownOutcome == nil && !j.ending {
		j.ownOutcome = &outcome
	}
}

// outcome returns the exit status and the final message.
func (j *job) outcome() proto.ExitError {
	if j.ownOutcome != nil {
		return *j.ownOutcome
	}
	if f := j.blamed(); f != nil {
		return f.ExitError
	}
	return proto.ExitError{}
}

// conclude completes the files, prints the counters and the final message, and ends run.
func (j *job) conclude() {
	if j.concluded {
		return
	}
	j.concluded = true
	if j.stats {
		j.printer.Note(j.tally.String())
	}
	j.closeFiles()
	outcome := j.outcome()
	j.printer.Note(j.otherErrors(outcome.Text) + finalMessage(outcome.Text))
	j.printer.Flush(func() { j.events.End(proto.ExitError{Code: outcome.Code}) })
}
