package brokertest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Store is a broker's file store with no broker behind it, which keeps all in memory and
// can be made to misbehave. It is safe for concurrent use.
type Store struct {
	server *httptest.Server

	mu        sync.Mutex
	ticket    string
	files     map[string][]byte
	logs      map[string][]Chunk
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

// A Chunk is one request's part of a log.
type Chunk struct {
	Offset int64
	Text   string
	Final  bool
}

// NewStore listens on a free loopback port until the test ends.
func NewStore(t testing.TB) *Store {
	s := &Store{ticket: rand.Text(), files: map[string][]byte{}, logs: map[string][]Chunk{}}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// Close breaks off the transfers and frees the port.
func (s *Store) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Sum returns the checksum under which content is stored.
func Sum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Described returns the store as a broker would name it now.
func (s *Store) Described() protocol.FileStore {
	s.mu.Lock()
	defer s.mu.Unlock()
	grant := protocol.Grant{Address: s.server.Listener.Addr().String(), Pin: Sum(s.server.Certificate().Raw), Ticket: s.ticket}
	return protocol.FileStore{Grant: grant, MaxBytes: 1 << 30, LogBytes: 64 << 10}
}

// ChangeTicket refuses the ticket that was good so far, as a restart does.
func (s *Store) ChangeTicket() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ticket = rand.Text()
}

// Intercept has a function see each later request first. It returns true if it has answered.
func (s *Store) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Add stores content, and returns its checksum.
func (s *Store) Add(content []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[Sum(content)] = content
	return Sum(content)
}

// File returns what is stored under a checksum.
func (s *Store) File(sum string) (content []byte, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content, ok = s.files[sum]
	return content, ok
}

// Log returns the chunks that have come for a stream, such as 7/stdout.
func (s *Store) Log(stream string) []Chunk {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[stream]
}

// Count returns how many requests had a method and path that start so, such as "GET /outputs".
func (s *Store) Count(start string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, start) {
			n++
		}
	}
	return n
}

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	ticket, intercept := s.ticket, s.intercept
	s.mu.Unlock()
	sum, isFile := strings.CutPrefix(r.URL.Path, "/outputs/")
	switch {
	case intercept != nil && intercept(w, r):
	case r.Header.Get("Authorization") != "Bearer "+ticket:
		http.Error(w, "the broker gave no ticket for this", http.StatusForbidden)
	case !isFile:
		s.appendLog(w, r)
	case r.Method == http.MethodPut:
		content, err := io.ReadAll(r.Body)
		if err != nil || Sum(content) != sum {
			http.Error(w, "the content does not match its checksum", http.StatusUnprocessableEntity)
			return
		}
		s.Add(content)
	default:
		content, ok := s.File(sum)
		if !ok {
			http.NotFound(w, r)
			return
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (s *Store) appendLog(w http.ResponseWriter, r *http.Request) {
	offset, badOffset := strconv.ParseInt(r.URL.Query().Get("offset"), 10, 64)
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil || badOffset != nil {
		http.Error(w, "want an offset, and at most 1 MiB", http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := strings.TrimPrefix(r.URL.Path, "/logs/")
	s.logs[stream] = append(s.logs[stream], Chunk{offset, string(text), r.URL.Query().Get("final") == "1"})
}

// Await fails the test unless a condition comes true.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}
