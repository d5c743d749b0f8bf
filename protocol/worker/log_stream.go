package worker

import "fmt"

// A stream keeps the start and the end of what a job writes to its stdout or its stderr.
// It grows only as far as it is filled.
type stream struct {
	half  int64  // the most bytes of the start, and of the end
	total int64  // bytes written
	head  []byte // the start
	ring  []byte // the end: the byte at position p is at (p - half) % half
}

func (s *stream) write(p []byte) {
	n := min(s.half-int64(len(s.head)), int64(len(p)))
	s.head, s.total, p = append(s.head, p[:n]...), s.total+n, p[n:]
	n = min(s.half-int64(len(s.ring)), int64(len(p)))
	s.ring, s.total, p = append(s.ring, p[:n]...), s.total+n, p[n:]
	for len(p) > 0 {
		copied := copy(s.ring[s.total%s.half:], p)
		s.total, p = s.total+int64(copied), p[copied:]
	}
}

// read returns a copy of at most limit bytes from a position, or from the first position
// after it that is still kept.
func (s *stream) read(from, limit int64) (at int64, chunk []byte) {
	if from < int64(len(s.head)) {
		return from, append(chunk, s.head[from:min(from+limit, int64(len(s.head)))]...)
	}
	at = max(from, s.total-int64(len(s.ring)))
	for next, end := at, min(at+limit, s.total); next < end; next = at + int64(len(chunk)) {
		start := next % s.half
		chunk = append(chunk, s.ring[start:min(start+end-next, s.half)]...)
	}
	return at, chunk
}

// text returns the stream in at most limit bytes, which may not be above half. A longer one
// keeps its start and its end, with a line in the place of the rest.
func (s *stream) text(limit int64) string {
	if s.total <= limit {
		return string(s.head)
	}
	const noteBytes = 100
	part := (limit - noteBytes) / 2
	end := []byte{}
	for from := s.total - part; from < s.total; from = s.total - part + int64(len(end)) {
		_, chunk := s.read(from, part)
		end = append(end, chunk...)
	}
	return fmt.Sprintf("%s\n[%d bytes are left out: the broker has no store for logs]\n%s", s.head[:part], s.total-2*part, end)
}
