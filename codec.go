package mpi

import (
	"bytes"
	"encoding/gob"
	"reflect"

	"github.com/gorun-hpc/mpi/device"
)

// A Codec turns Go values, pointers and all, into bytes and back, for [SendValue] and its like. The
// methods are those of package encoding/json, are given a pointer, and may be called concurrently.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// SetCodec sets the codec of this rank's later calls on c, and on the communicators that it derives
// from c later. All ranks must use the same. The default, which nil restores, is encoding/gob.
func (c *Comm) SetCodec(codec Codec) {
	if c.valid() {
		c.core().SetCodec(codec)
	}
}

func (c *Comm) codecOrGob() Codec {
	var codec Codec = gobCodec{}
	if c.valid() {
		if own := c.core().Codec(); own != nil {
			codec = own
		}
	}
	if device.Any() {
		return hostCodec{codec}
	}
	return codec
}

// gobCodec makes each message a stream of its own, so that messages can be received in any order.
type gobCodec struct{}

// nilPointer stands for a value that is a nil pointer, which gob has no form for. No stream is this short.
const nilPointer = "\x00"

func (gobCodec) Marshal(v any) ([]byte, error) {
	if value := reflect.ValueOf(v).Elem(); value.Kind() == reflect.Pointer && value.IsNil() {
		return []byte(nilPointer), nil
	}
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(v)
	return b.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, v any) error {
	if string(data) == nilPointer {
		return nil
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(v)
}
