package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/evalbroker/evalbroker/protocol"
)

const (
	connectTimeout   = 5 * time.Second
	handshakeTimeout = 15 * time.Second // its packets may queue behind other transfers
)

// stallTimeout ends a transfer in which no byte moves. A transfer as a whole may take
// any time. Tests shorten it.
var stallTimeout = time.Minute

// ErrNoHolder marks an output of which the broker knows no copy.
var ErrNoHolder = errors.New("no worker holds the output")

// noHolder is [ErrNoHolder] in the broker's words.
type noHolder string

func (reason noHolder) Error() string { return string(reason) }

func (noHolder) Unwrap() error { return ErrNoHolder }

// Fetch downloads an output into dir, which it creates if need be. Nothing
// appears there until the checksum is verified, and nothing is overwritten.
// If progress is not nil, it gets the bytes read so far from the current holder.
func Fetch(ctx context.Context, located protocol.Located, dir string, progress func(done int64)) error {
	return tryHolders(ctx, located, progress, func(content *verifier) error {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return final{err}
		}
		staging, err := os.MkdirTemp(dir, ".evalbroker-fetch-")
		if err != nil {
			return final{err}
		}
		defer func() { _ = RemoveAll(staging) }()
		if err := unpackVerified(content, staging); err != nil {
			return err
		}
		if err := moveChildren(staging, dir); err != nil {
			return final{err}
		}
		return nil
	})
}

// final is a failure that another holder would not mend.
type final struct{ error }

func moveChildren(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(to, entry.Name())
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%q already exists: remove it, or fetch into another folder", path)
		}
	}
	for _, entry := range entries {
		if err := move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// move renames a file, or a folder, which must be writable meanwhile.
func move(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || !info.IsDir() {
		return os.Rename(from, to)
	}
	if err := errors.Join(os.Chmod(from, 0o700), os.Rename(from, to)); err != nil {
		return err
	}
	return os.Chmod(to, info.Mode().Perm())
}

// Download stores an output from the first holder that has a good copy.
func (c *Cache) Download(ctx context.Context, located protocol.Located) error {
	return tryHolders(ctx, located, nil, c.receive)
}

func tryHolders(ctx context.Context, located protocol.Located, progress func(int64), consume func(*verifier) error) error {
	if len(located.Holders) == 0 {
		return noHolder(cmp.Or(located.Reason, ErrNoHolder.Error()))
	}
	var failures []string
	for _, holder := range located.Holders {
		err := get(ctx, holder, located.Output, progress, consume)
		if err == nil {
			return nil
		}
		if f, ok := errors.AsType[final](err); ok {
			return f.error
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, onDisk := errors.AsType[*fs.PathError](err); IsLocalFault(err) && (onDisk || !errors.Is(err, fs.ErrPermission)) {
			return err // A firewall's refusal is left to the next holder.
		}
		failures = append(failures, fmt.Sprintf("%s: %v", holder.Address, err))
	}
	return fmt.Errorf("no holder delivered the output: %s", strings.Join(failures, "; "))
}

func get(ctx context.Context, holder protocol.Grant, output protocol.Output, progress func(int64), consume func(*verifier) error) error {
	ctx, alive, stop := watchStalls(ctx)
	defer stop()
	response, err := request(ctx, http.MethodGet, holder, output, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var done int64
	count := watch(func(n int) error {
		if done += int64(n); progress != nil {
			progress(done)
		}
		return alive(n)
	})
	err = consume(verify(io.TeeReader(response.Body, count), output))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the transfer broke off: the worker has stopped, or found its copy damaged")
	}
	return err
}

// Push gives another worker a copy. It returns once that copy is verified and on its disk.
func (c *Cache) Push(ctx context.Context, output protocol.Output, target protocol.Grant) error {
	ctx, alive, stop := watchStalls(ctx)
	defer stop()
	ctx = traced(ctx, alive, new(atomic.Bool))
	return c.read(output.Sum, func(content *os.File, _ int64) error {
		response, err := request(ctx, http.MethodPut, target, output, verify(io.TeeReader(content, alive), output))
		if err != nil {
			return fmt.Errorf("%s: %w", target.Address, err)
		}
		return response.Body.Close()
	})
}

// traced notes when a request has its connection, and counts an interim answer as a sign of
// life. The last megabytes of a body may wait in buffers for long, so a server says that they
// still arrive.
func traced(ctx context.Context, alive watch, connected *atomic.Bool) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:        func(httptrace.GotConnInfo) { connected.Store(true) },
		Got1xxResponse: func(int, textproto.MIMEHeader) error { return alive(0) },
	})
}

// watchStalls returns a context that ends unless alive is called now and then.
func watchStalls(parent context.Context) (ctx context.Context, alive watch, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing moved for %v", stallTimeout)) })
	return ctx, func(int) error { timer.Reset(stallTimeout); return nil }, func() { timer.Stop(); cancel(nil) }
}

func request(ctx context.Context, method string, peer protocol.Grant, output protocol.Output, body io.Reader) (*http.Response, error) {
	target := url.URL{Scheme: "https", Host: peer.Address, Path: route + output.Sum}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+peer.Ticket)
	if body != nil {
		req.ContentLength = output.Size
		req.Header.Set("Expect", "100-continue") // so that a refusal arrives before the body leaves
	}
	// A bare transport follows no redirect and uses no proxy.
	response, err := pinnedTransport(peer.Pin).RoundTrip(req)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	return nil, statusError(response)
}

// statusError returns the reason that a refusal gives, as one line that is safe to print.
func statusError(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	words := strings.FieldsFunc(strings.ToValidUTF8(string(text), " "), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(words) == 0 {
		return fmt.Errorf("refused with HTTP status %d and no reason", response.StatusCode)
	}
	return errors.New(strings.Join(words, " "))
}

func pinnedTransport(pin string) *http.Transport {
	return &http.Transport{
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:   handshakeTimeout,
		ExpectContinueTimeout: connectTimeout,
		DisableKeepAlives:     true,
		DisableCompression:    true,
		TLSClientConfig: &tls.Config{
			MinVersion:         tls.VersionTLS13,
			InsecureSkipVerify: true, //nolint:gosec // The pin takes the place of a certificate chain.
			VerifyConnection: func(state tls.ConnectionState) error {
				if pinOf(state.PeerCertificates[0].Raw) != pin {
					return errors.New("its certificate is not the one that the broker named")
				}
				return nil
			},
		},
	}
}

func pinOf(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}
