package compare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gobench/internal/cases"
)

// wordcountRounds is enough for runs that take seconds and have no rival.
const wordcountRounds = 3

// A corpus is wordcount's default input in one file, which can be named any number of times.
type corpus struct {
	path  string
	words int
}

func (s *session) makeCorpus(ctx context.Context) error {
	if s.corpus != nil {
		return nil
	}
	s.progress.show("collecting the Go sources")
	goroot, err := output(exec.CommandContext(ctx, "go", "env", "GOROOT"))
	if err != nil {
		return err
	}
	s.corpus, err = newCorpus(filepath.Join(s.dir, "corpus"), os.DirFS(filepath.Join(goroot, "src")))
	return err
}

func newCorpus(path string, sources fs.FS) (*corpus, error) {
	out, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	c := &corpus{path: path}
	err = fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(name) != ".go" {
			return err
		}
		text, err := fs.ReadFile(sources, name)
		if err == nil {
			c.words += countWords(text)
			_, err = out.Write(append(text, '\n'))
		}
		return err
	})
	return c, errors.Join(err, out.Close())
}

func countWords(text []byte) (n int) {
	inWord := false
	for _, b := range text {
		space := b == ' ' || '\t' <= b && b <= '\r'
		if !space && !inWord {
			n++
		}
		inWord = !space
	}
	return n
}

// runWordcount runs wordcount:COPIES, and checks its count of words.
func (s *session) runWordcount(ctx context.Context, e *entry) (cases.Result, *failure) {
	var copies, got int
	_, _ = fmt.Sscanf(e.spec, "wordcount:%d", &copies) // the rows are our own
	j := s.runWhole(ctx, e.way, slices.Repeat([]string{s.corpus.path}, copies), func(line string) bool {
		if rest, ok := strings.CutPrefix(line, "words="); ok {
			number, _, _ := strings.Cut(rest, " ")
			got, _ = strconv.Atoi(number)
		}
		return true
	})
	if want := copies * s.corpus.words; j.failure == nil && got != want {
		j.failure = &failure{detail: fmt.Sprintf("counted %d words, not %d", got, want)}
	}
	return cases.Result{Ops: float64(got), Seconds: j.wall.Seconds(), Resident: float64(j.peak)}, j.failure
}
