package agent

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// divertCoverage has an app write to a directory of the agent's, since this host may not share the user's.
func (a *agent) divertCoverage(p *prepared, app int, c *proc.Command) error {
	if !a.plan.Apps[app].SendCoverage {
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

// sendCoverDir includes subdirectories, since a wrapper may give each rank its own.
func (a *agent) sendCoverDir(app int, dir string) error {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err == nil {
			a.gorun.Send(proto.Coverage{App: app, Name: name, Data: data})
		}
		return err
	})
}

func (a *agent) removeCoverDirs() {
	for _, dir := range a.ready.coverDirs {
		_ = os.RemoveAll(dir)
	}
}
