package program

import (
	"os"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
)

// Flags are those of go build that gorun passes on.
type Flags struct {
	Race, Cover bool
	GCFlags     string
	Tags        []string
	// Needed holds the tags that gorun adds of its own accord.
	Needed []string
}

func (f Flags) args() (args []string) {
	if f.Race {
		args = append(args, "-race")
	}
	if f.Cover {
		args = append(args, "-cover")
	}
	if f.GCFlags != "" {
		args = append(args, "-gcflags="+f.GCFlags)
	}
	tags := slices.Concat(f.Tags, f.Needed)
	if len(tags) == 0 {
		return args
	}
	// The flag would replace the tags in GOFLAGS.
	for flag := range strings.FieldsSeq(os.Getenv("GOFLAGS")) {
		if more, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			tags = append(tags, more)
		}
	}
	return append(args, "-tags="+strings.Join(tags, ","))
}

// refuse fails if the user has given any flag for a program that gorun does not build. A run that seems to have been
// checked for races, and was not, is worse than none.
func (f Flags) refuse(name string) error {
	f.Needed = nil
	if args := f.args(); args != nil {
		flag, _, _ := strings.Cut(args[0], "=")
		return proto.Errorf(proto.StatusUsage, "%s needs a Go package or file, and %s is neither: name the source, or give the flag to go build", flag, name)
	}
	return nil
}
