package program

import (
	"bytes"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// A buildLog sorts the output of go build -v: the names of packages are progress, and the rest is kept.
type buildLog struct {
	task          *statusline.Task
	packages      int
	said, partial []byte
}

func (l *buildLog) Write(p []byte) (int, error) {
	text := slices.Concat(l.partial, p)
	whole := bytes.LastIndexByte(text, '\n') + 1
	for line := range bytes.Lines(text[:whole]) {
		if bytes.ContainsAny(line, " \t:") {
			l.said = append(l.said, line...)
		} else {
			l.packages++
			l.task.Update("package %d, %s", l.packages, bytes.TrimSpace(line))
		}
	}
	l.partial = text[whole:]
	return len(p), nil
}

// String returns what was not progress.
func (l *buildLog) String() string { return string(bytes.TrimSpace(append(l.said, l.partial...))) }
