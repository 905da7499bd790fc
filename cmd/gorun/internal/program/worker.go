package program

import (
	"bytes"
	"debug/buildinfo"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/offload"
)

// HasTag reports whether a build had the given tag.
func HasTag(info *debug.BuildInfo, tag string) bool {
	return info != nil && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-tags" && slices.Contains(strings.Split(s.Value, ","), tag)
	})
}

// CanBeWorker reports whether s is an executable, built with the given tag, that can run as the DPU worker.
func (s *Source) CanBeWorker(tag string) bool {
	// Opening a pipe could block.
	if file, err := os.Stat(s.path); s.recipe != nil || err != nil || !file.Mode().IsRegular() {
		return false
	}
	if info, _ := buildinfo.ReadFile(s.path); !HasTag(info, tag) {
		return false
	}
	image, _ := os.ReadFile(s.path)
	return bytes.Contains(image, []byte(offload.StandInMark))
}
