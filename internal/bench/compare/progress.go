package compare

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// progress keeps one line up to date on a terminal. Elsewhere it prints a line a round.
type progress struct {
	log     *os.File
	verbose bool
	// columns is the terminal's width, or 0 if there is no line to keep.
	columns int
	start   time.Time
	stage   string
}

func newProgress(log *os.File, verbose bool) *progress {
	p := &progress{log: log, verbose: verbose, start: time.Now()}
	if size, err := unix.IoctlGetWinsize(int(log.Fd()), unix.TIOCGWINSZ); err == nil && !verbose {
		p.columns = int(size.Col)
	}
	return p
}

func (p *progress) elapsed() time.Duration { return time.Since(p.start).Round(time.Second) }

func (p *progress) round(round, rounds, job, jobs int) {
	p.stage = fmt.Sprintf("round %d of %d, %d %%  ", round, rounds, 100*job/jobs)
	if p.columns == 0 && job == 0 {
		fmt.Fprintf(p.log, "gobench: round %d of %d begins after %v\n", round, rounds, p.elapsed())
	}
}

func (p *progress) show(format string, args ...any) {
	if p.columns > 0 {
		text := fmt.Sprintf(format, args...)
		fmt.Fprintf(p.log, "\r%.*s\x1b[K", p.columns-1, fmt.Sprintf("%v  %s%s", p.elapsed(), p.stage, text))
	}
}

func (p *progress) clear() {
	if p.columns > 0 {
		fmt.Fprint(p.log, "\r\x1b[K")
	}
}

func (p *progress) trace(text string) {
	if p.verbose {
		fmt.Fprintln(p.log, strings.TrimRight(text, "\n"))
	}
}
