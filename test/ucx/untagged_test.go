//go:build !(ucx && cgo && linux)

package ucx_test

import (
	"testing"

	"github.com/gorun-hpc/mpi/internal/testenv"
)

func TestUCX(t *testing.T) {
	testenv.Missing(t, "Linux, cgo and the tag ucx", "apt-get install libucx-dev pkg-config; go test -tags ucx")
}
