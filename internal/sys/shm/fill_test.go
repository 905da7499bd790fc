package shm

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheKindOfStoreFollowsAMoveButNotOneOddTrial(t *testing.T) {
	var c StoreChoice
	trials := func(n int, ordinary float64) (nonTemporal bool) {
		for range n {
			c.vote(ordinary, 1)
		}
		return c.nonTemporal()
	}
	const near, even, far = 0.5, 1.1, 2.5
	assert.False(t, c.nonTemporal())
	assert.False(t, trials(200, near))
	assert.False(t, trials(1, far))
	assert.True(t, trials(maxVotes, far))
	assert.True(t, trials(200, far))
	assert.True(t, trials(1, near))
	assert.False(t, trials(maxVotes, even))
}

func TestFillCopiesByEitherStoreAndInTrials(t *testing.T) {
	dst := make([]byte, maxUntimed+200)
	for _, votes := range []int8{-maxVotes, maxVotes} {
		c := StoreChoice{votes: votes}
		for i := range 2 * trialEvery {
			clear(dst)
			src := bytes.Repeat([]byte{byte(i + 1)}, maxUntimed+i)
			c.Fill(dst[7:], src)
			require.Equal(t, src, dst[7:][:len(src)])
			require.Equal(t, len(src), bytes.Count(dst, src[:1]))
		}
	}
}
