package tcp

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// The handshake: the dialler sends a greeting; the listener answers with its own
// and a proof; the dialler sends its proof. A proof is a MAC, under the job's
// secret, of both greetings. Each has a fresh nonce, so a recording is useless.
const (
	magic = "GORUNTCP"
	// version changes with the framing or any message format above it.
	version = 4
)

type greeting struct {
	Magic    [len(magic)]byte
	Version  uint32
	From, To btl.PeerID
	Nonce    [16]byte
	// The proofs cover TLS like the other fields, so nobody in between can turn it off.
	TLS bool
	// Further says that the dialler wants a lane beside the first connection.
	Further bool
}

var (
	errStranger = errors.New("not a process of this library")
	errOtherJob = errors.New("a process of another job")
	errMixedTLS = errors.New("only one of the two processes has " + settings.TLS + " set: give all the same setting, as gorun --tls does")
)

// An identity is who a module claims to be, with the means to prove it.
type identity struct {
	self   btl.PeerID
	secret [32]byte
	tls    bool
}

func (id *identity) greeting(to btl.PeerID) greeting {
	g := greeting{Magic: [len(magic)]byte([]byte(magic)), Version: version, From: id.self, To: to, TLS: id.tls}
	rand.Read(g.Nonce[:])
	return g
}

func (g greeting) bytes() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, g) // cannot fail for fixed-size fields
	return b
}

func readGreeting(r io.Reader) (greeting, error) {
	var g greeting
	b := make([]byte, binary.Size(g))
	// The magic comes by itself, so that a short foreign request is dropped at once.
	if _, err := io.ReadFull(r, b[:len(magic)]); err != nil {
		return g, err
	}
	if string(b[:len(magic)]) != magic {
		return g, errStranger
	}
	// Another version's greeting may be shorter.
	const fixed = len(magic) + 4
	if _, err := io.ReadFull(r, b[len(magic):fixed]); err != nil {
		return g, err
	}
	if g.Version = binary.LittleEndian.Uint32(b[len(magic):]); g.Version != version {
		return g, nil
	}
	if _, err := io.ReadFull(r, b[fixed:]); err != nil {
		return g, err
	}
	_, err := binary.Decode(b, binary.LittleEndian, &g)
	return g, err
}

func (id *identity) proof(role string, dialler, listener greeting) []byte {
	mac := hmac.New(sha256.New, id.secret[:])
	mac.Write([]byte(role))
	mac.Write(dialler.bytes())
	mac.Write(listener.bytes())
	return mac.Sum(nil)
}

func expectProof(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return errOtherJob
	}
	return nil
}

// call is the dialler's side of the handshake.
func (id *identity) call(rw io.ReadWriter, peer btl.PeerID, further bool) error {
	mine := id.greeting(peer)
	mine.Further = further
	if _, err := rw.Write(mine.bytes()); err != nil {
		return err
	}
	theirs, err := readGreeting(rw)
	if err != nil {
		return err
	}
	if theirs.Version != version {
		return fmt.Errorf("it speaks protocol version %d, this program %d: build both with the same release", theirs.Version, version)
	}
	if err := expectProof(rw, id.proof("listener", mine, theirs)); err != nil {
		return err
	}
	if theirs.From != peer {
		return fmt.Errorf("process %d of this job answered, not %d", theirs.From, peer)
	}
	if _, err := rw.Write(id.proof("dialler", mine, theirs)); err != nil {
		return err
	}
	return id.agrees(theirs)
}

// answer is the listener's side of the handshake. It returns the caller's greeting.
func (id *identity) answer(rw io.ReadWriter) (greeting, error) {
	theirs, err := readGreeting(rw)
	if err != nil {
		return greeting{}, err
	}
	// The answer goes out even to the wrong caller, who learns from it what is wrong.
	mine := id.greeting(theirs.From)
	if _, err := rw.Write(append(mine.bytes(), id.proof("listener", theirs, mine)...)); err != nil {
		return greeting{}, err
	}
	if theirs.Version != version || theirs.To != id.self || theirs.From == id.self {
		return greeting{}, errStranger
	}
	if err := expectProof(rw, id.proof("dialler", theirs, mine)); err != nil {
		return greeting{}, err
	}
	return theirs, id.agrees(theirs)
}

func (id *identity) agrees(theirs greeting) error {
	if theirs.TLS != id.tls {
		return errMixedTLS
	}
	return nil
}
