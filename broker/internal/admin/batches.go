package admin

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/catalog"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// mostAtOnce bounds a page of batches, and the jobs of a graph.
const mostAtOnce = 1000

func (s *Server) listBatches(r *http.Request) (none api.BatchPage, err error) {
	limit, limitErr := pageLimit(r, mostAtOnce)
	live, before, cursorErr := pairCursor(r)
	if err := cmp.Or(limitErr, cursorErr); err != nil {
		return none, err
	}
	c, err := s.catalog(r.Context())
	if err != nil {
		return none, err
	}
	batches, next, err := c.Batches(r.Context(), catalog.BatchCursor{Live: int(min(live, 1<<30)), Before: before}, limit)
	return api.BatchPage{Batches: orEmpty(batches), Next: nextPair(int64(next.Live), next.Before)}, err
}

// ofBatch serves a question about the batch in the path.
func ofBatch[T any](s *Server, read func(c catalog.Catalog, r *http.Request, name string) (T, error)) action {
	return answer(func(r *http.Request) (none T, err error) {
		c, err := s.catalog(r.Context())
		if err != nil {
			return none, err
		}
		return read(c, r, named(r, "name"))
	})
}

func batchCounts(c catalog.Catalog, r *http.Request, name string) (api.Batch, error) {
	return c.Batch(r.Context(), name)
}

func (s *Server) batchSummary(c catalog.Catalog, r *http.Request, name string) (api.BatchSummary, error) {
	if err := enter(r.Context(), s.reading.passes); err != nil {
		return api.BatchSummary{}, err
	}
	defer leave(s.reading.passes)
	return c.Summary(r.Context(), name)
}

func batchGraph(c catalog.Catalog, r *http.Request, name string) (api.BatchGraph, error) {
	limit, err := pageLimit(r, mostAtOnce)
	if err != nil {
		return api.BatchGraph{}, err
	}
	return c.Graph(r.Context(), name, limit)
}

func (s *Server) openResults(r *http.Request, format api.Format) (*catalog.Table, error) {
	f, err := listFilter(r)
	if err := cmp.Or(err, oneOf("format", format, api.CSV, api.JSONLines)); err != nil {
		return nil, err
	}
	c, err := s.catalog(r.Context())
	if err != nil {
		return nil, err
	}
	if err := enter(r.Context(), s.reading.passes); err != nil {
		return nil, err
	}
	defer leave(s.reading.passes)
	return c.Results(r.Context(), f, &s.reading.rows)
}

func (s *Server) results(w http.ResponseWriter, r *http.Request) error {
	format := cmp.Or(api.Format(r.URL.Query().Get("format")), api.JSONLines)
	table, err := s.openResults(r, format)
	if err != nil {
		return err
	}
	defer table.Close()
	name := strings.NewReplacer("/", "_", `\`, "_").Replace(fmt.Sprintf("%.100s.%s", cmp.Or(r.URL.Query().Get("batch"), "results"), format))
	h := w.Header()
	h.Set("Content-Type", map[api.Format]string{api.CSV: "text/csv; charset=utf-8", api.JSONLines: "application/jsonl"}[format])
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	h.Set("Evalbroker-Rows", strconv.Itoa(table.Rows()))
	h.Set("Evalbroker-Forgotten", strconv.Itoa(table.Forgotten))
	sent := &countingWriter{to: w}
	err = table.Write(r.Context(), sent, format)
	if err != nil && sent.bytes > 0 {
		s.log.Warn().Err(err).Str("from", r.RemoteAddr).Msg("a table of results broke off")
		panic(http.ErrAbortHandler) // A clean end would pass a part of the table for the whole.
	}
	if err != nil {
		h.Del("Content-Disposition")
	}
	return err
}
