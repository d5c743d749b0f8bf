package logs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// A stream's file is a header, the head and then the ring. The head is the start of the
// stream. The ring holds its latest bytes, and the gap between the two is left out.
type header struct {
	Magic [8]byte
	Half  int64 // the most bytes in the head, and in the ring
	Head  int64 // bytes in the head
	Base  int64 // the stream's offset that was written to the ring's first byte first
	Tail  int64 // the stream's offset of the oldest byte in the ring
	End   int64 // the length of the whole stream
	Final bool
}

var (
	magic      = [8]byte{'e', 'v', 'a', 'l', 'l', 'o', 'g', '1'}
	headerSize = int64(binary.Size(header{}))
)

// A stream is the open file of an attempt's standard output or error.
type stream struct {
	header
	file *os.File
}

// openStream takes an empty file for a new stream, which keeps half bytes of each end.
func openStream(path string, flag int, half int64) (*stream, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	s := &stream{file: file}
	err = binary.Read(file, binary.BigEndian, &s.header)
	switch {
	case errors.Is(err, io.EOF):
		s.header = header{Magic: magic, Half: half}
	case err != nil || !s.sound():
		return nil, errors.Join(fmt.Errorf("the log %s is damaged", path), err, file.Close())
	}
	return s, nil
}

func (h header) sound() bool {
	return h.Magic == magic && h.Half > 0 && 0 <= h.Head && h.Head <= h.Base && h.Base <= h.Tail && h.Tail <= h.End
}

func (s *stream) writeHeader() error {
	return binary.Write(io.NewOffsetWriter(s.file, 0), binary.BigEndian, s.header)
}

// append adds the part of a chunk that is new. The header in the file never covers a
// byte that is being written, so a broker that is killed leaves a true log.
func (s *stream) append(offset int64, data []byte, final bool) error {
	if known := s.End - offset; known > 0 {
		offset, data = s.End, data[min(known, int64(len(data))):]
	}
	if s.End == 0 {
		if err := s.writeHeader(); err != nil {
			return err
		}
	}
	if offset == s.Head && s.Head < s.Half {
		n := min(s.Half-s.Head, int64(len(data)))
		if _, err := s.file.WriteAt(data[:n], headerSize+s.Head); err != nil {
			return err
		}
		offset, data = offset+n, data[n:]
		s.Head, s.Base, s.Tail, s.End = offset, offset, offset, offset
	}
	if err := s.appendToRing(offset, data); err != nil {
		return err
	}
	s.Final = s.Final || final
	return s.writeHeader()
}

func (s *stream) appendToRing(offset int64, data []byte) error {
	if excess := int64(len(data)) - s.Half; excess > 0 {
		offset, data = offset+excess, data[excess:]
	}
	before := s.Tail
	if offset > s.End {
		s.Base, s.Tail, s.End = offset, offset, offset
	}
	s.Tail = max(s.Tail, offset+int64(len(data))-s.Half)
	if s.Tail != before {
		if err := s.writeHeader(); err != nil {
			return err
		}
	}
	for len(data) > 0 {
		at, room := s.inRing(s.End)
		n, err := s.file.WriteAt(data[:min(room, int64(len(data)))], at)
		if err != nil {
			return err
		}
		s.End, data = s.End+int64(n), data[n:]
	}
	return nil
}

// inRing returns where an offset of the stream lies in the file, and the bytes from there to the ring's end.
func (s *stream) inRing(offset int64) (at, room int64) {
	position := (offset - s.Base) % s.Half
	return headerSize + s.Head + position, s.Half - position
}

// read returns the next piece from an offset.
func (s *stream) read(offset int64) (Piece, error) {
	const most = 256 << 10
	p := Piece{Next: offset, End: s.End, Final: s.Final}
	at, length := headerSize+offset, s.Head-offset
	if offset >= s.Head {
		p.Gap = max(s.Tail-offset, 0)
		p.Next += p.Gap
		at, length = s.inRing(p.Next)
		length = max(min(length, s.End-p.Next), 0)
	}
	p.Data = make([]byte, min(length, most))
	p.Next += int64(len(p.Data))
	_, err := s.file.ReadAt(p.Data, at)
	return p, err
}
