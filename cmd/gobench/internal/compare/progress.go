package compare

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// progress keeps one line up to date on a terminal. Elsewhere it prints a line for each stage.
type progress struct {
	log     *os.File
	verbose bool
	line    *statusline.Line
	start   time.Time
}

func newProgress(log *os.File, verbose bool) *progress {
	return &progress{log: log, verbose: verbose, line: statusline.New(log), start: time.Now()}
}

func (p *progress) elapsed() time.Duration { return time.Since(p.start).Round(time.Second) }

func (p *progress) begin(stage string) {
	if p.verbose || !p.line.Active() {
		fmt.Fprintf(p.log, "gobench: %v: %s\n", p.elapsed(), stage)
	}
}

func (p *progress) show(format string, args ...any) {
	if !p.verbose {
		p.line.Show(fmt.Sprintf("%v  %s", p.elapsed(), fmt.Sprintf(format, args...)))
	}
}

func (p *progress) clear() { p.line.Clear() }

func (p *progress) trace(text string) {
	if p.verbose {
		fmt.Fprintln(p.log, strings.TrimRight(text, "\n"))
	}
}
