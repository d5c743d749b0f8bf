//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

// zmtp is a connection with the NULL mechanism (ZeroMQ RFC 23).
type zmtp struct {
	link
	bundles
	data []byte // scratch for receive
	ends []int
}

const flagMore, flagLong, flagCommand = 1, 2, 4

func dialZMTP(ctx context.Context, port int) (*zmtp, error) {
	l, err := dial(ctx, port)
	if err != nil {
		return nil, err
	}
	z := &zmtp{link: l}
	return z, z.greet(property("Socket-Type", "DEALER"))
}

func property(name, value string) string {
	return string(binary.BigEndian.AppendUint32(append([]byte{byte(len(name))}, name...), uint32(len(value)))) + value
}

func (z *zmtp) greet(properties string) error {
	greeting := [64]byte{0: 0xff, 9: 0x7f, 10: 3, 12: 'N', 'U', 'L', 'L'}
	z.write(string(greeting[:]))
	if err := z.flush(); err != nil {
		return err
	}
	if _, err := io.ReadFull(z.r, greeting[:]); err != nil {
		return err
	}
	z.frame(flagCommand, "\x05READY"+properties)
	if err := z.flush(); err != nil {
		return err
	}
	_, err := z.receive()
	return err
}

func (z *zmtp) frame(flags byte, data string) {
	head := append(z.w.AvailableBuffer(), flags, byte(len(data)))
	if len(data) > math.MaxUint8 {
		head = binary.BigEndian.AppendUint64(append(head[:0], flags|flagLong), uint64(len(data)))
	}
	_, _ = z.w.Write(head)
	z.write(data)
}

func (z *zmtp) sendPlain(frames []string) {
	last := len(frames) - 1
	for _, f := range frames[:last] {
		z.frame(flagMore, f)
	}
	z.frame(0, frames[last])
}

func (z *zmtp) receivePlain() ([]string, error) {
	z.data, z.ends = z.data[:0], z.ends[:0]
	for more := true; more; {
		var err error
		if more, err = z.readFrame(); err != nil {
			return nil, err
		}
		z.ends = append(z.ends, len(z.data))
	}
	message, text, start := make([]string, len(z.ends)), string(z.data), 0
	for i, end := range z.ends {
		message[i], start = text[start:end], end
	}
	return message, nil
}

// readFrame appends a frame to z.data.
func (z *zmtp) readFrame() (more bool, err error) {
	head, err := z.r.Peek(2)
	if err != nil {
		return false, err
	}
	flags, size := head[0], int(head[1])
	if flags&flagLong != 0 {
		if head, err = z.r.Peek(9); err != nil {
			return false, err
		}
		size = int(binary.BigEndian.Uint64(head[1:]))
	}
	_, _ = z.r.Discard(len(head)) // it is in the buffer
	start := len(z.data)
	z.data = slices.Grow(z.data, size)[:start+size]
	_, err = io.ReadFull(z.r, z.data[start:])
	return flags&flagMore != 0, err
}

func (z *zmtp) expect(command string) ([]string, error) {
	message, err := z.receive()
	if err == nil && message[0] != command {
		err = fmt.Errorf("want %s, got %q", command, message)
	}
	return message, err
}

// ask sends a command of one frame, and returns the answer.
func (z *zmtp) ask(command, answer string) ([]string, error) {
	z.send(command)
	if err := z.flush(); err != nil {
		return nil, err
	}
	return z.expect(answer)
}
