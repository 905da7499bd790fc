// Package testenv lets tests state what they need from the machine.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// StrictVar names the variable that turns every skip for a missing tool into a failure.
const StrictVar = "MPI_TEST_STRICT"

// Missing skips the test because the machine lacks what, and says how to get it.
// With StrictVar set it fails the test instead.
func Missing(t testing.TB, what, how string) {
	t.Helper()
	if os.Getenv(StrictVar) != "" {
		t.Fatalf("needs %s (%s), and %s forbids skipping", what, how, StrictVar)
	}
	t.Skipf("needs %s (%s)", what, how)
}

// Program returns the path of a program that the given Debian package provides.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name, "apt-get install "+debianPackage)
	}
	return path
}

// Root requires the superuser.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root", "run the test with sudo")
	}
}
