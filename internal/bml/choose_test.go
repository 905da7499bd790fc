package bml

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

var untagged = []btl.Factory{{Name: "self", Reach: btl.SameProcess}, {Name: "sm", Reach: btl.SameHost}, {Name: "tcp"}}

func TestChoose(t *testing.T) {
	// A star marks a transport that was requested.
	for list, want := range map[string]string{
		"": "self sm tcp", "tcp": "self tcp*", "tcp, sm": "self sm* tcp*", "self": "self*",
		"^sm": "self tcp", "^sm,tcp": "self", "^self": "self sm tcp", "^ucx": "self sm tcp",
	} {
		choices, err := choose(settings.Values{settings.BTL: list}, untagged, false)
		require.NoError(t, err, list)
		var got []string
		for _, c := range choices {
			got = append(got, c.Name+map[bool]string{true: "*"}[c.requested])
		}
		assert.Equal(t, want, strings.Join(got, " "), list)
	}
}

func TestChooseRefuses(t *testing.T) {
	for list, want := range map[string]string{
		"tpc":          `unknown transport "tpc" in "tpc": this program has self, sm, tcp`,
		"^tpc":         `unknown transport "tpc"`,
		"tcp,^sm":      `unknown transport "^sm"`,
		"self,ucx,tcp": "build it with cgo and -tags ucx",
	} {
		values := settings.Values{settings.BTL: list}
		_, err := choose(values, untagged, false)
		assert.ErrorContains(t, err, want)
		_, err = choose(values, untagged, true)
		assert.NoError(t, err, "a worker may lack the program's transports")
	}
}
