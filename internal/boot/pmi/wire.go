package pmi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits on what a launcher, or another rank, can make a client allocate.
const (
	maxLine  = 8 << 10
	maxValue = 1 << 20
	maxRanks = 1 << 24
)

// A message is one line's KEY=VALUE pairs.
type message map[string]string

// parse reads a line. Words without "=", as in the free text of some errors, are skipped.
func parse(line string) (message, error) {
	m := message{}
	for word := range strings.FieldsSeq(line) {
		if key, value, ok := strings.Cut(word, "="); ok {
			m[key] = value
		}
	}
	if m["cmd"] == "" {
		return nil, fmt.Errorf("the launcher's reply %.80q is not PMI-1", line)
	}
	return m, nil
}

// errRefused marks a well-formed "no".
var errRefused = errors.New("the launcher refused")

// check fails unless m is a successful reply of the wanted kind.
func (m message) check(want string) error {
	if m["cmd"] != want {
		return fmt.Errorf("the launcher sent %.80q in place of %q", m["cmd"], want)
	}
	if rc := m["rc"]; rc != "" && rc != "0" {
		return fmt.Errorf("%w (rc=%s %s)", errRefused, rc, m["msg"])
	}
	return nil
}

func (m message) number(key string, limit int) (int, error) {
	n, err := strconv.Atoi(m[key])
	if err != nil || n < 0 || n > limit {
		return 0, fmt.Errorf("%s=%.80q: want a number from 0 to %d", key, m[key], limit)
	}
	return n, nil
}
