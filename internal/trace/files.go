package trace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

// A Source is a process that sends samples.
type Source struct {
	// id is its peer id, and file the name of its profile.
	id         int
	name, file string
	isRank     bool
	// stride is how far apart the peer ids of a worker's shards are.
	stride int
}

// RankSource returns the source that is a rank.
func RankSource(rank int, host string) Source {
	return Source{rank, fmt.Sprintf("rank %d on %s", rank, host), fmt.Sprintf("rank-%d.pprof", rank), true, 0}
}

// WorkerSource returns the source that is the DPU worker of a host, and whose first shard has the given id.
func WorkerSource(id, ranks int, host string) Source {
	return Source{id, "worker of " + host, "worker-" + strings.ReplaceAll(host, "/", "_") + ".pprof", false, ranks}
}

// Files writes samples, in the background so that a slow disk holds up nothing else.
type Files struct {
	// Warn is told when the trace has become full. It must be set before the first Add.
	Warn func(text string)

	// timeline is nil, and profileDir empty, if it is not wanted.
	timeline   *Timeline
	traceLimit int
	profileDir string
	// checkpoint keeps the open spans in the file at all times. A rank that writes its own trace needs that, because it
	// may be killed before Close.
	checkpoint bool

	tasks   *pool.Inbox[func()]
	done    chan struct{}
	sources map[Source]*received
	err     error
}

// received sums up what has come from one source.
type received struct {
	dropped   int64
	profiled  bool
	noProfile string
}

// Paths says where the files go. An empty one is not wanted.
type Paths struct{ Trace, ProfileDir string }

// OpenFiles checks that the files can be written. origin is the reading of Now at which
// the timeline starts, and traceLimit the most bytes that it may take.
func OpenFiles(paths Paths, traceLimit int, origin int64, checkpoint bool) (f *Files, err error) {
	f = &Files{traceLimit: traceLimit, checkpoint: checkpoint, tasks: pool.NewInbox[func()](), done: make(chan struct{}), sources: map[Source]*received{}}
	if paths.ProfileDir != "" {
		if f.profileDir, err = writableDir(paths.ProfileDir); err != nil {
			return nil, fmt.Errorf("cannot write CPU profiles to %s: %w", paths.ProfileDir, err)
		}
	}
	if paths.Trace != "" {
		if f.timeline, err = createTimeline(paths.Trace, origin, traceLimit); err != nil {
			return nil, fmt.Errorf("cannot write the trace: %w", err)
		}
	}
	go func() {
		defer close(f.done)
		for {
			task, err := f.tasks.Take(context.Background())
			if err != nil {
				return
			}
			task()
		}
	}()
	return f, nil
}

// writableDir creates a directory and checks that it can be written. It returns the absolute path, because the program
// may change its working directory.
func writableDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	trial, err := os.CreateTemp(dir, ".trial-")
	if err != nil {
		return "", err
	}
	trial.Close()
	os.Remove(trial.Name())
	return filepath.Abs(dir)
}

func createTimeline(path string, origin int64, limit int) (*Timeline, error) {
	// A user who takes --trace for a flag without a value passes the program's name as the path.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && isProgram(path) {
		return nil, fmt.Errorf("%s is a program, and is left as it is: name a file such as trace.json", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return nil, err
	}
	t, err := NewTimeline(file, origin, int64(limit))
	if err != nil {
		file.Close()
	}
	return t, err
}

func isProgram(path string) bool {
	var start [4]byte
	if file, err := os.Open(path); err == nil {
		_, _ = file.Read(start[:]) // a shorter file is none
		file.Close()
	}
	const elf, machO = "\x7fELF", "\xcf\xfa\xed\xfe"
	magic := string(start[:])
	return filepath.Ext(path) == ".go" || magic == elf || magic == machO || strings.HasPrefix(magic, "#!")
}

// Wants says what the files are for. Nil files want nothing.
func (f *Files) Wants() Wants {
	if f == nil {
		return Wants{}
	}
	return Wants{Trace: f.timeline != nil, Profile: f.profileDir != ""}
}

