// Package compare is gobench compare. It runs package cases under gorun and the C twin under other MPIs, in
// interleaved pairs, and has package report present the ratios.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/machine"
)

// Options holds the flags of gobench compare.
type Options struct {
	// Cases, Settings and Peers pick by name. Empty, they mean the default.
	Cases, Settings, Peers []string
	// Prefixes holds MPIs besides the one on PATH.
	Prefixes []string
	Rounds   int
	// Time is how long a turn is measured, and Timeout by how much it may overrun.
	Time, Timeout time.Duration
	// AllWays reports a row against each way of each peer, and ByDistance for near and for far cores.
	AllWays, ByDistance bool
	SlowSyscalls        bool
	// Plots is the directory for the sweeps' plots.
	Plots   string
	Verbose bool
}

// Check returns what is wrong with the options, as far as that shows without running anything.
func (o Options) Check() error {
	if o.Rounds < 1 || o.Time <= 0 || o.Timeout <= 0 {
		return errors.New("-rounds, -time and -timeout must be positive")
	}
	_, err := selectRows(o.Cases, o.Settings)
	return err
}

// A session is one comparison, with all that it has built and started.
type session struct {
	Options
	progress *progress
	dir      string
	peers    []*peer
	// notes go below the tables.
	notes []string

	// These are made when a row first needs them.
	programs map[program]outcome[string]
	networks map[int]outcome[*network]
	corpus   *corpus
	worker   *remoteWorker

	ways []*way
	// residuals holds what the first solve of each cg case reached.
	residuals map[string]float64
	// probe measures the distance between the cores.
	probe func() time.Duration
	// cores is what the probe has found, once all is measured.
	cores distances
}

// An outcome is the result of making something, kept so that neither success nor failure is repeated.
type outcome[T any] struct {
	value T
	err   error
}

// Run compares, writes Markdown to out, and shows progress on log.
// A peer's failure only shows in the tables; the library's is an error as well.
// SlowSyscalls applies to the calling process too, and cannot be undone.
func Run(ctx context.Context, o Options, out io.Writer, log *os.File) error {
	rows, err := selectRows(o.Cases, o.Settings)
	if err != nil {
		return err
	}
	if o.SlowSyscalls {
		if err := machine.SlowSyscalls(); err != nil {
			return fmt.Errorf("-slow-syscalls: %w", err)
		}
	}
	s := &session{
		Options: o, progress: newProgress(log, o.Verbose), probe: machine.RoundTrip,
		programs: map[program]outcome[string]{}, networks: map[int]outcome[*network]{}, residuals: map[string]float64{},
	}
	s.dir, err = os.MkdirTemp("", "gobench-")
	if err != nil {
		return err
	}
	defer s.close()
	lines, err := s.plan(ctx, rows)
	if err == nil {
		lines = s.measure(ctx, lines)
	}
	s.progress.clear()
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	if err := s.write(out, lines); err != nil {
		return err
	}
	if slices.ContainsFunc(s.ways, func(w *way) bool { return w.who == us && w.failed() }) {
		return errors.New("the library failed a case: see the notes below the tables")
	}
	return nil
}

func (s *session) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

func (s *session) close() {
	if s.worker != nil {
		s.worker.stop()
	}
	for _, net := range s.networks {
		if net.err == nil {
			net.value.Close()
		}
	}
	os.RemoveAll(s.dir)
}
