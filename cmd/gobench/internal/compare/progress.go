package compare

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// progress keeps one line up to date on a terminal. Elsewhere it prints a line a round.
type progress struct {
	log     *os.File
	verbose bool
	line    *statusline.Line
	start   time.Time
	stage   string
}

func newProgress(log *os.File, verbose bool) *progress {
	return &progress{log: log, verbose: verbose, line: statusline.New(log), start: time.Now()}
}

func (p *progress) elapsed() time.Duration { return time.Since(p.start).Round(time.Second) }

func (p *progress) round(round, rounds, job, jobs int) {
	p.stage = fmt.Sprintf("round %d of %d, %d %%  ", round, rounds, 100*job/jobs)
	if (p.verbose || !p.line.Active()) && job == 0 {
		fmt.Fprintf(p.log, "gobench: round %d of %d begins after %v\n", round, rounds, p.elapsed())
	}
}

func (p *progress) show(format string, args ...any) {
	if !p.verbose {
		p.line.Show(fmt.Sprintf("%v  %s%s", p.elapsed(), p.stage, fmt.Sprintf(format, args...)))
	}
}

func (p *progress) clear() { p.line.Clear() }

func (p *progress) trace(text string) {
	if p.verbose {
		fmt.Fprintln(p.log, strings.TrimRight(text, "\n"))
	}
}
