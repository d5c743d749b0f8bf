package logs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/protocol"
)

// ErrDamaged marks a stream's file whose header is wrong, or that is shorter than its header says.
var ErrDamaged = errors.New("it is damaged")

// Each visits a true copy of every file of every log, also of one that is being written.
func (s *Store) Each(ctx context.Context, visit func(name string, content []byte) error) error {
	if err := s.inventory.Wait(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	tokens := slices.Collect(maps.Keys(s.entries))
	s.mu.Unlock()
	for _, token := range tokens {
		for which := Stdout; which <= evicted; which++ {
			content, err := s.copyOf(ctx, token, which)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err == nil {
				err = visit(fileName(token, which), content)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) copyOf(ctx context.Context, token protocol.Token, which Stream) ([]byte, error) {
	e := s.lock(token, false)
	if e == nil {
		return nil, fs.ErrNotExist
	}
	defer e.mu.Unlock()
	var from shelf.Shelf
	switch f := e.files[which]; {
	case f.local:
		from = s.opts.Folder
	case f.remote:
		from = s.opts.Bucket
	default:
		return nil, fs.ErrNotExist
	}
	content, _, err := from.Open(ctx, fileName(token, which))
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

// CopyChecked copies a file of a log. A log has no checksum, so only its header and its length are checked.
func CopyChecked(to io.Writer, from io.Reader, name string, size int64) error {
	if size == 0 {
		return nil
	}
	var h header
	var start bytes.Buffer
	if size >= headerSize {
		if err := binary.Read(io.TeeReader(from, &start), binary.BigEndian, &h); err != nil {
			return err
		}
	}
	if !h.sound() || size < headerSize+h.Head+min(h.End-h.Base, h.Half) {
		return fmt.Errorf("the log %s: %w", name, ErrDamaged)
	}
	_, err := io.Copy(to, io.MultiReader(&start, from))
	return err
}
