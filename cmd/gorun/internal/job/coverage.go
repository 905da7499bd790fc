package job

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

const defaultCoverDir = "covdata"

// makeCoverDir finds a bad directory before the job has run, and names it so that --wdir does not move it.
func makeCoverDir(t *proto.App) error {
	dir := proto.CoverDirIn(t.Env)
	if dir == "" {
		return nil
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", proto.CoverDir, err)
	}
	t.Env = append(t.Env, proto.CoverDir+"="+dir)
	return nil
}

// covered stores a file under Go's name for it. Files of one name are a program's list of blocks, and equal.
func (j *job) covered(h *host, m proto.Coverage) {
	path := filepath.Join(proto.CoverDirIn(j.templates[m.App].Env), m.Name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, m.Data, 0o666)); err != nil {
		j.setOutcome(proto.Errorf(proto.StatusFailed, "cannot store the coverage of host %s: %v", h.Name, err))
	}
}
