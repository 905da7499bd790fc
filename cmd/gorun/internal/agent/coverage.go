package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// divertCoverage has an app write to a directory of the agent's, since this host may not share the user's.
func (a *agent) divertCoverage(p *prepared, app int, c *proc.Command) error {
	if proto.CoverDirIn(a.plan.Apps[app].Env) == "" {
		return nil
	}
	dir, err := os.MkdirTemp("", "gorun-cover-")
	if err != nil {
		return fmt.Errorf("no directory for coverage on host %s: %w", a.plan.Host, err)
	}
	p.coverDirs[app], c.Env = dir, overlay(c.Env, proto.CoverDir+"="+dir)
	return nil
}

// sendCoverage passes on what the processes wrote as they exited.
func (a *agent) sendCoverage() {
	for app, dir := range a.ready.coverDirs {
		if err := a.sendCoverDir(app, dir); err != nil {
			a.gorun.Send(proto.Errorf(proto.StatusFailed, "cannot read the coverage on host %s: %v", a.plan.Host, err))
		}
	}
}

func (a *agent) sendCoverDir(app int, dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		data, err := os.ReadFile(filepath.Join(dir, f.Name()))
		if err != nil {
			return err
		}
		a.gorun.Send(proto.Coverage{App: app, Name: f.Name(), Data: data})
	}
	return nil
}

func (a *agent) removeCoverDirs() {
	for _, dir := range a.ready.coverDirs {
		_ = os.RemoveAll(dir)
	}
}
