// Package output prints the ranks' output for package job, merged so that lines stay whole.
package output

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

const (
	// promptDelay is how long a terminal waits for the rest of a line.
	promptDelay = 200 * time.Millisecond
	// stepDelay is how long any file waits for the rest of a progress bar's line, which a read may merely have split.
	stepDelay = 50 * time.Millisecond
)

// A Source is one stream of one process.
type Source struct {
	Host, Rank int
	Stream     proto.Stream
	// Tag goes before each line.
	Tag string
	// Eager has unfinished lines printed at once. It suits the only rank of a job.
	Eager bool
}

// self is the source of gorun's own messages.
var self = Source{Host: -1, Stream: proto.Stderr}

// A Printer prints in the background, so a slow reader holds up nothing else.
type Printer struct {
	// sinks are one and the same when both streams lead to the same file.
	sinks [proto.Streams]*sink
}

// New returns a printer that calls failed for the first error on each file.
// What is written to that file afterwards is dropped.
func New(stdout, stderr *os.File, failed func(error)) *Printer {
	var p Printer
	outInfo, _ := stdout.Stat()
	errInfo, _ := stderr.Stat()
	p.sinks[proto.Stdout] = newSink(stdout, isDevice(outInfo), failed)
	p.sinks[proto.Stderr] = p.sinks[proto.Stdout]
	if !os.SameFile(outInfo, errInfo) {
		p.sinks[proto.Stderr] = newSink(stderr, isDevice(errInfo), failed)
	}
	return &p
}

func isDevice(info os.FileInfo) bool { return info != nil && info.Mode()&os.ModeCharDevice != 0 }

// Write prints a source's next bytes, or with none ends the source, and then calls taken.
func (p *Printer) Write(src Source, data []byte, taken func()) {
	s := p.sinks[src.Stream]
	s.tasks.Add(func() {
		s.add(src, data)
		taken()
	})
}

// Note prints whole lines of gorun's own on standard error.
func (p *Printer) Note(lines string) { p.Write(self, []byte(lines), func() {}) }

// Flush prints unfinished lines too, and calls done once all so far has been written.
func (p *Printer) Flush(done func()) {
	var pending sync.WaitGroup
	for _, s := range p.sinks {
		pending.Add(1)
		s.tasks.Add(func() {
			s.releaseAll()
			pending.Done()
		})
	}
	go func() {
		pending.Wait()
		done()
	}()
}

// A sink is one file. Its fields belong to the goroutine that runs its tasks.
type sink struct {
	w           io.Writer
	tasks       *pool.Inbox[func()]
	interactive bool
	failed      func(error)

	held  held
	steps steps
	// open is the source whose unfinished line the file ends with, if any, and last is that line's last byte.
	open *Source
	last byte
}

func newSink(w io.Writer, interactive bool, failed func(error)) *sink {
	s := &sink{w: w, tasks: pool.NewInbox[func()](), interactive: interactive, failed: failed, held: newHeld(defaultLimits), steps: steps{}}
	go func() {
		for {
			task, _ := s.tasks.Take(context.Background())
			task()
		}
	}()
	return s
}

func (s *sink) add(src Source, data []byte) {
	if len(data) == 0 {
		s.release(src, nil)
		delete(s.steps, src)
		return
	}
	whole := bytes.LastIndexByte(data, '\n') + 1
	if src.Eager {
		whole = len(data)
	}
	if whole > 0 {
		s.release(src, data[:whole])
	}
	if whole < len(data) {
		s.hold(src, data[whole:])
	}
}

func (s *sink) hold(src Source, data []byte) {
	begins := s.held.lines[src] == nil
	for _, long := range s.held.extend(src, data) {
		s.release(long, nil)
	}
	p := s.held.lines[src]
	if p == nil {
		return
	}
	if begins && s.interactive {
		s.ifStillHeld(promptDelay, src, p, func() { s.release(src, nil) })
	}
	if !p.stepDue && s.steps.endsInStep(src, p) {
		p.stepDue = true
		s.ifStillHeld(stepDelay, src, p, func() {
			if p.stepDue = false; s.steps.endsInStep(src, p) {
				s.release(src, nil)
			}
		})
	}
}

// ifStillHeld runs task after d, unless p has been printed by then.
func (s *sink) ifStillHeld(d time.Duration, src Source, p *partial, task func()) {
	time.AfterFunc(d, func() {
		s.tasks.Add(func() {
			if s.held.lines[src] == p {
				task()
			}
		})
	})
}

// release prints what is held for src, followed by more.
func (s *sink) release(src Source, more []byte) {
	rest, err := s.held.take(src, sourceWriter{s, src})
	if err != nil {
		s.fail(fmt.Errorf("read a long line back: %w", err))
	}
	if len(rest) > 0 {
		more = append(rest, more...)
	}
	if len(more) > 0 {
		s.print(src, more)
	}
}

// A sourceWriter prints as one source.
type sourceWriter struct {
	sink *sink
	src  Source
}

func (w sourceWriter) Write(text []byte) (int, error) {
	w.sink.print(w.src, text)
	return len(text), nil
}

func (s *sink) releaseAll() {
	for src := range s.held.lines {
		s.release(src, nil)
	}
}

func (s *sink) print(src Source, text []byte) {
	if s.open == nil || *s.open != src {
		if text = s.steps.resume(src, text); len(text) == 0 {
			return
		}
		if s.open != nil {
			s.write([]byte{'\n'})
		}
		s.last = '\n'
	}
	if !src.Eager {
		s.steps.printed(src, text)
	}
	before := s.last
	s.open, s.last = nil, text[len(text)-1]
	if s.last != '\n' {
		s.open = &src
	}
	if src.Tag != "" {
		text = tagged(src.Tag, before, text)
	}
	s.write(text)
}

func (s *sink) write(text []byte) {
	if _, err := s.w.Write(text); err != nil {
		s.fail(err)
	}
}

func (s *sink) fail(err error) {
	if s.w != io.Discard {
		s.w = io.Discard
		s.failed(err)
	}
}
