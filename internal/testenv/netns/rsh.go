package netns

import (
	"os"
	"strings"
	"syscall"
)

// A stand-in for ssh is rshPrologue, which sets $host, then lines that set $home, then "exec" and rshLogin.
const (
	rshPrologue = `#!/bin/sh
while case $1 in -[op]) shift ;; -*) true ;; *) false ;; esac; do shift; done
host=${1##*@}
shift
`
	rshLogin = `env -i PATH="$PATH" HOME="$home" ${TMPDIR:+"TMPDIR=$TMPDIR"} sh -c 'cd && eval "$0"' "$*"` + "\n"
)

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// writeScript keeps other goroutines from forking meanwhile: a child that
// inherited the open file would make running it fail with "text file busy".
func writeScript(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o755)
}
