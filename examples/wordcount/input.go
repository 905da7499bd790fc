package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const stdin = "-"

// An input says what to read.
type input struct {
	paths []string
	// suffix selects files inside directories.
	suffix string
	// pieceSize is how much of a file one rank reads at a time.
	pieceSize int64
}

func newInput(paths []string) input { return input{paths: paths, pieceSize: 1 << 20} }

// walk calls visit for each file. The size is 0 if only reading can tell it, as for a pipe or in /proc.
func (in input) walk(visit func(path string, size int64) error) error {
	if len(in.paths) == 0 {
		sources, err := goSources()
		if err != nil {
			return err
		}
		in.paths, in.suffix = []string{sources}, ".go"
	}
	// A misspelt path should fail before the work, not after it.
	infos := make([]fs.FileInfo, len(in.paths))
	for i, path := range in.paths {
		var err error
		infos[i], err = os.Stat(path)
		if err != nil && path != stdin {
			return unreadable(path, err)
		}
	}
	for i, path := range in.paths {
		var err error
		switch {
		// /dev/stdin and /dev/fd/3 name another file in each process.
		case path == stdin || isDescriptor(path):
			err = visit(path, 0)
		case infos[i].IsDir():
			err = in.walkDir(path, visit)
		case infos[i].Mode().IsRegular():
			err = visit(path, infos[i].Size())
		default:
			err = visit(path, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isDescriptor(path string) bool {
	return path == "/dev/stdin" || filepath.Dir(path) == "/dev/fd" || filepath.Dir(path) == "/proc/self/fd"
}

// walkDir avoids filepath.WalkDir, which stops at a dir that is a link, and takes link/.. for ".".
func (in input) walkDir(dir string, visit func(path string, size int64) error) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(dir, err)
	}
	for _, entry := range entries {
		path := strings.TrimSuffix(dir, "/") + "/" + entry.Name()
		switch {
		case entry.IsDir():
			err = in.walkDir(path, visit)
		case entry.Type().IsRegular() && strings.HasSuffix(path, in.suffix):
			var info fs.FileInfo
			info, err = entry.Info()
			if err != nil {
				return unreadable(path, err)
			}
			err = visit(path, info.Size())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func goSources() (string, error) {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	root := strings.TrimSuffix(string(out), "\n")
	if err != nil {
		root = runtime.GOROOT() //nolint:staticcheck // With no go command to ask, this is the best guess.
	}
	if root == "" {
		return "", errors.New("cannot find the Go installation: set GOROOT, or give a PATH to count")
	}
	return filepath.Join(root, "src"), nil
}

// open is os.Open, except that it does not wait for ever on a pipe to which nobody writes.
func open(path string, timeout time.Duration) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return os.Open(path)
	}
	for _, own := range []*os.File{os.Stdout, os.Stderr} {
		if output, err := own.Stat(); err == nil && os.SameFile(info, output) {
			return nil, errors.New("it is this program's own output")
		}
	}
	var file *os.File
	opened := make(chan error, 1)
	go func() {
		var err error
		file, err = os.Open(path)
		opened <- err
	}()
	select {
	case err := <-opened:
		return file, err
	case <-time.After(timeout):
		return nil, fmt.Errorf("no process opened this FIFO for writing within %v", timeout)
	}
}

// unreadable quotes the path, since a name found in a tree may hold control bytes.
func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %q: %w", path, err)
}
