package archive

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// large is the size from which a payload or a result is kept apart from what a list reads.
	large = 2 << 10
	// listedMessage bounds each message in the short form of a status. With the note of its cut, it fits in a list.
	listedMessage = 900
	// rowBytes is about what a row and its index entries take on disk beyond their values.
	rowBytes = 160
)

var runColumns = []string{
	"seq", "finished", "bytes", "id", "class", "priority", "failure", "tenant", "batch", "result_rank",
	"request", "status", "progress", "long_request", "long_status",
}

// appendRow adds a whole run's values for runColumns, and sets its bytes.
func appendRow(values []any, r *Run) []any {
	var priority, failure, rank any
	if r.Priority != 0 {
		priority = int64(r.Priority)
	}
	if r.Outcome.State != records.Succeeded {
		failure = int64(r.Outcome.State)
	}
	request, longRequest := string(r.Request), ""
	if len(request) > large {
		if short := string(r.Request.WithoutPayload()); len(request)-len(short) > large {
			request, longRequest = short, request
		}
	}
	status, longStatus := r.Status, ""
	if len(status) > large {
		if short := slim(*r.Outcome).Encoded(); len(status)-len(short) > large {
			status, longStatus = short, status
			rank = -int64(bits.Len(uint(len(longStatus))) / 2) // the largest first, in steps of four
		}
	}
	id := idKey(r.Request.ID())
	r.bytes = int64(rowBytes + 2*len(id) + len(r.Class) + 3*len(r.Tenant) + 3*len(r.Batch) +
		len(request) + len(status) + len(r.Progress) + len(longRequest) + len(longStatus))
	return append(values, int64(r.Seq), r.Outcome.Finished.UnixMicro(), r.bytes, id, orNull(r.Class), priority, failure,
		orNull(r.Tenant), orNull(r.Batch), rank,
		seal(r.Seq, request), seal(r.Seq, status), seal(r.Seq, r.Progress), seal(r.Seq, longRequest), seal(r.Seq, longStatus))
}

// slim returns a status without its result and inline logs, and with its messages cut.
func slim(s records.Status) *records.Status {
	s.Slim, s.Result, s.Message = true, "", clip.Noted(s.Message, listedMessage, "in this list")
	s.Attempts = slices.Clone(s.Attempts)
	for i := range s.Attempts {
		a := &s.Attempts[i]
		a.Message = clip.Noted(a.Message, listedMessage, "in this list")
		if a.Process != nil {
			a.Process = &records.Process{Usage: a.Usage(), Log: protocol.Log{Uploaded: a.Log().Uploaded}}
		}
	}
	return &s
}

// idKey is an ID as it is indexed. The end of a long one is hashed, since PostgreSQL bounds an index entry.
func idKey(id string) []byte {
	if len(id) <= keyPrefix {
		return []byte(id)
	}
	sum := sha256.Sum256([]byte(id))
	return append([]byte(id[:keyPrefix]), sum[:]...)
}

const keyPrefix = 256

// shortName bounds the name of a tenant or a batch in the same way, but leaves it readable. A name
// that it has bounded stays as it is.
func shortName(name string) string {
	const longest = 1024
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s…%x", clip.To(name, longest/2), sha256.Sum256([]byte(name)))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal appends a checksum that also ties the value to its run. An empty value is NULL.
func seal(seq uint64, value string) any {
	if value == "" {
		return nil
	}
	b := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return binary.BigEndian.AppendUint32(b, crc32.Update(uint32(seq), castagnoli, b))
}

func unseal(seq uint64, b []byte) (string, error) {
	if len(b) == 0 {
		return "", nil
	}
	end := len(b) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(b[end:]) != crc32.Update(uint32(seq), castagnoli, b[:end]) {
		return "", damaged(seq)
	}
	return string(b[:end]), nil
}

func damaged(seq uint64) error {
	return damage(fmt.Sprintf("the finished run %d fails its checksum", seq))
}

// A row is where the columns of a run are scanned to.
type row struct {
	seq, finished, bytes      int64
	priority                  sql.NullInt64
	class, tenant, batch      []byte
	request, status, progress []byte
	payloadOmitted            bool
}

// The two ways to read a run. Both are scanned to [row.places].
const (
	commonSQL = `SELECT seq, finished, bytes, priority, class, tenant, batch, `
	shortSQL  = commonSQL + `request, status, CAST(NULL AS BLOB), length(long_request) IS NOT NULL`
	wholeSQL  = commonSQL + `coalesce(long_request, request), coalesce(long_status, status), progress, FALSE`
)

func (w *row) places() []any {
	return []any{&w.seq, &w.finished, &w.bytes, &w.priority, &w.class, &w.tenant, &w.batch, &w.request, &w.status, &w.progress, &w.payloadOmitted}
}

// run decodes the row. If that is damaged, the run has all but its request, status and progress.
func (w *row) run() (Run, error) {
	seq := uint64(w.seq)
	r := Run{PayloadOmitted: w.payloadOmitted, bytes: w.bytes, Finished: records.Finished{
		Seq: seq, Class: string(w.class), Tenant: string(w.tenant), Batch: string(w.batch), Priority: int(w.priority.Int64),
	}}
	request, requestErr := unseal(seq, w.request)
	status, statusErr := unseal(seq, w.status)
	progress, progressErr := unseal(seq, w.progress)
	outcome, decodeErr := records.DecodeStatus(status)
	if errors.Join(requestErr, statusErr, progressErr, decodeErr, records.Request(request).Check()) != nil {
		return r, damaged(seq)
	}
	r.Request, r.Status, r.Progress, r.Outcome = records.Request(request), status, progress, outcome
	return r, nil
}

// readRuns returns the rows of a query that begins with shortSQL or wholeSQL.
func readRuns(s session, query string, args ...any) (runs []Run, err error) {
	var w row
	err = s.each(query, args, w.places(), func() error {
		r, err := w.run()
		runs = append(runs, r)
		return err
	})
	return runs, err
}

// statusIn decodes a stored status, or returns nil if it is damaged.
func statusIn(seq uint64, sealed []byte) *records.Status {
	text, _ := unseal(seq, sealed)
	status, err := records.DecodeStatus(text)
	if err != nil {
		return nil
	}
	return status
}

// ran returns how long a run's attempts took in all. The status may be nil.
func ran(s *records.Status) (total time.Duration) {
	for i := 0; s != nil && i < len(s.Attempts); i++ {
		if a := &s.Attempts[i]; a.Ended.After(a.Started) {
			total += a.Ended.Sub(a.Started).Truncate(time.Microsecond)
		}
	}
	return total
}

// earlier returns the IDs that a job comes after, each once.
func earlier(request records.Request, buffer []string) (ids []string) {
	for _, header := range request.Meant(buffer) {
		if option, id := protocol.FindOption(header); option != nil && (option.Name == "after" || option.Name == "after_any") {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
