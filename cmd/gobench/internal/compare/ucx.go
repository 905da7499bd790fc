package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A ucxLibrary is an installation of UCX that we can build against.
type ucxLibrary struct{ dir, version string }

// buildVariables returns the variables that make go build link the library, and the program load it.
func (u ucxLibrary) buildVariables() []string {
	if u.dir == "" {
		return nil
	}
	return []string{"PKG_CONFIG_PATH=" + filepath.Join(u.dir, "pkgconfig"), "CGO_LDFLAGS=-Wl,-rpath," + u.dir}
}

// forEachUCX repeats the rows of the ucx setting for each UCX that a peer loads.
func (s *session) forEachUCX(ctx context.Context, rows []row) (repeated []row) {
	if !slices.ContainsFunc(rows, func(r row) bool { return r.setting == ucx }) {
		return rows
	}
	libraries := s.findUCX(ctx)
	for _, r := range rows {
		if r.setting != ucx {
			repeated = append(repeated, r)
			continue
		}
		for _, r.ucx = range libraries {
			repeated = append(repeated, r)
		}
	}
	return repeated
}

// findUCX returns the libraries of the Open MPIs among the peers, or without any the one that pkg-config knows.
func (s *session) findUCX(ctx context.Context) (libraries []ucxLibrary) {
	peers := slices.DeleteFunc(slices.Clone(s.peers), func(p *peer) bool { return p.family != openMPI })
	if len(peers) == 0 {
		dir, err := output(exec.CommandContext(ctx, "pkg-config", "--variable=libdir", "ucx"))
		if err == nil {
			var library ucxLibrary
			if library, err = ucxIn(ctx, dir); err == nil {
				return []ucxLibrary{library}
			}
		}
		s.note("Rows left out: the ucx setting needs UCX (libucx-dev) and pkg-config: %s", excerpt(err.Error()))
	}
	for _, p := range peers {
		var err error
		p.ucx, err = p.loadedUCX(ctx)
		if err != nil {
			s.note("%s is left out of the ucx setting: %s", p, excerpt(err.Error()))
		} else if !slices.Contains(libraries, p.ucx) {
			libraries = append(libraries, p.ucx)
		}
	}
	return libraries
}

var loadedUCP = regexp.MustCompile(`libucp\.so\S* => (/.*) \(`)

// loadedUCX asks the dynamic loader which UCX an Open MPI uses, in a component or built in.
func (p *peer) loadedUCX(ctx context.Context) (ucxLibrary, error) {
	info, err := output(exec.CommandContext(ctx, filepath.Join(filepath.Dir(p.mpirun), "ompi_info"), "--parsable", "--path", "pkglibdir"))
	if err != nil {
		return ucxLibrary{}, err
	}
	user := filepath.Join(strings.TrimPrefix(info, "path:pkglibdir:"), "mca_pml_ucx.so")
	if _, err := os.Stat(user); err != nil {
		user = p.twin
	}
	return ucxLoadedBy(ctx, user)
}

func ucxLoadedBy(ctx context.Context, file string) (ucxLibrary, error) {
	loaded, err := output(exec.CommandContext(ctx, "ldd", file))
	if err != nil {
		return ucxLibrary{}, err
	}
	match := loadedUCP.FindStringSubmatch(loaded)
	if match == nil {
		return ucxLibrary{}, errors.New("it does not load UCX")
	}
	return ucxIn(ctx, filepath.Dir(match[1]))
}

func ucxIn(ctx context.Context, dir string) (ucxLibrary, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return ucxLibrary{}, err
	}
	version, err := output(exec.CommandContext(ctx, "pkg-config", "--modversion", filepath.Join(dir, "pkgconfig", "ucx.pc")))
	if err != nil {
		return ucxLibrary{}, fmt.Errorf("building against the UCX in %s needs its development files (libucx-dev): %w", dir, err)
	}
	return ucxLibrary{dir, version}, nil
}
