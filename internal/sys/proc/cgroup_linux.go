package proc

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
)

// limits yields a controller's setting in each control group of the process, and in the groups above those. That is the
// text of the file v2, or in the old hierarchy of the files v1 together.
func limits(root fs.FS, controller, v2 string, v1 ...string) iter.Seq[string] {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...))
		return string(text)
	}
	return func(yield func(string) bool) {
		for line := range strings.Lines(read("proc/self/cgroup")) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) < 3 || !path.IsAbs(fields[2]) {
				continue
			}
			for group, top := path.Clean(fields[2]), false; !top; group, top = path.Dir(group), group == "/" {
				var limit string
				if fields[1] == "" {
					limit = read("sys/fs/cgroup", group, v2)
				} else if slices.Contains(strings.Split(fields[1], ","), controller) {
					for _, file := range v1 {
						limit += read("sys/fs/cgroup", controller, group, file)
					}
				}
				if !yield(limit) {
					return
				}
			}
		}
	}
}
