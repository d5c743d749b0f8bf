package port

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func start(t *testing.T, cfg config.Config, clients, workers netip.Addr) *Port {
	leads := func() bool { return true }
	store := files.Open(shelf.Folder(t.TempDir()), cfg.Files, leads, zerolog.Nop())
	logStore := logs.Open(logs.Options{Logs: cfg.Logs, Folder: shelf.Folder(t.TempDir()), Leads: leads})
	t.Cleanup(store.Close)
	t.Cleanup(logStore.Close)
	p, err := New(cfg, store, logStore, zerolog.Nop())
	if err == nil {
		err = p.Listen(clients, workers)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func sumOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// expect sends "METHOD /path" to the holder of a grant's pin.
func expect(t *testing.T, to protocol.Grant, line, body string, status int, text string) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, _ := http.NewRequestWithContext(t.Context(), method, "https://"+to.Address+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+to.Ticket)
	pinned := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if sumOf(string(state.PeerCertificates[0].Raw)) != to.Pin {
			return errors.New("the certificate is not the pinned one")
		}
		return nil
	}}
	answer, err := (&http.Transport{TLSClientConfig: pinned, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != status || !strings.Contains(string(got), text) {
		t.Errorf("%s: got %d %q, %v; want %d with %q", line, answer.StatusCode, got, err, status, text)
	}
}

func TestEachTicketOpensOnlyWhatItIsFor(t *testing.T) {
	cfg := config.Default()
	cfg.Files.MaxBytes = 4
	p := start(t, cfg, loopback, loopback)
	client, worker := p.ForClient("", "").Grant, p.ForWorker("").Grant
	grant := func(method, text string) protocol.Grant {
		transfer := p.Transfer(true, "")
		return protocol.Grant{Address: transfer.Address, Pin: transfer.Pin, Ticket: transfer.Ticket(method, sumOf(text))}
	}
	file, output := " /outputs/"+sumOf("file"), " /outputs/"+sumOf("output")

	expect(t, client, "HEAD"+file, "", 404, "")
	expect(t, client, "PUT"+file, "evil", 422, "checksum")
	expect(t, client, "PUT"+file, "file", 200, "")
	expect(t, worker, "GET"+file, "", 200, "file")
	expect(t, client, "PUT /outputs/..%2Fx", "x", 400, "")

	expect(t, client, "PUT"+output, "output", 413, "files.max_bytes")
	expect(t, grant("GET", "output"), "PUT"+output, "output", 403, "no ticket")
	expect(t, grant("PUT", "output"), "PUT"+output, "output", 200, "")
	expect(t, grant("PUT", "output"), "HEAD"+output, "", 200, "")
	expect(t, grant("PUT", "output"), "GET"+output, "", 403, "no ticket")
	expect(t, grant("GET", "output"), "GET"+output, "", 200, "output")
	expect(t, grant("GET", "output"), "GET"+file, "", 403, "no ticket")

	expect(t, client, "PUT /logs/7/stderr?offset=0", "forged", 403, "no ticket")
	expect(t, worker, "PUT /logs/7/stderr?offset=0&final=1", "oops", 200, "")
	expect(t, worker, "PUT /logs/7/evicted?offset=0", "", 400, "")
	expect(t, worker, "PUT /logs/7/stdout?offset=-1", "", 400, "")
	expect(t, worker, "PUT /logs/7/stdout?offset=0", strings.Repeat("x", chunkBytes+1), 413, "")
	if piece, err := p.logs.Read(t.Context(), 7, logs.Stderr, 0); string(piece.Data) != "oops" || !piece.Final {
		t.Errorf("the log is %+v, %v", piece, err)
	}
}

func TestATicketWorksOnlyFromItsSidesAddresses(t *testing.T) {
	cfg := config.Default()
	cfg.Clients.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	cfg.Workers.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.9/32")}
	p := start(t, cfg, loopback, loopback)
	expect(t, p.ForClient("", "").Grant, "PUT /outputs/"+sumOf("a"), "a", 200, "")
	expect(t, p.ForWorker("").Grant, "GET /outputs/"+sumOf("a"), "", 403, "workers.allow")
}

func TestEachSideIsToldWhereItsOwnSocketIs(t *testing.T) {
	other := netip.MustParseAddr("127.0.0.2")
	if probe, err := net.Listen("tcp", "127.0.0.2:0"); err != nil || probe.Close() != nil {
		t.Skip("this system has one loopback address")
	}
	p := start(t, config.Default(), loopback, other)
	for host, store := range map[netip.Addr]protocol.FileStore{loopback: p.ForClient("", ""), other: p.ForWorker("")} {
		if want := fmt.Sprint(host, ":", p.number); store.Address != want {
			t.Errorf("got %s, want %s", store.Address, want)
		}
		expect(t, store.Grant, "HEAD /outputs/"+sumOf(""), "", 404, "")
	}
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.3:", p.number)); err == nil && conn.Close() == nil {
		t.Error("the port is open on a third address")
	}
}

func TestTheAddressThatPeersAreTold(t *testing.T) {
	for setting, want := range map[string]string{
		"": "127.0.0.1:9661", "proxy.example": "proxy.example:9661", "proxy.example:443": "proxy.example:443",
		"::1": "[::1]:9661", "[::1]": "[::1]:9661", "[::1]:443": "[::1]:443",
	} {
		p := Port{number: 9661, cfg: config.Config{Files: config.Files{Address: setting}}}
		if got := p.address(side{bound: netip.IPv4Unspecified()}, "127.0.0.1"); got != want {
			t.Errorf("with files.address %q, got %s, want %s", setting, got, want)
		}
	}
}
