package output

import (
	"bytes"
	"slices"
)

// maxStep is the most that can follow a carriage return and still be a step of a progress bar.
const maxStep = 4 << 10

// steps has, for each source whose unfinished line is a progress bar, what has been printed since its last carriage return.
type steps map[Source][]byte

// endsInStep reports whether a source's unfinished line, of which p is yet to be printed, is a progress bar.
func (s steps) endsInStep(src Source, p *partial) bool {
	if bytes.IndexByte(p.text[max(len(p.text)-maxStep-1, 0):], '\r') >= 0 {
		return true
	}
	step, drawing := s[src]
	return drawing && len(step)+p.spilled+len(p.text) <= maxStep
}

// resume returns what to print for text if another source's output has ended the line of src. A bar's line is not
// ended twice, and a step that goes on is printed again, so that it appears whole.
func (s steps) resume(src Source, text []byte) []byte {
	step, drawing := s[src]
	if !drawing {
		return text
	}
	delete(s, src)
	if rest, ends := bytes.CutPrefix(bytes.TrimLeft(text, "\r"), []byte("\n")); ends {
		return rest
	}
	if text[0] == '\r' {
		return text
	}
	s[src] = nil
	return slices.Concat(step, text)
}

// printed records that text has been printed for src.
func (s steps) printed(src Source, text []byte) {
	step, drawing := s[src]
	if i := bytes.LastIndexAny(text, "\r\n"); i >= 0 {
		step, drawing, text = nil, text[i] == '\r', text[i+1:]
	}
	if drawing && len(step)+len(text) <= maxStep {
		s[src] = append(step, text...)
	} else {
		delete(s, src)
	}
}

// tagged puts tag at the start of each line of text, and of each step, which would otherwise overwrite it.
// before is the byte that precedes text.
func tagged(tag string, before byte, text []byte) []byte {
	out := make([]byte, 0, len(text)+len(tag)*(1+bytes.Count(text, []byte("\n"))))
	for line := range bytes.Lines(text) {
		for len(line) > 0 {
			if before == '\n' || before == '\r' && line[0] != '\r' && line[0] != '\n' {
				out = append(out, tag...)
			}
			end := bytes.IndexByte(line, '\r') + 1
			if end == 0 {
				end = len(line)
			}
			out, before, line = append(out, line[:end]...), line[end-1], line[end:]
		}
	}
	return out
}
