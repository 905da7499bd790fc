package offload

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// maxLine bounds what one side reads from the other at a time.
const maxLine = 32 << 20

// A Channel is either end of a session. It carries a JSON value on each line, and heartbeats as empty lines. One
// goroutine may receive, and any number may send.
type Channel struct {
	conn    io.ReadWriteCloser
	in      *bufio.Reader
	sending sync.Mutex
}

// NewChannel returns a channel over conn.
func NewChannel(conn io.ReadWriteCloser) *Channel {
	return &Channel{conn: conn, in: bufio.NewReader(conn)}
}

// Send sends a value.
func (c *Channel) Send(v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return c.SendLine(append(line, '\n'))
}

// SendLine sends what ReceiveLine has returned.
func (c *Channel) SendLine(line []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err := c.conn.Write(line)
	return err
}

// Receive reads the next value.
func (c *Channel) Receive(v any) error {
	for {
		line, err := c.ReceiveLine()
		if err != nil {
			return err
		}
		if string(line) != heartbeat {
			return json.Unmarshal(line, v)
		}
	}
}

// ReceiveLine returns the next value or heartbeat as it was sent.
func (c *Channel) ReceiveLine() (line []byte, err error) {
	for len(line) < maxLine {
		part, err := c.in.ReadSlice('\n')
		line = append(line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, fmt.Errorf("a message has more than %d bytes", maxLine)
}

// ReceiveBytes copies the n bytes that come next to w.
func (c *Channel) ReceiveBytes(w io.Writer, n int64) error {
	_, err := io.CopyN(w, c.in, n)
	return err
}
