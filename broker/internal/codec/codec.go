// Package codec is the byte form of stored records: varints, and strings of any
// bytes after their length. Reading shares memory with the record, so a stored
// payload is never copied. It knows nothing of what the fields mean.
package codec

import (
	"encoding/binary"
	"errors"
	"time"
)

// A Writer builds one record at a time, and reuses its buffer for the next.
type Writer struct{ buf []byte }

// Uint adds a number that is never negative.
func (w *Writer) Uint(n uint64) { w.buf = binary.AppendUvarint(w.buf, n) }

// Int adds a number of either sign.
func (w *Writer) Int(n int64) { w.buf = binary.AppendVarint(w.buf, n) }

// Bool adds a flag.
func (w *Writer) Bool(b bool) {
	if b {
		w.Uint(1)
	} else {
		w.Uint(0)
	}
}

// Time adds a time to the microsecond, or the zero time.
func (w *Writer) Time(t time.Time) {
	if t.IsZero() {
		w.Int(0)
	} else {
		w.Int(t.UnixMicro())
	}
}

// Text adds a string.
func (w *Writer) Text(s string) {
	w.Uint(uint64(len(s)))
	w.buf = append(w.buf, s...)
}

// List adds strings after their count.
func (w *Writer) List(list []string) {
	w.Uint(uint64(len(list)))
	for _, s := range list {
		w.Text(s)
	}
}

// Finish returns the record, and starts the next.
func (w *Writer) Finish() string {
	record := string(w.buf)
	w.buf = w.buf[:0]
	return record
}

// A Reader takes the fields of a record in order. Past a fault it gives zeros.
type Reader struct {
	rest   string
	faulty bool
}

// Read starts at the first field of a record.
func Read(record string) Reader { return Reader{rest: record} }

// Uint takes what [Writer.Uint] added.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		*r = Reader{faulty: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int takes what [Writer.Int] added.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Bool takes what [Writer.Bool] added.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Time takes what [Writer.Time] added.
func (r *Reader) Time() time.Time {
	if micros := r.Int(); micros != 0 {
		return time.UnixMicro(micros).UTC()
	}
	return time.Time{}
}

// Count takes the number of the items that follow, each of at least one byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		*r = Reader{faulty: true}
		return 0
	}
	return int(n)
}

// Text takes what [Writer.Text] added.
func (r *Reader) Text() string {
	n := r.Count()
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

// List takes what [Writer.List] added, and appends it to list.
func (r *Reader) List(list []string) []string {
	for range r.Count() {
		list = append(list, r.Text())
	}
	return list
}

// SkipList passes over what [Writer.List] added.
func (r *Reader) SkipList() {
	for range r.Count() {
		r.Text()
	}
}

// Rest returns the fields that are left.
func (r *Reader) Rest() string { return r.rest }

// Err says whether the record ended before the fields that were taken.
func (r *Reader) Err() error {
	if r.faulty {
		return errors.New("the record ends too early")
	}
	return nil
}
