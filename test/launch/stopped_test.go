//go:build linux

package launch_test

import (
	"path/filepath"
	"testing"
)

func init() { programs = append(programs, "test/launch/testdata/stopped") }

func TestNoPutOfAStoppedRankLandsAfterClose(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"sm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			launch(t, "-n", "2", "--btl", "self,"+transport, filepath.Join(bin, "stopped"), "put").ends(0).prints("ok")
		})
	}
}

func TestAWindowIsMappedHoweverLongItsOwnerIsStopped(t *testing.T) {
	t.Parallel()
	launch(t, "-n", "2", filepath.Join(bin, "stopped"), "map").ends(0).prints("ok")
}
