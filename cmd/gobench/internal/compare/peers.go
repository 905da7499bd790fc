package compare

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A family is a kind of MPI, as far as its launcher's flags go.
type family string

const (
	openMPI family = "Open MPI"
	mpich   family = "MPICH"
)

// A peer is another MPI's installation.
type peer struct {
	family        family
	version       string
	mpicc, mpirun string
	// prefix is empty for the one on PATH.
	prefix string
	// twin and cg are the C twins of gobench and of examples/cg, once they have been built.
	twin, cg string
	// ucx is the UCX that the peer loads, if a row needs to know.
	ucx ucxLibrary
}

func (p *peer) String() string { return string(p.family) + " " + p.version }

// id is the name that picks the peer, as does any start of it.
func (p *peer) id() string {
	return map[family]string{openMPI: "ompi", mpich: "mpich"}[p.family] + p.version
}

var versionPatterns = map[family]*regexp.Regexp{
	openMPI: regexp.MustCompile(`\((?:Open MPI|OpenRTE)\) (\S+)`),
	mpich:   regexp.MustCompile(`HYDRA build details:\s+Version:\s+(\S+)`),
}

// findPeer finds the MPI under a prefix, or with none the one on PATH.
func findPeer(ctx context.Context, prefix string) (p *peer, err error) {
	p = new(peer)
	var bin string
	if prefix != "" {
		p.prefix, err = filepath.Abs(prefix)
		if err != nil {
			return nil, err
		}
		bin = filepath.Join(p.prefix, "bin")
	}
	p.mpicc, err = exec.LookPath(filepath.Join(bin, "mpicc"))
	if err != nil {
		return nil, err
	}
	p.mpirun, err = exec.LookPath(filepath.Join(bin, "mpirun"))
	if err != nil {
		return nil, err
	}
	banner, err := output(exec.CommandContext(ctx, p.mpirun, "--version"))
	if err != nil {
		return nil, err
	}
	for f, pattern := range versionPatterns {
		if match := pattern.FindStringSubmatch(banner); match != nil {
			p.family, p.version = f, match[1]
			return p, nil
		}
	}
	return nil, fmt.Errorf("%s is neither Open MPI's nor MPICH's", p.mpirun)
}

// findPeers returns the peers that the options ask for.
func (s *session) findPeers(ctx context.Context) (found []*peer, err error) {
	if slices.Equal(s.Peers, []string{"none"}) {
		return nil, nil
	}
	if p, err := findPeer(ctx, ""); err == nil {
		found = append(found, p)
	} else {
		s.note("No peer on PATH: %v.", err)
	}
	for _, prefix := range s.Prefixes {
		p, err := findPeer(ctx, prefix)
		if err != nil {
			return nil, fmt.Errorf("no MPI under %q: %w", prefix, err)
		}
		if !slices.ContainsFunc(found, func(q *peer) bool { return q.mpirun == p.mpirun }) {
			found = append(found, p)
		}
	}
	return pickPeers(found, s.Peers)
}

func pickPeers(found []*peer, names []string) ([]*peer, error) {
	var ids []string
	for _, p := range found {
		ids = append(ids, p.id())
	}
	for _, name := range names {
		if !slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, name) }) {
			return nil, fmt.Errorf("no peer %q among %q: give its prefix with -mpi", name, ids)
		}
	}
	return slices.DeleteFunc(found, func(p *peer) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(p.id(), name) })
	}), nil
}

// build compiles the twins, whose sources are below the module's root, into a new directory in dir.
func (p *peer) build(ctx context.Context, root, dir string) error {
	dir, err := os.MkdirTemp(dir, p.id()+"-")
	if err != nil {
		return err
	}
	p.twin, p.cg = filepath.Join(dir, "twin"), filepath.Join(dir, "cg")
	sources := filepath.Join(root, "cmd", "gobench", "twin")
	entries, err := os.ReadDir(sources)
	if err != nil {
		return err
	}
	args := []string{"-O3", "-pthread", "-o", p.twin}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".c" {
			args = append(args, filepath.Join(sources, entry.Name()))
		}
	}
	if err := p.compile(ctx, args...); err != nil {
		return err
	}
	return p.compile(ctx, "-O2", "-o", p.cg, filepath.Join(sources, "cg", "cg.c"), filepath.Join(sources, "exchange.c"), "-lm")
}

func (p *peer) compile(ctx context.Context, args ...string) error {
	if p.prefix != "" {
		args = append(args, "-Wl,-rpath,"+filepath.Join(p.prefix, "lib"))
	}
	cmd := exec.CommandContext(ctx, p.mpicc, args...)
	// A packaged wrapper may name a compiler that is not installed. The user's own choice comes later, and wins.
	cc := cmp.Or(os.Getenv("CC"), "cc")
	cmd.Env = append([]string{"OMPI_CC=" + cc, "MPICH_CC=" + cc}, os.Environ()...)
	_, err := output(cmd)
	return err
}

// output runs a command. Its error includes what the command printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
