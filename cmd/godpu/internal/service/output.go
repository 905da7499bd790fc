package service

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxLine is how much of each line is kept.
	maxLine = 512
	// logLines is how many of a job's lines go to the log, and tailLines how many to the launcher of one that fails.
	logLines, tailLines = 200, 20
)

// An output takes what a job's process writes.
type output struct {
	log     *slog.Logger
	partial []byte
	count   int
	tail    []string
	// crash is the latest line with which Go's runtime announces one, if the stacks have pushed it out of the tail.
	crash string
}

func (o *output) Write(b []byte) (int, error) {
	for part := range bytes.Lines(b) {
		part, whole := bytes.CutSuffix(part, []byte("\n"))
		o.partial = append(o.partial, part[:min(len(part), maxLine-len(o.partial))]...)
		if whole {
			o.endLine()
		}
	}
	return len(b), nil
}

func (o *output) endLine() {
	line := printable(strings.TrimSuffix(string(o.partial), "\r"))
	o.partial = o.partial[:0]
	if o.count++; o.count <= logLines {
		o.log.Info("job output", "line", line)
	} else if o.count == logLines+1 {
		o.log.Warn("job output is no longer logged", "lines", logLines)
	}
	if o.tail = append(o.tail, line); len(o.tail) > tailLines {
		if first := o.tail[0]; strings.HasPrefix(first, "panic: ") || strings.HasPrefix(first, "fatal error: ") {
			o.crash = first
		}
		o.tail = slices.Delete(o.tail, 0, 1)
	}
}

// finish returns what an error is to add about the output, which has ended.
func (o *output) finish() string {
	if len(o.partial) > 0 {
		o.endLine()
	}
	if o.count == 0 {
		return ""
	}
	// gorun prints an error's first line last, so that cannot say where the others are.
	lines := []string{" (its last output is shown indented)"}
	if o.crash != "" {
		lines = append(lines, o.crash, "...")
	}
	return strings.Join(append(lines, o.tail...), "\n    ")
}

// printable replaces what could mislead a terminal, and what is not UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
