package job

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

const defaultCoverDir = "covdata"

// makeCoverDir finds a bad directory before the job has run.
func makeCoverDir(t proto.App) error {
	if dir := proto.CoverDirIn(t.Env); dir != "" {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return fmt.Errorf("%s: %w", proto.CoverDir, err)
		}
	}
	return nil
}

// covered stores a file under Go's name for it. Files of one name are a program's list of blocks, and equal.
func (j *job) covered(h *host, m proto.Coverage) {
	path := filepath.Join(proto.CoverDirIn(j.templates[m.App].Env), filepath.Base(m.Name))
	if err := os.WriteFile(path, m.Data, 0o666); err != nil {
		j.setOutcome(proto.Errorf(proto.StatusFailed, "cannot store the coverage of host %s: %v", h.Name, err))
	}
}
