// Package join connects goruns that something else has started on several hosts. Its channel is TCP under TLS, and
// admits only those who hold a shared secret. Package job runs agents over it, where it would otherwise use ssh.
package join

import (
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// maxGreeting bounds the bytes of an encoded Greeting.
const maxGreeting = 64 << 10

// ErrOtherSecret says that the two ends of a connection do not hold the same secret.
var ErrOtherSecret = errors.New("the other side has another secret")

// A Channel is what both ends must know.
type Channel struct {
	// Secret must be too long to guess, because anyone who has connected once can test guesses offline.
	Secret []byte
	// Timeout is how long the link may be cut.
	Timeout time.Duration
}

func (ch Channel) tlsConfig() (*tls.Config, error) {
	return sock.PinnedTLS(ch.Secret, "gorun join channel", ErrOtherSecret)
}

// A Greeting says who calls. It travels as JSON, so that goruns of any two releases can tell that they differ.
type Greeting struct {
	// Node is the caller's number among the job's hosts.
	Node int
	// Name is its host's name.
	Name string
	// Platform is filled in by Dial.
	Platform program.Platform
	// Member is set by a gorun that asks for its seat in a job, as opposed to a call that carries an agent.
	Member *Application
}

// A Conn is a connection whose ends have both proved that they hold the secret.
type Conn struct {
	*tls.Conn
	// Greeting is the caller's.
	Greeting Greeting

	timeout time.Duration
}

// greet sends the greeting, and waits until the listener has taken it.
func (c *Conn) greet() error {
	text, err := json.Marshal(c.Greeting)
	if err != nil {
		return err
	}
	if _, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)); err != nil {
		return err
	}
	_, err = io.ReadFull(c, make([]byte, 1))
	return err
}

// hear is the listener's side of greet.
func (c *Conn) hear() error {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxGreeting {
		return fmt.Errorf("a greeting of %d bytes", size)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(c, text); err != nil {
		return err
	}
	if err := json.Unmarshal(text, &c.Greeting); err != nil {
		return err
	}
	_, err := c.Write([]byte{0})
	return err
}
