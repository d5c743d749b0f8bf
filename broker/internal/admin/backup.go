package admin

import (
	"io"
	"net/http"
)

// backup takes one at a time, since each is built on the disk first.
func (s *Server) backup(w http.ResponseWriter, r *http.Request) error {
	if _, err := s.leader(r); err != nil {
		return err
	}
	if err := enter(r.Context(), s.backingUp); err != nil {
		return err
	}
	defer leave(s.backingUp)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="evalbroker-backup.db"`)
	sent := &countingWriter{to: w}
	err := s.loop.Backup(r.Context(), sent)
	s.log.Info().Func(callerOf(r.Context()).logName).Str("from", r.RemoteAddr).Int64("bytes", sent.bytes).AnErr("failed", err).Msg("a backup")
	if err != nil && sent.bytes > 0 {
		panic(http.ErrAbortHandler) // A clean end would pass half a backup for a whole one.
	}
	if err != nil {
		w.Header().Del("Content-Disposition")
	}
	return err
}

type countingWriter struct {
	to    io.Writer
	bytes int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.bytes += int64(n)
	return n, err
}
