package testenv

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"testing"
)

// registerArm64 has the kernel hand executables for AArch64, which is ELF machine 0xb7, to the emulator in $0.
const registerArm64 = `set -e
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s ':arm64:M:16:\x02\x00\xb7\x00:\xfe\xff\xff\xff:'"$0":P >/proc/sys/fs/binfmt_misc/register
exec "$@"`

// Arm64 returns the words behind which a command, and all that it starts, may be built for linux/arm64. Elsewhere
// than on such a machine they set qemu up in a user namespace, which leaves the machine as it is.
func Arm64(t testing.TB) []string {
	t.Helper()
	if runtime.GOARCH == "arm64" {
		return nil
	}
	qemu := Program(t, "qemu-aarch64-static", "qemu-user-static")
	words := []string{Program(t, "unshare", "util-linux"), "--map-root-user", "--mount", "sh", "-c", registerArm64, qemu}
	if out, err := exec.Command(words[0], slices.Concat(words[1:], []string{"true"})...).CombinedOutput(); err != nil {
		Missing(t, fmt.Sprintf("binfmt_misc in a user namespace (%v: %s)", err, out), "use Linux 6.7 or later, and allow user namespaces")
	}
	return words
}
