package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
)

// Size returns the size of a stored file. Asking counts as a use, since whoever asks
// is likely to submit a job with the file in place of uploading it.
func (s *Store) Size(ctx context.Context, sum string) (size int64, err error) {
	if s.shelf == nil {
		return 0, ErrNotFound
	}
	if err := s.inventory.Wait(ctx); err != nil {
		return 0, err
	}
	err = ErrNotFound
	s.change(sum, func(e *entry) {
		if e.stored {
			size, err = e.size, nil
		}
	})
	return size, err
}

// Serve answers a GET or a HEAD of a file. If it returns an error, it has written nothing.
// A later failure ends the connection, so that the peer never gets the whole of a damaged file.
func (s *Store) Serve(w http.ResponseWriter, r *http.Request, sum string) error {
	s.Keep(sum)
	defer s.Release(sum)
	size, err := s.Size(r.Context(), sum)
	if err != nil {
		return err
	}
	var content io.ReadCloser
	if r.Method != http.MethodHead {
		if content, size, err = s.shelf.Open(r.Context(), sum); err != nil {
			return s.checkLoss(r.Context(), sum, err)
		}
		defer content.Close()
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+sum+`"`)
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if content == nil {
		return nil
	}
	if err := CopyChecked(w, content, sum, size); err != nil {
		_ = s.checkLoss(r.Context(), sum, err)
		panic(http.ErrAbortHandler)
	}
	return nil
}

// checkLoss forgets a file that a read has found missing or damaged, so that it can be uploaded again.
func (s *Store) checkLoss(ctx context.Context, sum string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrChecksum) {
		return err
	}
	s.log.Error().Err(err).Str("sha256", sum).Msg("a stored file is lost; jobs that need it fail until it is uploaded again")
	var doomed []string
	s.change(sum, func(e *entry) {
		if e.stored {
			condemn(e)
			doomed = []string{sum}
		}
	})
	s.remove(context.WithoutCancel(ctx), doomed)
	return ErrNotFound
}

// CopyChecked copies a file of a known size. It holds back the last bytes of one that does not match its checksum.
func CopyChecked(to io.Writer, from io.Reader, sum string, size int64) error {
	hash := sha256.New()
	buffer := make([]byte, min(size, bufferSize))
	for left := size; ; {
		part := buffer[:min(left, bufferSize)]
		if _, err := io.ReadFull(from, part); err != nil {
			return fmt.Errorf("reading the file %s: %w", sum, err)
		}
		hash.Write(part)
		left -= int64(len(part))
		if left == 0 && hex.EncodeToString(hash.Sum(nil)) != sum {
			return fmt.Errorf("the file %s: %w", sum, ErrChecksum)
		}
		if _, err := to.Write(part); err != nil || left == 0 {
			return err
		}
	}
}
