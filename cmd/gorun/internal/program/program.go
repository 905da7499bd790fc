// Package program turns what the user typed into an executable for each platform, which package job then sends to the
// agents. It keeps its builds in package cache.
package program

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/cmd/internal/cache"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// A Platform is GOOS/GOARCH.
type Platform string

// Here is gorun's own platform.
const Here = Platform(runtime.GOOS + "/" + runtime.GOARCH)

// A Source is an executable or something that Go can build. Its methods are safe from any goroutine.
type Source struct {
	name string
	// search and path are as in proto.Program.
	search bool
	path   string
	// recipe is nil for an executable.
	recipe *recipe

	mu    sync.Mutex
	built map[Platform]result
}

type result struct {
	program proto.Program
	err     error
}

// Resolve finds the program that a command's first words name, and returns the
// remaining arguments. A Go program will be built with the given flags.
// A program that is missing here is no error yet: the hosts may have it.
func Resolve(ctx context.Context, command []string, flags Flags) (*Source, []string, error) {
	name, args := command[0], command[1:]
	s := &Source{name: name, search: !strings.Contains(name, "/")}
	if path, found := proc.Search(name, os.Getenv("PATH")); found {
		s.path = path
		return s, args, flags.refuse(name)
	}
	var err error
	s.path, err = filepath.Abs(name)
	if err != nil {
		return nil, nil, err
	}
	info, err := os.Stat(name)
	switch {
	case err == nil && info.IsDir():
		s.recipe = &recipe{dir: s.path, targets: []string{"."}, Flags: flags}
	case err == nil && strings.HasSuffix(name, ".go"):
		s.recipe, args = filesRecipe(command, flags)
	case errors.Is(err, fs.ErrNotExist) && !s.search && isImportPath(ctx, name):
		s.recipe = &recipe{targets: []string{name}, Flags: flags}
	default:
		return s, args, flags.refuse(name)
	}
	return s, args, nil
}

// Local returns the program for gorun's own host.
func (s *Source) Local(ctx context.Context) (proto.Program, error) {
	if s.recipe == nil {
		return proto.Program{Name: s.name, Search: s.search, Path: s.path}, nil
	}
	p, err := s.Remote(ctx, Here)
	p.Sum = ""
	return p, err
}

// Remote returns the program for another host, ready to be shipped.
func (s *Source) Remote(ctx context.Context, platform Platform) (proto.Program, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, done := s.built[platform]
	if !done {
		if s.recipe != nil {
			r.program, r.err = s.recipe.build(ctx, s.name, platform)
		} else {
			r.program, r.err = s.describe(platform)
		}
		if s.built == nil {
			s.built = map[Platform]result{}
		}
		s.built[platform] = r
	}
	return r.program, r.err
}

// describe offers an existing executable to hosts that can run it.
func (s *Source) describe(platform Platform) (p proto.Program, err error) {
	p = proto.Program{Name: s.name, Search: s.search, Path: s.path}
	if proc.CheckExecutable(s.path) != nil {
		return p, nil
	}
	switch builtFor := Platform(proc.PlatformOf(s.path)); {
	case builtFor == "" || builtFor == platform:
		p.Sum, err = cache.SumFile(s.path)
	case s.search:
		p.Path = ""
	default:
		err = proto.Errorf(proto.StatusNotExecutable,
			"%s is built for %s, not %s: name its Go package instead, and gorun builds it for each host", s.name, builtFor, platform)
	}
	return p, err
}

// ParseUname interprets the output of uname -sm.
func ParseUname(text string) (Platform, error) {
	system, machine, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), " ")
	switch machine {
	case "x86_64":
		machine = "amd64"
	case "aarch64":
		machine = "arm64"
	}
	if system != "linux" && system != "darwin" || machine == "" {
		return "", fmt.Errorf("gorun runs on Linux and macOS, not on %q", text)
	}
	return Platform(system + "/" + machine), nil
}

// File returns a file that is to be shipped as it is, whatever it is built for.
func File(name string) (p proto.Program, err error) {
	p.Name = name
	if p.Path, err = filepath.Abs(name); err != nil {
		return p, err
	}
	// Opening a pipe could block.
	if info, err := os.Stat(p.Path); err == nil && !info.Mode().IsRegular() {
		return p, fmt.Errorf("%s is not a regular file", name)
	}
	p.Sum, err = cache.SumFile(p.Path)
	return p, err
}
