package logs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// The reasons for which there is nothing to read.
var (
	ErrNoLog   = errors.New("no log has arrived")
	ErrEvicted = errors.New("the log is gone: it passed logs.max_age, or made room within logs.max_total")
)

// A Chunk is a part of a stream, as a worker sends it.
type Chunk struct {
	Offset int64 // in the whole stream; past its end if the worker skipped a part
	Data   []byte
	Final  bool
}

// Append adds a chunk, of which any part may be known already. After a final one, the
// stream would outlast a power cut, and is in the bucket if there is one.
func (s *Store) Append(ctx context.Context, token protocol.Token, which Stream, chunk Chunk) error {
	if err := s.inventory.Wait(ctx); err != nil {
		return err
	}
	e := s.lock(token, true)
	defer e.mu.Unlock()
	defer func() { s.account(e, time.Now()) }()
	if err := errors.Join(s.opts.Folder.Make(), s.fetch(ctx, e, which)); err != nil {
		return err
	}
	stream, err := s.open(e, which, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer stream.file.Close()
	err = stream.append(chunk.Offset, chunk.Data, chunk.Final)
	f := &e.files[which]
	f.local, f.dirty = true, s.opts.Bucket != nil
	if info, err := stream.file.Stat(); err == nil {
		f.size = info.Size()
	}
	switch {
	case err != nil || !chunk.Final:
		return err
	case f.dirty:
		return s.save(ctx, e, which)
	}
	return errors.Join(stream.file.Sync(), s.opts.Folder.Sync())
}

func (s *Store) open(e *entry, which Stream, flag int) (*stream, error) {
	e.used = time.Now()
	return openStream(s.opts.Folder.Path(fileName(e.token, which)), flag, s.opts.MaxBytes/2)
}

// A Piece is the next part of a stream for a reader.
type Piece struct {
	Gap     int64 // bytes that are left out before Data
	Data    []byte
	Next    int64 // the offset after Data
	End     int64 // of the stream so far
	Final   bool  // the stream will not grow
	Written time.Time
}

// Read returns what follows an offset. Where the attempt has only its other stream, this one is empty.
func (s *Store) Read(ctx context.Context, token protocol.Token, which Stream, offset int64) (Piece, error) {
	none := Piece{Next: offset}
	if err := s.inventory.Wait(ctx); err != nil {
		return none, err
	}
	e := s.lock(token, false)
	if e == nil {
		return none, ErrNoLog
	}
	defer e.mu.Unlock()
	if err := s.fetch(ctx, e, which); err != nil {
		return none, err
	}
	switch {
	case e.files[which].local:
	case e.files[evicted].exists():
		return none, ErrEvicted
	default:
		return none, nil
	}
	stream, err := s.open(e, which, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return none, errors.New("the log's file has been deleted from the broker's disk")
	}
	if err != nil {
		return none, err
	}
	defer stream.file.Close()
	piece, err := stream.read(offset)
	piece.Written = e.written // It changes only under both locks.
	return piece, err
}
