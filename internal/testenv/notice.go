package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// noticed holds the reasons that this process has shown.
var noticed sync.Map

// notice shows the user a reason for skipping, once. Without -v the go command drops all that a passing
// test binary prints, so it goes to that command's own standard error, or failing that to the terminal.
func notice(reason string) {
	if _, seen := noticed.LoadOrStore(reason, true); seen || testing.Verbose() {
		return
	}
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		// In a regular file, the go command would overwrite the line.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0); err == nil {
			fmt.Fprintf(f, "skip\tpart of %s %s\n", strings.TrimSuffix(filepath.Base(os.Args[0]), ".test"), reason)
			f.Close()
			return
		}
	}
}
