package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// LogChunkBytes is the most that one call of [Store.AppendLog] may carry.
const LogChunkBytes = 1 << 20

var (
	// ErrStoreAway marks a failure that may be over once the broker has said again where its
	// file store is: a dead address, a broken transfer, or a ticket from before a restart.
	ErrStoreAway = errors.New("cannot reach the broker's file store")
	// ErrMissing marks a file that the file store does not have.
	ErrMissing = errors.New("the broker's file store does not have it")
)

// A Store is the broker's file store, as one [protocol.FileStore] describes it. It is safe
// for concurrent use.
type Store struct {
	protocol.FileStore

	addresses []string
	current   atomic.Int32 // the address that answered last
	transport *http.Transport
}

// NewStore connects to nothing yet. The store is looked for on the host at which the broker
// was dialled, since the broker may not know by what name others reach it, and then at the
// address that the broker gives.
func NewStore(described protocol.FileStore, dialled string) *Store {
	s := &Store{FileStore: described, transport: pinnedTransport(described.Pin)}
	s.transport.DisableKeepAlives, s.transport.IdleConnTimeout = false, 10*time.Second
	s.transport.MaxIdleConnsPerHost, s.transport.WriteBufferSize = 16, bufferSize
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(dialled, "tcp://"))
	ownHost, port, _ := net.SplitHostPort(described.Address)
	s.addresses = []string{net.JoinHostPort(host, port)}
	if ownHost != "" && ownHost != host && !net.ParseIP(ownHost).IsUnspecified() {
		s.addresses = append(s.addresses, described.Address)
	}
	return s
}

// Close frees the connections that no transfer is using.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

// Exists is false for a broker that knows nothing of files.
func (s *Store) Exists() bool { return s.Address != "" }

// Limit returns the size of the largest file that the store takes, or why it takes none.
func (s *Store) Limit() (int64, error) {
	switch {
	case s.Refusal != "":
		return 0, errors.New(s.Refusal)
	case !s.Exists():
		return 0, errors.New("the broker has no file store; a newer evalbroker has one")
	case s.MaxBytes == 0:
		return math.MaxInt64 - 1, nil
	}
	return s.MaxBytes, nil
}

// Reroute returns the holders of an output, with the store among them at each of the
// addresses at which it may be reached from here.
func (s *Store) Reroute(holders []protocol.Grant) (rerouted []protocol.Grant) {
	for _, holder := range holders {
		if !s.Exists() || holder.Pin != s.Pin {
			rerouted = append(rerouted, holder)
			continue
		}
		for _, i := range s.order() {
			holder.Address = s.addresses[i]
			rerouted = append(rerouted, holder)
		}
	}
	return rerouted
}

// order returns the indexes of the addresses, with the one that answered last in front.
func (s *Store) order() []int {
	order := []int{0, 1}[:len(s.addresses)]
	if s.current.Load() == 1 {
		slices.Reverse(order)
	}
	return order
}

// Put uploads a content, unless the store has it. It returns once the store has verified it.
func (s *Store) Put(ctx context.Context, content Content) error {
	err := s.call(ctx, call{method: http.MethodHead, path: route + content.Sum})
	if !errors.Is(err, ErrMissing) {
		return err
	}
	return s.call(ctx, call{method: http.MethodPut, path: route + content.Sum, size: content.Size, body: content.open})
}

// Get passes a content to consume, whose reading fails with [ErrDamaged] before the last
// bytes if the checksum is wrong.
func (s *Store) Get(ctx context.Context, sum string, consume func(content io.Reader, size int64) error) error {
	return s.call(ctx, call{method: http.MethodGet, path: route + sum, consume: func(body io.Reader, size int64) error {
		if size < 0 {
			return errors.New("the broker's file store did not say how large it is")
		}
		return consume(verify(body, protocol.Output{Sum: sum, Size: size}), size)
	}})
}

