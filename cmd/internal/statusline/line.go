// Package statusline keeps one line of progress up to date on a terminal, for gorun and gobench. It shows no progress
// in a file or a pipe.
package statusline

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A Line is the last line of a terminal.
type Line struct {
	file  *os.File
	shown bool
}

// New returns the line of f, which need not be a terminal.
func New(f *os.File) *Line { return &Line{file: f} }

// Active reports whether Show would show anything.
func (l *Line) Active() bool { return l.columns() > 0 }

// columns is asked each time, because a window may shrink and a job move to the background.
func (l *Line) columns() int {
	fd := int(l.file.Fd())
	size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
	if err != nil || os.Getenv("TERM") == "dumb" {
		return 0
	}
	if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && foreground != unix.Getpgrp() {
		return 0
	}
	return cmp.Or(int(size.Col), 80)
}

// Show replaces the line's text, cut to fit.
func (l *Line) Show(text string) {
	if columns := l.columns(); columns > 0 {
		l.shown = true
		fmt.Fprintf(l.file, "\r%.*s\x1b[K", columns-1, text)
	}
}

// Clear leaves the line empty, for other output.
func (l *Line) Clear() {
	if l.shown {
		l.shown = false
		fmt.Fprint(l.file, "\r\x1b[K")
	}
}