// Add writes what is wanted of a sample, and then calls taken.
func (f *Files) Add(p Source, s Sample, taken func()) {
	f.tasks.Add(func() {
		f.write(p, s)
		taken()
	})
}

func (f *Files) write(p Source, s Sample) {
	a, profile := f.sources[p], filepath.Join(f.profileDir, p.file)
	if a == nil {
		a = new(received)
		f.sources[p] = a
		if f.profileDir != "" {
			os.Remove(profile) // an earlier job's must not pass for this one's
		}
	}
	for _, b := range s.Trace {
		if f.timeline != nil {
			f.writeTrace(p, &b)
		}
	}
	a.noProfile = cmp.Or(a.noProfile, s.NoProfile)
	if s.Profile != nil && f.profileDir != "" {
		a.profiled = true
		if err := os.WriteFile(profile, s.Profile, 0o666); err != nil && f.err == nil {
			f.err = fmt.Errorf("cannot write a CPU profile: %w", err)
		}
	}
}

func (f *Files) writeTrace(p Source, b *Batch) {
	wasFull := f.timeline.Full()
	name := p.name
	if b.Shard > 0 {
		name += fmt.Sprint(", thread ", b.Shard)
	}
	f.timeline.Add(p.id+b.Shard*p.stride, name, b)
	if f.checkpoint {
		f.timeline.Checkpoint()
	}
	switch {
	case !f.timeline.Full():
		f.sources[p].dropped += b.Dropped
	case !wasFull:
		f.Warn(fmt.Sprintf("the trace is full at %d MiB and takes no more events: trace a shorter run, or raise %s", f.traceLimit>>20, settings.TraceLimit))
	}
}

// Ended notes in the timeline how a process has ended.
func (f *Files) Ended(p Source, how string) {
	if f.Wants().Trace {
		f.tasks.Add(func() { f.timeline.End(p.id, how) })
	}
}

// Flush waits until all so far has been written.
func (f *Files) Flush() {
	if f == nil {
		return
	}
	written := make(chan struct{})
	f.tasks.Add(func() { close(written) })
	select {
	case <-written:
	case <-f.done:
	}
}

// Close completes the files. It returns warnings about what they lack, and the first error in writing them.
func (f *Files) Close() (warnings []string, err error) {
	f.tasks.End(io.EOF)
	if f.timeline != nil {
		f.timeline.SetDeadline()
	}
	<-f.done
	if f.timeline != nil {
		if err := f.timeline.Close(); err != nil {
			f.err = fmt.Errorf("cannot write the whole trace: %w", err)
		}
	}
	return f.gaps(), f.err
}

func (f *Files) gaps() (warnings []string) {
	processes := slices.SortedFunc(maps.Keys(f.sources), func(a, b Source) int { return a.id - b.id })
	if len(processes) == 0 || !processes[0].isRank {
		return []string{"nothing was traced or profiled: no rank got as far as Init"}
	}
	var dropped int64
	var dropping []Source
	unprofiled := map[string][]Source{}
	for _, p := range processes {
		a := f.sources[p]
		if a.dropped > 0 {
			dropped, dropping = dropped+a.dropped, append(dropping, p)
		}
		if !a.profiled && f.profileDir != "" {
			why := cmp.Or(a.noProfile, "the process ended before it could send one")
			unprofiled[why] = append(unprofiled[why], p)
		}
	}
	if dropped > 0 {
		warnings = append(warnings, fmt.Sprintf("%d events of %s were dropped from the trace: they came faster than they could be written", dropped, nameSources(dropping)))
	}
	for _, why := range slices.Sorted(maps.Keys(unprofiled)) {
		warnings = append(warnings, fmt.Sprintf("no CPU profile of %s: %s", nameSources(unprofiled[why]), why))
	}
	return warnings
}

func nameSources(processes []Source) string {
	if len(processes) == 1 {
		return processes[0].name
	}
	return fmt.Sprintf("%s and %d more", processes[0].name, len(processes)-1)
}
