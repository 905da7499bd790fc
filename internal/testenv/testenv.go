// Package testenv lets tests state what they need from the machine. The packages below it give tests hosts (netns),
// jobs of real processes (realjob) and jobs in one process (testjob).
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StrictVar names the variable that turns every skip for a missing tool into a failure.
const StrictVar = "MPI_TEST_STRICT"

// Missing skips the test because the machine lacks what, and says how to get it.
// With StrictVar set it fails the test instead.
func Missing(t testing.TB, what, how string) {
	t.Helper()
	reason := fmt.Sprintf("needs %s (%s)", what, how)
	if os.Getenv(StrictVar) != "" {
		t.Fatalf("%s, and %s forbids skipping", reason, StrictVar)
	}
	notice(reason)
	t.Skip(reason)
}

// MissingHardware skips the test because the machine lacks what. StrictVar does not apply, since nothing can install that.
func MissingHardware(t testing.TB, what string, cause error) {
	t.Helper()
	reason := fmt.Sprintf("needs %s (%v)", what, cause)
	notice(reason)
	t.Skip(reason)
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

// Library requires a C library that the given Debian package provides, and the means to link it.
func Library(t testing.TB, name, debianPackage string) {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil || exec.Command("pkg-config", "--exists", name).Run() != nil {
		Missing(t, "the C library "+name, "apt-get install "+debianPackage+" pkg-config gcc")
	}
}

// Installed returns a program of the conda-forge package whose prefix a variable holds.
func Installed(t testing.TB, variable, name, condaPackage string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		Missing(t, name, "install conda-forge's "+condaPackage+" and set "+variable+" to its prefix")
	}
	return filepath.Join(os.Getenv(variable), "bin", name)
}

// Root requires the superuser.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root", "run the test with sudo")
	}
}