// AppendLog sends the bytes that stand at an offset in an attempt's stdout or stderr.
func (s *Store) AppendLog(ctx context.Context, token protocol.Token, stream string, offset int64, chunk []byte, final bool) error {
	path := fmt.Sprintf("/logs/%d/%s?offset=%d", token, stream, offset)
	if final {
		path += "&final=1"
	}
	body := func() io.ReadCloser { return io.NopCloser(bytes.NewReader(chunk)) }
	return s.call(ctx, call{method: http.MethodPut, path: path, size: int64(len(chunk)), body: body})
}

// A call is one request to the store.
type call struct {
	method, path string
	size         int64
	body         func() io.ReadCloser
	consume      func(body io.Reader, size int64) error
}

// call goes on to the other address only if it cannot connect to the store at the first.
func (s *Store) call(ctx context.Context, c call) error {
	var failures []string
	for _, i := range s.order() {
		connected, err := s.callAt(ctx, s.addresses[i], c)
		if connected {
			s.current.Store(int32(i)) //nolint:gosec // It is 0 or 1.
		}
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		away, isAway := errors.AsType[awayError](err)
		if !isAway {
			return err
		}
		if failures = append(failures, fmt.Sprintf("%s: %v", s.addresses[i], away.error)); connected {
			break
		}
	}
	return fmt.Errorf("%w at %s", ErrStoreAway, strings.Join(failures, "; "))
}

// An awayError is a failure of the link or of the store's side of it.
type awayError struct{ error }

func (s *Store) callAt(ctx context.Context, address string, c call) (connected bool, err error) {
	ctx, alive, stop := watchStalls(ctx)
	defer stop()
	var gotConn atomic.Bool
	req, err := http.NewRequestWithContext(traced(ctx, alive, &gotConn), c.method, "https://"+address+c.path, http.NoBody)
	if err != nil {
		return false, awayError{err}
	}
	req.Header.Set("Authorization", "Bearer "+s.Ticket)
	var readFault atomic.Pointer[error]
	if c.size > 0 {
		body := c.body()
		defer body.Close()
		source := &exactReader{from: io.TeeReader(body, alive), left: c.size, fault: &readFault}
		req.Body, req.ContentLength = io.NopCloser(source), c.size
	}
	if c.size > LogChunkBytes {
		req.Header.Set("Expect", "100-continue") // so that a refusal arrives before the body leaves
	}
	response, err := s.transport.RoundTrip(req)
	if fault := readFault.Load(); err != nil && fault != nil {
		return true, *fault
	}
	if err != nil {
		return gotConn.Load(), awayError{err}
	}
	defer response.Body.Close()
	if err := checkStatus(response); err != nil || c.consume == nil {
		return true, err
	}
	source := &errorNoter{from: io.TeeReader(response.Body, alive)}
	if err = c.consume(source, response.ContentLength); source.err != nil {
		return true, awayError{fmt.Errorf("the transfer broke off: %w", source.err)}
	}
	return true, err
}

func checkStatus(response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	switch method := response.Request.Method; {
	case method == http.MethodHead: // Its answer has no text, so the upload is left to find the reason.
		return ErrMissing
	case method == http.MethodGet && code == http.StatusNotFound:
		return ErrMissing
	case code == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w, or was damaged on the way: %w", errChanged, statusError(response))
	}
	err := statusError(response)
	if code == http.StatusUnauthorized || code == http.StatusForbidden || code/100 == 5 && code != http.StatusInsufficientStorage {
		return awayError{err}
	}
	return err
}

var errChanged = errors.New("it changed during the upload")

// An exactReader reads a body of a known size, and notes a failure as this side's own.
type exactReader struct {
	from  io.Reader
	left  int64
	fault *atomic.Pointer[error]
}

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.left -= int64(n)
	if r.left < 0 || r.left > 0 && errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		n, err = 0, errChanged
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.fault.Store(&err)
	}
	return n, err
}

// HandOver uploads an output to the file store.
func (c *Cache) HandOver(ctx context.Context, sum string, store *Store) error {
	return c.read(sum, func(file *os.File, size int64) error {
		output := protocol.Output{Sum: sum, Size: size}
		return store.Put(ctx, Content{output, func() io.ReadCloser {
			return io.NopCloser(verify(io.NewSectionReader(file, 0, size), output))
		}})
	})
}
