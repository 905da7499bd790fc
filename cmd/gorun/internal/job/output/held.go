package output

import (
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
)

// limits bounds the unfinished lines of one sink. A line that exceeds them is printed in parts, and other lines may
// come between the parts.
type limits struct {
	// line bounds the bytes of one line, and memory those of all lines in memory. disk and files bound the temporary
	// files for the rest.
	line, memory, disk, files int
}

var defaultLimits = limits{line: 64 << 20, memory: 16 << 20, disk: 1 << 30, files: 256}

// A partial is the start of a line: the first spilled bytes of file, and then text.
type partial struct {
	file    *os.File
	spilled int
	text    []byte
	// stepDue says that a timer is to print it as a step of a progress bar.
	stepDue bool
}

// held has the unfinished lines of one sink.
type held struct {
	limits limits
	lines  map[Source]*partial
	// These count what the lines use.
	memory, disk, files int
}

func newHeld(l limits) held { return held{limits: l, lines: map[Source]*partial{}} }

// extend adds to a line, and returns the sources whose lines must be taken to keep within the limits.
func (h *held) extend(src Source, data []byte) (excess []Source) {
	p := h.lines[src]
	if p == nil {
		p = new(partial)
		h.lines[src] = p
	}
	h.memory -= cap(p.text)
	p.text = append(p.text, data...)
	h.memory += cap(p.text)
	switch {
	case p.spilled+len(p.text) > h.limits.line:
		return []Source{src}
	case h.memory > h.limits.memory:
		return h.makeRoom()
	}
	return nil
}

// makeRoom spills the longest lines first, so that one rank's long lines do not cause another's short ones to be
// split. It frees half the memory, so that sorting is rare.
func (h *held) makeRoom() (excess []Source) {
	longestFirst := slices.SortedFunc(maps.Keys(h.lines), func(a, b Source) int {
		return cmp.Compare(cap(h.lines[b].text), cap(h.lines[a].text))
	})
	left := h.memory
	for _, src := range longestFirst {
		if left <= h.limits.memory/2 {
			break
		}
		left -= cap(h.lines[src].text)
		if !h.spill(h.lines[src]) {
			excess = append(excess, src)
		}
	}
	return excess
}

// spill moves a line's text to its file, and reports whether it could.
func (h *held) spill(p *partial) bool {
	if h.disk+len(p.text) > h.limits.disk || p.file == nil && h.files == h.limits.files {
		return false
	}
	if p.file == nil {
		file, err := os.CreateTemp("", "gorun-line-")
		if err != nil {
			return false
		}
		os.Remove(file.Name())
		p.file = file
		h.files++
	}
	if _, err := p.file.WriteAt(p.text, int64(p.spilled)); err != nil {
		return false
	}
	h.disk, h.memory = h.disk+len(p.text), h.memory-cap(p.text)
	p.spilled, p.text = p.spilled+len(p.text), nil
	return true
}

// take forgets a line. It copies the spilled part to w, and returns the rest.
func (h *held) take(src Source, w io.Writer) (rest []byte, err error) {
	p := h.lines[src]
	if p == nil {
		return nil, nil
	}
	delete(h.lines, src)
	h.disk, h.memory = h.disk-p.spilled, h.memory-cap(p.text)
	text := p.text
	p.text = nil // a timer may keep p for a while
	if p.file != nil {
		defer p.file.Close()
		h.files--
		_, err = io.CopyN(w, p.file, int64(p.spilled))
	}
	return text, err
}
