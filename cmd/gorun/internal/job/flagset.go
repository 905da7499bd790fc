package job

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A flagSet defines flags that have several names, separated by spaces.
type flagSet struct {
	set *flag.FlagSet
	// badValue is a briefer form of the flag package's error.
	badValue error
	// given holds the last value of each flag that takes one, by the flag's first name.
	given map[string]string
	// second is set while a flag waits for its second word.
	second func(rest []string) error
}

func newFlagSet() *flagSet {
	fs := &flagSet{set: flag.NewFlagSet("gorun", flag.ContinueOnError), given: map[string]string{}}
	fs.set.SetOutput(io.Discard)
	return fs
}

// parse returns the words after the flags, and whether "--" came before them.
func (fs *flagSet) parse(args []string) (rest []string, literal bool, err error) {
	for {
		err := fs.set.Parse(args)
		rest := fs.set.Args()
		switch second := fs.second; {
		case second != nil:
			fs.second = nil
			if err := second(rest); err != nil {
				return nil, false, err
			}
			args = rest[1:]
		case fs.badValue != nil:
			return nil, false, fs.badValue
		case err != nil:
			if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
				err = unknownFlag(name)
			}
			return nil, false, err
		default:
			taken := len(args) - len(rest)
			return rest, taken > 0 && args[taken-1] == "--", nil
		}
	}
}

func (fs *flagSet) value(names string, set func(string) error) {
	first, _, _ := strings.Cut(names, " ")
	for name := range strings.FieldsSeq(names) {
		fs.set.Func(name, "", func(s string) error {
			fs.given[first] = s
			if err := set(s); err != nil {
				fs.badValue = fmt.Errorf("-%s %q: %w", name, s, err)
			}
			return fs.badValue
		})
	}
}

// pair defines a flag that takes NAME VALUE or NAME=VALUE.
func (fs *flagSet) pair(names string, set func(name, value string) error) {
	for flagName := range strings.FieldsSeq(names) {
		apply := func(name, value string) error {
			if err := set(name, value); err != nil {
				fs.badValue = fmt.Errorf("-%s %s %q: %w", flagName, name, value, err)
			}
			return fs.badValue
		}
		fs.set.Func(flagName, "", func(first string) error {
			if name, value, joined := strings.Cut(first, "="); joined {
				return apply(name, value)
			}
			fs.second = func(rest []string) error {
				if len(rest) == 0 {
					return fmt.Errorf("-%s %s needs a value", flagName, first)
				}
				return apply(first, rest[0])
			}
			// Package flag takes one word for each flag, and only an error makes it pause.
			return errors.ErrUnsupported
		})
	}
}

func (fs *flagSet) toggle(names string, p *bool) {
	for name := range strings.FieldsSeq(names) {
		fs.set.BoolVar(p, name, *p, "")
	}
}

// shorthand defines a flag without a value that stands for another flag with one.
func (fs *flagSet) shorthand(name, other, value string) {
	fs.set.BoolFunc(name, "", func(s string) error {
		if on, err := strconv.ParseBool(s); !on {
			return err
		}
		return fs.set.Set(other, value)
	})
}

func text(p *string) func(string) error {
	return func(s string) error {
		*p = s
		if s == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}

func commaList(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ' ' })
}

func count(p *int) func(string) error {
	return func(s string) (err error) {
		*p, err = strconv.Atoi(s)
		if err != nil || *p < 1 || *p > hostfile.MaxRanks {
			return fmt.Errorf("want a number from 1 to %d", hostfile.MaxRanks)
		}
		return nil
	}
}

func oneOf[T any](p *T, choices map[string]T) func(string) error {
	return func(s string) error {
		var ok bool
		if *p, ok = choices[strings.ToLower(s)]; !ok {
			return errors.New("want " + strings.Join(slices.Sorted(maps.Keys(choices)), " or "))
		}
		return nil
	}
}

func duration(p *time.Duration) func(string) error {
	return func(s string) (err error) {
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			s += "s"
		}
		*p, err = time.ParseDuration(s)
		if err != nil || *p < 0 {
			return errors.New("want seconds, or a duration such as 30s or 5m")
		}
		return nil
	}
}

// splitCommand splits a command into words at spaces outside quotes. Nothing is expanded.
func splitCommand(s string) ([]string, error) {
	// A path may hold spaces.
	if proc.CheckExecutable(s) == nil {
		return []string{s}, nil
	}
	var words []string
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words, word, inWord = append(words, string(word)), nil, false
			}
		case quote != '\'' && c == '\\' && i+1 < len(s):
			i++
			fallthrough
		default:
			word, inWord = append(word, s[i]), true
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	if quote != 0 || len(words) == 0 {
		return nil, errors.New("want a command, with its quotes closed")
	}
	return words, nil
}
