package port

import (
	"crypto/hmac"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/protocol"
)

const chunkBytes = 1 << 20

func (p *Port) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /outputs/{sum}", p.guard(p.getFile, p.clients, p.workers))
	mux.Handle("PUT /outputs/{sum}", p.guard(p.putFile, p.clients, p.workers))
	mux.Handle("PUT /logs/{token}/{stream}", p.guard(p.putLog, p.workers))
	return mux
}

// guard lets a request through if it has the ticket of one of the sides, and comes from that side's addresses.
func (p *Port) guard(serve func(http.ResponseWriter, *http.Request) error, sides ...side) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p.handlers.RLock()
		defer p.handlers.RUnlock()
		w = patientWriter{w}
		if refusal := p.refusal(r, sides); refusal != "" {
			p.refusals.Warn().Str("address", r.RemoteAddr).Msg("refused a transfer: " + refusal)
			http.Error(w, refusal, http.StatusForbidden)
			return
		}
		err := errClosed
		if !p.closed {
			err = serve(w, r)
		}
		if err == nil {
			return
		}
		status := files.Status(err)
		if status >= http.StatusInternalServerError {
			p.refusals.Warn().Err(err).Str("address", r.RemoteAddr).Msg("a transfer failed")
		}
		http.Error(w, err.Error(), status)
	}
}

func (p *Port) refusal(r *http.Request, sides []side) string {
	reason := "the broker gave no ticket for this, or has restarted since"
	granted, hasKey := p.hasGrant(r), p.keyOf(r) != "" && p.keys.Listed(p.keyOf(r))
	for _, side := range sides {
		if !granted && !bears(r, side.ticket) && (side.ticket != p.clients.ticket || !hasKey) {
			continue
		}
		if side.allows(r.RemoteAddr) {
			return ""
		}
		reason = "this address is not in " + side.section + ".allow"
	}
	return reason
}

// hasGrant looks for a ticket for this one file. One to send or to fetch it also allows asking whether it is there.
func (p *Port) hasGrant(r *http.Request) bool {
	sum, methods := r.PathValue("sum"), []string{r.Method}
	if r.Method == http.MethodHead {
		methods = append(methods, http.MethodGet, http.MethodPut)
	}
	return sum != "" && slices.ContainsFunc(methods, func(method string) bool { return bears(r, p.transfer.Ticket(method, sum)) })
}

func bears(r *http.Request, ticket string) bool {
	return hmac.Equal([]byte(r.Header.Get("Authorization")), []byte("Bearer "+ticket))
}

func (s side) allows(remote string) bool {
	from, _ := netip.ParseAddrPort(remote)
	ip := from.Addr().Unmap().WithZone("")
	allow := *s.allow.Load()
	return len(allow) == 0 || slices.ContainsFunc(allow, func(network netip.Prefix) bool { return network.Contains(ip) })
}

func (p *Port) getFile(w http.ResponseWriter, r *http.Request) error {
	if key := p.keyOf(r); key != "" {
		if err := p.checkRead(r, key, r.PathValue("sum")); err != nil {
			return err
		}
	}
	return p.files.Serve(w, r, r.PathValue("sum")) // No file is stored under a malformed name.
}

func (p *Port) putFile(w http.ResponseWriter, r *http.Request) error {
	upload := files.Upload{Sum: r.PathValue("sum"), Size: r.ContentLength}
	if !files.IsSum(upload.Sum) {
		http.Error(w, "want a SHA-256 in lower-case hex", http.StatusBadRequest)
		return nil
	}
	key := p.keyOf(r)
	if key == "" && !bears(r, p.clients.ticket) {
		upload.Limit = p.cfg.Outputs.MaxBytes // Any output can be handed over.
	}
	body := &reassuringBody{Reader: files.Body(w, r), w: w, done: make(chan struct{})}
	defer body.stop()
	upload.Content = body
	if _, err := p.files.Put(r.Context(), upload); err != nil || key == "" {
		return err
	}
	return p.keys.Uploaded(r.Context(), key, upload.Sum)
}

// A reassuringBody tells the sender now and then that its upload is still being taken. The last
// megabytes may wait in buffers for long, and so may a sync or a bucket.
type reassuringBody struct {
	io.Reader
	w       http.ResponseWriter
	begun   bool
	done    chan struct{}
	telling sync.WaitGroup
}

// Read starts to tell after the first read, which may itself write to the connection.
func (b *reassuringBody) Read(data []byte) (int, error) {
	n, err := b.Reader.Read(data)
	if !b.begun {
		b.begun = true
		b.telling.Go(b.tell)
	}
	return n, err
}

func (b *reassuringBody) tell() {
	for {
		select {
		case <-b.done:
			return
		case <-time.After(files.Stall / 10):
			b.w.WriteHeader(http.StatusProcessing)
		}
	}
}

func (b *reassuringBody) stop() {
	close(b.done)
	b.telling.Wait()
}

func (p *Port) putLog(w http.ResponseWriter, r *http.Request) error {
	const offsetBits = 62 // so that adding a chunk cannot overflow
	token, tokenErr := strconv.ParseUint(r.PathValue("token"), 10, 64)
	offset, offsetErr := strconv.ParseUint(r.URL.Query().Get("offset"), 10, offsetBits)
	stream, known := logs.ParseStream(r.PathValue("stream"))
	if tokenErr != nil || offsetErr != nil || !known {
		http.Error(w, "want /logs/TOKEN/stdout?offset=N, or stderr", http.StatusBadRequest)
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(files.Body(w, r), chunkBytes+1))
	if err != nil {
		return fmt.Errorf("%w: %w", files.ErrBroken, err)
	}
	if len(data) > chunkBytes {
		http.Error(w, fmt.Sprintf("a chunk of a log has at most %d bytes", chunkBytes), http.StatusRequestEntityTooLarge)
		return nil
	}
	chunk := logs.Chunk{Offset: int64(offset), Data: data, Final: r.URL.Query().Get("final") == "1"}
	return p.logs.Append(r.Context(), protocol.Token(token), stream, chunk)
}

// A patientWriter has a deadline for each write. It is long, since Linux wakes a writer only
// when a third of a buffer of megabytes has left, which on a slow link takes minutes.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w patientWriter) Write(data []byte) (int, error) {
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetWriteDeadline(time.Now().Add(10 * files.Stall))
	return w.ResponseWriter.Write(data)
}
