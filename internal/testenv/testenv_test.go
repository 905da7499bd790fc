package testenv

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

const childVar = "MPI_TEST_CHILD"

func TestALackIsShownWithoutV(t *testing.T) {
	if os.Getenv(childVar) != "" {
		for range 2 {
			t.Run("", func(t *testing.T) { Program(t, "no-such-program", "its-package") })
		}
		return
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a name for another process's standard error")
	}
	// The shell stands for the go command, which drops what the test prints.
	run := func(strict string) string {
		cmd := exec.Command("sh", "-c", `(exec "$0" -test.run "$1" >/dev/null 2>&1); echo "status $?"`, os.Args[0], t.Name())
		cmd.Env = append(cmd.Environ(), childVar+"=1", StrictVar+"="+strict)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	assert.Equal(t, "skip\tpart of testenv needs no-such-program (apt-get install its-package)\nstatus 0\n", run(""))
	assert.Equal(t, "status 1\n", run("1"))
}
