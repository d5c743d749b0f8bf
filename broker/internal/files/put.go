package files

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/protocol"
)

const bufferSize = 256 << 10

// An Upload is content on its way into the store.
type Upload struct {
	Content io.Reader
	Sum     string // that it must have; empty for any
	Size    int64  // below 0 if it is not known
	Limit   int64  // the most that it may have, if that is more than files.max_bytes
}

// Put returns once the content is checked and would outlast a power cut. A failure leaves nothing behind.
func (s *Store) Put(ctx context.Context, u Upload) (protocol.Output, error) {
	if s.shelf == nil {
		return protocol.Output{}, ErrNoStore
	}
	if err := s.inventory.Wait(ctx); err != nil {
		return protocol.Output{}, err
	}
	in := &intake{store: s, limit: max(u.Limit, s.cfg.MaxBytes)}
	defer in.close()
	file, err := in.take(ctx, u)
	if isDiskFull(err) {
		err = fmt.Errorf("the broker's disk is full: %w", err)
	}
	s.noteUpload(u.Sum, err)
	if err != nil {
		return protocol.Output{}, err
	}
	s.OnStored(file.Sum)
	return file, nil
}

// An intake is the state of one upload.
type intake struct {
	store    *Store
	limit    int64
	reserved int64
	draft    shelf.Draft // nil for content that is stored already, which is only checked
}

func (in *intake) take(ctx context.Context, u Upload) (file protocol.Output, err error) {
	stored := false
	if u.Sum != "" {
		stored = in.store.Keep(u.Sum)
		defer in.store.Release(u.Sum)
	}
	if !stored {
		if in.draft, err = in.store.shelf.Draft(); err != nil {
			return file, err
		}
	}
	if file, err = in.receive(ctx, u); err != nil {
		return file, err
	}
	if u.Sum != "" && file.Sum != u.Sum {
		return file, fmt.Errorf("%w: its SHA-256 is %s, not %s", ErrChecksum, file.Sum, u.Sum)
	}
	if stored {
		return file, nil
	}
	return file, in.commit(ctx, file)
}

func (in *intake) receive(ctx context.Context, u Upload) (file protocol.Output, err error) {
	if err := in.admit(ctx, u.Size); err != nil {
		return file, err
	}
	hash := startHash()
	defer hash.stop()
	for ended := false; !ended; {
		buffer := hash.buffer()
		n, err := fill(buffer, u.Content)
		ended = errors.Is(err, io.EOF)
		file.Size += int64(n)
		if err != nil && !ended {
			return file, fmt.Errorf("%w after %d bytes: %w", ErrBroken, file.Size, err)
		}
		if err := in.admit(ctx, file.Size); err != nil {
			return file, err
		}
		hash.add(buffer[:n])
		if in.draft == nil {
			continue
		}
		if _, err := in.draft.Write(buffer[:n]); err != nil {
			return file, err
		}
	}
	file.Sum = hash.sum()
	return file, nil
}

// fill is [io.ReadFull], except that it keeps the end of the content apart from a broken connection.
func fill(buffer []byte, from io.Reader) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = from.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}

// admit makes sure that the upload may grow to a size.
func (in *intake) admit(ctx context.Context, size int64) error {
	if size > in.limit {
		return fmt.Errorf("%w: files.max_bytes allows %s (%d bytes)", ErrTooLarge, sizeText(in.limit), in.limit)
	}
	more := shelf.Cost(size) - in.reserved
	if more <= 0 || in.draft == nil {
		return nil
	}
	if err := in.store.reserve(ctx, more); err != nil {
		return err
	}
	in.reserved += more
	return nil
}

// commit holds a reference and waits for any deletion of an earlier copy, which would take the new one.
func (in *intake) commit(ctx context.Context, file protocol.Output) error {
	s := in.store
	var stored bool
	var deleting chan struct{}
	s.change(file.Sum, func(e *entry) {
		e.refs++
		stored, deleting = e.stored, e.deleting
	})
	defer s.Release(file.Sum)
	if stored {
		return nil
	}
	if deleting != nil {
		<-deleting
	}
	if err := in.draft.Commit(ctx, file.Sum); err != nil {
		return err
	}
	if !s.leads() {
		return errDeposed // The next leader may have listed the shelf before this file came.
	}
	s.change(file.Sum, func(e *entry) {
		e.stored, e.size = true, file.Size
		in.unreserve()
	})
	return nil
}

// unreserve needs the store's mu.
func (in *intake) unreserve() {
	in.store.usage.Arriving -= in.reserved
	in.reserved = 0
}

func (in *intake) close() {
	if in.draft != nil {
		in.draft.Close()
	}
	in.store.mu.Lock()
	defer in.store.mu.Unlock()
	in.unreserve()
}
