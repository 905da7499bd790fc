package rank

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// warnOfMisspelt warns of unknown settings once for the job. gorun drops repeats, and without it only rank 0 warns.
func (r *Rank) warnOfMisspelt(job boot.Job, values settings.Values) {
	if r.gorun != nil || job.Rank == 0 {
		r.warn(values.Misspelt())
	}
}

// warnOfHost returns the process's Warn. gorun prints a host's first warning, and elsewhere its first rank does.
func (r *Rank) warnOfHost(job boot.Job) func(text string) {
	var once sync.Once
	return func(text string) {
		once.Do(func() {
			if r.gorun != nil {
				r.gorun.WarnOfHost(text)
			} else if job.LocalRank == 0 {
				name, _ := os.Hostname() // job.Host may be a mere number
				r.warn([]string{fmt.Sprintf("on host %s, %s", name, text)})
			}
		})
	}
}

func (r *Rank) warn(warnings []string) {
	for _, text := range warnings {
		if r.gorun != nil {
			r.gorun.Warn(text)
		} else {
			boot.PrintWarning(text)
		}
	}
}

// startFeed starts the trace and the profile. gorun collects those that it has asked for. The rank writes any others
// that the settings ask for to files of its own.
func (r *Rank) startFeed(job boot.Job, values settings.Values) error {
	var paths trace.Paths
	if !job.Inspect.Trace {
		paths.Trace = ownTrace(values[settings.Trace], job)
	}
	if !job.Inspect.Profile && !job.InProcess { // a test has its own profiler
		paths.ProfileDir = values[settings.CPUProfile]
	}
	if paths != (trace.Paths{}) {
		if err := r.openFiles(paths, job, values); err != nil {
			return err
		}
	}
	own := r.files.Wants()
	r.feed = trace.StartFeed(trace.Wants{Trace: own.Trace || job.Inspect.Trace, Profile: own.Profile || job.Inspect.Profile}, job.Size, 1)
	if r.gorun != nil {
		r.gorun.Attach(r.feed)
	}
	r.feed.Connect(func(s trace.Sample) {
		if job.Inspect.Any() {
			r.gorun.Deliver(s)
		}
		if own.Any() {
			r.files.Add(trace.RankSource(job.Rank, job.Host), s, r.feed.Taken)
		}
	})
	return nil
}

// openFiles gives the rank's trace an equal share of the job's limit.
func (r *Rank) openFiles(paths trace.Paths, job boot.Job, values settings.Values) error {
	limit, err := values.TraceBytes()
	if err != nil {
		return err
	}
	// The time of day is the one clock that the ranks' files have in common.
	origin := trace.Now() - time.Now().UnixNano()
	r.files, err = trace.OpenFiles(paths, max(limit/job.Size, settings.MinTraceLimit), origin, true)
	if err != nil {
		return err
	}
	r.files.Warn = func(text string) { r.warn([]string{fmt.Sprintf("rank %d: %s", job.Rank, text)}) }
	return nil
}

// ownTrace puts the rank's number into the name of its trace, unless it is the only one.
func ownTrace(path string, job boot.Job) string {
	if path == "" || job.Size == 1 {
		return path
	}
	ext := filepath.Ext(path)
	return fmt.Sprintf("%s.rank-%d%s", strings.TrimSuffix(path, ext), job.Rank, ext)
}

// beginUnlocked starts a span of a call that does not hold the lock, if the job is traced.
func (r *Rank) beginUnlocked(name string) (end func()) {
	if r.Engine.Trace == nil {
		return func() {}
	}
	r.Engine.Lock()
	defer r.Engine.Unlock()
	span := r.Engine.Trace.BeginUnlocked(trace.Named(name))
	return func() {
		r.Engine.Lock()
		defer r.Engine.Unlock()
		span.End()
	}
}

// SaveTrace saves the trace and the profile of a rank that is about to die. It needs no lock.
func (r *Rank) SaveTrace() {
	r.feed.WrapUp()
	r.files.Flush()
	if r.feed != nil && r.gorun != nil {
		r.gorun.Flush()
	}
}

func (r *Rank) closeFeed() error {
	r.feed.Close()
	if r.files == nil {
		return nil
	}
	warnings, err := r.files.Close()
	r.warn(warnings)
	return err
}
