package admin

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/protocol"
)

// Stores are the files and the logs of one term as the leader. Their bytes never pass through the loop.
type Stores struct {
	Files *files.Store
	Logs  *logs.Store
}

// UseStores names the stores of a term that begins, or nil when it has ended.
func (s *Server) UseStores(stores *Stores) { s.stores.Store(stores) }

func (s *Server) leaderStores(r *http.Request) (*Stores, error) {
	if _, err := s.leader(r); err != nil {
		return nil, err
	}
	if stores := s.stores.Load(); stores != nil {
		return stores, nil
	}
	return nil, httpError(http.StatusServiceUnavailable, "this broker is starting or stopping")
}

// sumInPath takes a checksum with or without its prefix. It is empty on a route that has none.
func sumInPath(r *http.Request) (string, error) {
	text := r.PathValue("sha256")
	sum := strings.TrimPrefix(strings.ToLower(text), protocol.SumPrefix)
	if text != "" && !files.IsSum(sum) {
		return "", invalid("want a SHA-256 of 64 hex digits, not %.80q", text)
	}
	return sum, nil
}

func (s *Server) putFile(w http.ResponseWriter, r *http.Request) error {
	sum, err := sumInPath(r)
	if err != nil {
		return err
	}
	stores, err := s.leaderStores(r)
	if err != nil {
		return err
	}
	if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/form-data") {
		return invalid("send the file itself as the body, not a form: use curl -T FILE or --data-binary @FILE, not -F")
	}
	file, err := stores.Files.Put(r.Context(), files.Upload{Content: files.Body(w, r), Sum: sum, Size: r.ContentLength})
	if err != nil {
		return httpError(files.Status(err), "%v", err)
	}
	if ctx := r.Context(); callerOf(ctx).Tenant != "" {
		if err := s.loop.Change(ctx, func(c *core.Core) error { agent(ctx, c).Uploaded(file.Sum); return nil }); err != nil {
			return err
		}
	}
	w.Header().Set("Location", "/api/v1/files/"+file.Sum)
	return writeJSON(w, http.StatusCreated, file)
}

func (s *Server) getFile(w http.ResponseWriter, r *http.Request) error {
	sum, err := sumInPath(r)
	if err != nil {
		return err
	}
	stores, err := s.leaderStores(r)
	if err != nil {
		return err
	}
	if err := s.checkRead(r, sum); err != nil {
		return err
	}
	if err := stores.Files.Serve(w, r, sum); err != nil {
		return httpError(files.Status(err), "%v", err)
	}
	return nil
}

// checkRead gives a submitter one answer for another tenant's file, and for one that is not stored.
func (s *Server) checkRead(r *http.Request, sum string) error {
	ctx, id := r.Context(), r.URL.Query().Get("job")
	if callerOf(ctx).Tenant == "" {
		return nil
	}
	var about []string
	if id != "" {
		about = []string{id}
	}
	may, err := view(ctx, s, func(c *core.Core) (bool, error) { return agent(ctx, c).MayRead(sum, id), nil }, about...)
	if err == nil && !may {
		return httpError(http.StatusNotFound, "this tenant has uploaded no such file; for a file or the output of one of its jobs, add ?job=ID")
	}
	return err
}

// A storesCollector gives nothing on a standby.
type storesCollector struct{ server *Server }

// Describe describes nothing, which tells the registry that the set varies.
func (storesCollector) Describe(chan<- *prometheus.Desc) {}

func (sc storesCollector) Collect(to chan<- prometheus.Metric) {
	stores := sc.server.stores.Load()
	if stores == nil {
		return
	}
	out, usage := exposition{to}, stores.Files.Usage()
	out.flag("files_listed", "Whether the file store has been listed since this broker began to lead.", stores.Files.Listed())
	out.gauge("files", "Files in the file store.", float64(usage.Files))
	out.gauge("files_bytes", "Bytes that count against files.max_total.", float64(usage.Bytes+usage.Arriving))
	out.gauge("files_referenced_bytes", "Bytes of the files that jobs refer to, which cannot make room.", float64(usage.Referenced))
	count, bytes := stores.Logs.Usage()
	out.gauge("logs", "Attempts with a log in the log store.", float64(count))
	out.gauge("logs_bytes", "Bytes that count against logs.max_total.", float64(bytes))
}
