package hostfile

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile bounds a hostfile's size.
const maxFile = 16 << 20

// Read reads a hostfile.
func Read(path string) ([]Host, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(path, f)
}

// Parse reads a hostfile's content, which is UTF-8, or UTF-16 with a byte-order mark.
// Errors start with name and the line's number.
func Parse(name string, r io.Reader) ([]Host, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s: larger than %d MiB, so hardly a hostfile", name, maxFile>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var l list
	number := 0
	for line := range strings.Lines(withoutComments(lineEnds.Replace(text))) {
		number++
		if err := l.addLine(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	hosts, err := l.hosts()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return hosts, nil
}

func (l *list) addLine(line string) error {
	if strings.TrimSpace(line) == "" {
		return nil
	}
	mentions, err := parseLine(line)
	if err != nil {
		return err
	}
	for _, m := range mentions {
		if err := l.add(m); err != nil {
			return err
		}
	}
	return nil
}

// withoutComments removes the three kinds of comment that Open MPI knows. Lines keep their numbers.
func withoutComments(text string) string {
	return regexp.MustCompile(`#.*|//.*|(?s:/\*.*?\*/)`).ReplaceAllStringFunc(text, func(comment string) string {
		return " " + strings.Repeat("\n", strings.Count(comment, "\n"))
	})
}

// lineEnds makes every line end in "\n", and drops the byte-order marks that joining files with cat leaves in the middle.
var lineEnds = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n")
