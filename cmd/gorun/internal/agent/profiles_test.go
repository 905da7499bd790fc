package agent

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/trace"
)

func TestProfilesWaitInTheAgentForGorunsDisk(t *testing.T) {
	const hosts, local, size = 1000, 128, 50 << 10
	r, w := io.Pipe()
	line := control.New(r, w) // which receives what it sends
	defer line.Close()
	a := &agent{gorun: line, plan: proto.Plan{Size: hosts * local, Ranks: make([]proto.Rank, local)}}
	for number := range local {
		a.fromRank(&rank{number: number}, boot.Sample{Sample: trace.Sample{Profile: make([]byte, size)}})
	}
	done := false
	a.afterProfiles(func() { done = true })

	// arrived returns the profiles that have been sent since its last call.
	arrived := func() (profiles []proto.Profile) {
		for line.Send(proto.Stop{}); ; {
			m, err := line.Receive(t.Context())
			require.NoError(t, err)
			switch m := m.(type) {
			case proto.Stop:
				return profiles
			case proto.FromRank:
				require.Zero(t, len(m.Message.(boot.Sample).Sample.Profile), "a profile went unpaced")
			case proto.Profile:
				profiles = append(profiles, m)
			}
		}
	}
	for next := 0; next < local; {
		profiles := arrived()
		require.NotEmpty(t, profiles)
		assert.LessOrEqual(t, hosts*(len(profiles)-1)*size, jobProfiles, "what gorun holds")
		assert.Equal(t, next+len(profiles) == local, done)
		for _, p := range profiles {
			assert.Equal(t, []int{next, size}, []int{p.Rank, len(p.Data)})
			a.fromGorun(proto.ProfileTaken{Size: len(p.Data)})
			next++
		}
	}
}
