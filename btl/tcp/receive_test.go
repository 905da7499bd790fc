package tcp

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A receiver is a module whose connections get their bytes from the test. It keeps the messages with tag 1, and the
// pieces with tag 2.
type receiver struct {
	*testing.T
	conns []*conn
	far   []*net.UnixConn
	got   [][][]byte
	place [][]byte
}

func newReceiver(t *testing.T, peers int) *receiver {
	r := &receiver{T: t, got: make([][][]byte, peers), place: make([][]byte, peers)}
	m := &module{cfg: btl.Config{Router: new(btl.Router), Wake: func() {}}, connector: new(connector)}
	m.cfg.Router.Handle(1, func(from btl.PeerID, msg []byte) error {
		r.got[from] = append(r.got[from], slices.Clone(msg))
		return nil
	})
	m.cfg.Router.HandlePieces(2, r)
	for peer := range btl.PeerID(peers) {
		far, fd, err := sock.Pair()
		require.NoError(t, err)
		t.Cleanup(func() {
			far.Close()
			fd.Close()
		})
		c := newEndpoint(m, peer).home
		c.fd = fd
		r.conns, r.far = append(r.conns, c), append(r.far, far)
	}
	return r
}

func (r *receiver) Place(p btl.Piece) []byte {
	if r.place[p.From] == nil {
		r.place[p.From] = make([]byte, p.Size)
	}
	return r.place[p.From]
}

func (r *receiver) Placed(p btl.Piece) error {
	r.got[p.From], r.place[p.From] = append(r.got[p.From], r.Place(p)), nil
	return nil
}

// feed has a connection receive b, which must fit into a socket.
func (r *receiver) feed(peer int, b []byte) error {
	_, err := r.far[peer].Write(b)
	require.NoError(r, err)
	c := r.conns[peer]
	for more := true; more; {
		more = c.receive() && c.err == nil
	}
	return c.err
}

func TestStreamsThatShareBuffersMayBeCutAnywhere(t *testing.T) {
	const peers = 3
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	r := newReceiver(t, peers)
	streams, sent := make([][]byte, peers), make([][][]byte, peers)
	for i := range 500 * peers {
		tag, header, limit := uint32(1), 0, maxMessage
		if random.IntN(4) == 0 {
			tag, header, limit = 2, btl.PieceHeader, 2*maxMessage
		}
		data, peer := make([]byte, random.IntN(limit+1)>>random.IntN(14)), i%peers
		_, _ = source.Read(data)
		stream := binary.LittleEndian.AppendUint32(streams[peer], tag<<24|uint32(header+len(data)))
		streams[peer], sent[peer] = append(append(stream, make([]byte, header)...), data...), append(sent[peer], data)
	}
	for left := peers; left > 0; {
		peer := random.IntN(peers)
		if n := min(len(streams[peer]), 1+random.IntN(8<<10)>>random.IntN(12)); n > 0 {
			require.NoError(t, r.feed(peer, streams[peer][:n]))
			if streams[peer] = streams[peer][n:]; len(streams[peer]) == 0 {
				left--
			}
		}
	}
	for peer, c := range r.conns {
		assert.True(t, slices.EqualFunc(sent[peer], r.got[peer], slices.Equal), "from %d", peer)
		assert.Nil(t, c.partial)
	}
}
