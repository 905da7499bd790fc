package sm

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
)

// shake recalls a ring at random, and lets its sender have another soon.
func (n *node) shake(random *rand.Rand) {
	if holders := n.grants.holders; len(holders) > 0 && random.IntN(16) == 0 {
		p := holders[random.IntN(len(holders))]
		p.losses = 0
		n.recall(p)
	}
}

// Every node sends bursts to all others, and sleeps whenever it may. Some end halfway, in the middle of a message.
func TestAllSendToAllWhileRingsChangeHandsAndSomeDie(t *testing.T) {
	const size, mortals, bursts = 14, 4, 60
	for seed := range uint64(2) {
		h := newHost(t, size)
		var addresses [size][]byte
		// due holds the number of messages for each pair, and so the plan of bursts.
		var due [size][size]int
		type burst struct{ to, count int }
		var plans [size][]burst
		random := rand.New(rand.NewPCG(seed, 0))
		for from, n := range h.nodes {
			addresses[from], n.grants.limit = n.Address(), from%4
			for i := range bursts {
				b := burst{(from + 1 + random.IntN(size-1)) % size, 1 + random.IntN(300)>>random.IntN(6)}
				if from >= mortals || i < bursts/2 {
					plans[from] = append(plans[from], b)
					due[from][b.to] += b.count
				}
			}
		}
		var running sync.WaitGroup
		var viaRing atomic.Int64
		for self, n := range h.nodes {
			running.Go(func() {
				random := rand.New(rand.NewPCG(seed, uint64(self)+1))
				var ep *endpoint
				for _, b := range plans[self] {
					connected, err := n.Connect(btl.Peer{ID: btl.PeerID(b.to), Address: addresses[b.to]})
					if !assert.NoError(t, err) {
						return
					}
					ep = connected.(*endpoint)
					for range b.count {
						size := randomSize(random)
						sent := false
						if !assert.True(t, n.await(func() bool { sent = sent || n.trySend(ep, size); return sent }), "%d gets no room at %d", self, b.to) {
							return
						}
						if ep.onRing {
							viaRing.Add(1)
						}
						n.Poll()
						n.shake(random)
					}
				}
				if self < mortals {
					n.build(ep, 1000)
					assert.NoError(t, n.Close())
					return
				}
				assert.True(t, n.await(func() bool {
					n.shake(random)
					for from := range btl.PeerID(size) {
						if from >= mortals && n.got[from] < due[from][self] || from < mortals && due[from][self] > 0 && n.lost[from] == nil {
							return false
						}
					}
					return true
				}), "%d has only %v", self, n.got)
			})
		}
		running.Wait()
		assert.Positive(t, viaRing.Load())
		for self := mortals; self < size; self++ {
			for from := range btl.PeerID(size) {
				n := h.nodes[self]
				if from >= mortals {
					assert.NoError(t, n.lost[from])
				}
				assert.Equal(t, due[from][self], n.got[from], "seed %d, from %d to %d", seed, from, self)
			}
		}
	}
}

// senderVariable makes the test's executable a sender that floods a receiver.
const senderVariable = "SM_TEST_SENDER"

// runSender stops itself between Reserve and Commit of the message whose number its task gives.
func runSender(task string) {
	var id btl.PeerID
	var address []byte
	var stopAt int
	_, err := fmt.Sscanf(task, "%d %x %d", &id, &address, &stopAt)
	n, openErr := openNode(id)
	if err != nil || openErr != nil {
		panic(fmt.Sprint(err, openErr))
	}
	connected, err := n.Connect(btl.Peer{ID: 0, Address: address})
	if err != nil {
		panic(err)
	}
	ep, random := connected.(*endpoint), rand.New(rand.NewPCG(uint64(id), 0))
	for len(n.lost) == 0 {
		size, built := randomSize(random), false
		if !n.await(func() bool { built = built || n.build(ep, size); return built }) {
			panic("no wake-up")
		}
		if n.sent[0] == stopAt {
			fmt.Println("reserved")
			_, _ = os.Stdin.Read(make([]byte, 1)) // until it is killed, or the test ends
			break
		}
		n.commit(ep)
		n.Poll()
	}
	os.Exit(0)
}

func TestSendersThatAreStoppedOrKilledAnywhereHoldUpNoOther(t *testing.T) {
	const senders, rounds = 8, 60
	// Three stay in the middle of a message: before their greeting is answered, and soon and long after.
	stopAt := map[btl.PeerID]int{1: 0, 2: 5, 3: 500}
	h := newHost(t, 1)
	n, random := h.nodes[0], rand.New(rand.NewPCG(7, 8))
	n.grants.limit = 3
	processes := map[btl.PeerID]*os.Process{}
	for id := btl.PeerID(1); id <= senders; id++ {
		at, stays := stopAt[id]
		if !stays {
			at = -1
		}
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprintf("%s=%d %x %d", senderVariable, id, n.Address(), at)), os.Stderr
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		processes[id] = cmd.Process
		h.await(0, func() bool { return n.got[id] >= max(at, 0) && (stays || n.got[id] > 0) })
		if stays {
			_, err = bufio.NewReader(out).ReadString('\n')
			require.NoError(t, err)
		}
	}
	// advance waits for more messages from a sender than can have been under way.
	advance := func(id btl.PeerID) {
		goal := n.got[id] + 2*maxHeld
		h.await(0, func() bool { n.shake(random); return n.got[id] >= goal })
	}
	flooders := senders - len(stopAt)
	signalAllBut := func(spared btl.PeerID, signal os.Signal) {
		for id := btl.PeerID(len(stopAt)) + 1; id <= senders; id++ {
			if id != spared {
				require.NoError(t, processes[id].Signal(signal))
			}
		}
	}
	for range rounds {
		spared := btl.PeerID(senders - random.IntN(flooders))
		signalAllBut(spared, syscall.SIGSTOP)
		advance(spared)
		signalAllBut(spared, syscall.SIGCONT)
	}
	require.Empty(t, n.lost)
	for id := btl.PeerID(1); id <= senders; id++ {
		advance(senders)
		require.NoError(t, processes[id].Kill())
		h.await(0, func() bool { return n.lost[id] != nil })
		require.ErrorIs(t, n.lost[id], errHungUp)
		assert.False(t, n.peers[id].view.mapped())
		if at, stays := stopAt[id]; stays {
			assert.Equal(t, at, n.got[id])
		}
	}
	assert.Empty(t, n.in)
	assert.Empty(t, n.grants.holders)
}
