package transfer

import (
	"bytes"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

const peerLimit = 1 << 20

// A peer is one worker's cache and server.
type peer struct {
	*Cache
	*Server
	t    *testing.T
	told chan string
}

func newPeer(t *testing.T) *peer { return openPeer(t, t.TempDir()) }

func openPeer(t *testing.T, dir string) *peer {
	p := &peer{t: t, told: make(chan string, 100)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p.Cache, err = OpenCache(dir, func(m protocol.Message) { p.told <- strings.Join(m.Frames(), " ") })
	must(t, err)
	p.Server, err = Serve(listener, listener.Addr().String(), p.Cache, func() int64 { return peerLimit })
	must(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func (p *peer) pack(dir string) protocol.Output {
	p.t.Helper()
	output, err := p.Pack(p.t.Context(), dir, 2*peerLimit)
	must(p.t, err)
	return output
}

func (p *peer) grant(method string, output protocol.Output) protocol.Grant {
	return protocol.Grant{Address: p.Transfer.Address, Pin: p.Transfer.Pin, Ticket: p.Transfer.Ticket(method, output.Sum)}
}

// said checks all that the peer has told the broker since the last call.
func (p *peer) said(want ...string) {
	p.t.Helper()
	var got []string
	for len(p.told) > 0 {
		got = append(got, <-p.told)
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("the broker heard %q, want %q", got, want)
	}
}

func (p *peer) flipByte(output protocol.Output, at int64) {
	data, err := os.ReadFile(p.path(output.Sum))
	must(p.t, err)
	data[at] ^= 1
	must(p.t, os.WriteFile(p.path(output.Sum), data, 0o600))
}

func located(output protocol.Output, holders ...*peer) protocol.Located {
	l := protocol.Located{Output: output}
	for _, p := range holders {
		l.Holders = append(l.Holders, p.grant(http.MethodGet, output))
	}
	return l
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestACorruptedCopyIsDetectedAndAnotherIsUsed(t *testing.T) {
	for name, damage := range map[string]func(*peer, protocol.Output){
		"a header":    func(p *peer, o protocol.Output) { p.flipByte(o, 0) },
		"content":     func(p *peer, o protocol.Output) { p.flipByte(o, o.Size/2) },
		"the padding": func(p *peer, o protocol.Output) { p.flipByte(o, o.Size-1) },
		"cut short":   func(p *peer, o protocol.Output) { must(t, os.Truncate(p.path(o.Sum), o.Size-1024)) },
		"emptied":     func(p *peer, o protocol.Output) { must(t, os.Truncate(p.path(o.Sum), 0)) },
		"deleted":     func(p *peer, o protocol.Output) { must(t, os.Remove(p.path(o.Sum))) },
	} {
		t.Run(name, func(t *testing.T) {
			bad, good, dead, from, to := newPeer(t), newPeer(t), newPeer(t), sampleTree(t), tempDir(t)
			output := good.pack(from)
			must(t, dead.Close())
			damage(bad, bad.pack(from))
			wantError(t, Fetch(t.Context(), located(output, bad), to, nil), bad.Transfer.Address)
			bad.said("lack " + output.Sum)
			if left := describe(t, to); len(left) > 0 || bad.holds(output.Sum) {
				t.Errorf("the bad copy was kept, or left %.50q", left)
			}

			damage(bad, bad.pack(from))
			must(t, Fetch(t.Context(), located(output, dead, bad, good), to, nil))
			bad.said("lack " + output.Sum)

			// A worker's own bad copy is replaced.
			damage(bad, bad.pack(from))
			inputs := filepath.Join(tempDir(t), "input")
			must(t, bad.Unpack(t.Context(), output, inputs, func() error { return bad.Download(t.Context(), located(output, good)) }))
			if want := describe(t, from); !maps.Equal(describe(t, to), want) || !maps.Equal(describe(t, inputs), want) {
				t.Error("the files differ from the job's")
			}
		})
	}
}

func TestTheReceiverDoesNotTrustTheSender(t *testing.T) {
	p, receiver := newPeer(t), newPeer(t)
	output := p.pack(sampleTree(t))
	wrong := bytes.NewReader(make([]byte, output.Size))
	_, err := request(t.Context(), http.MethodPut, receiver.grant(http.MethodPut, output), output, wrong) //nolint:bodyclose // It must fail.
	wantError(t, err, "damaged")
	output.Size -= 512 // The holder sends bytes that are good, but not the ones that were asked for.
	wantError(t, receiver.Download(t.Context(), located(output, p)), "damaged")
	if receiver.said(); len(describe(t, receiver.dir)) > 0 {
		t.Error("the receiver kept something")
	}
}

func TestOnlyTheBrokersGrantWorks(t *testing.T) {
	p, other := newPeer(t), newPeer(t)
	output := p.pack(sampleTree(t))
	for want, changes := range map[string][]func(*protocol.Grant){
		"no ticket": {
			func(g *protocol.Grant) { g.Ticket = "" },
			func(g *protocol.Grant) { g.Ticket = p.Transfer.Ticket(http.MethodPut, output.Sum) },
			func(g *protocol.Grant) { g.Ticket = p.Transfer.Ticket(http.MethodGet, strings.Repeat("0", 64)) },
			func(g *protocol.Grant) { g.Ticket = other.Transfer.Ticket(http.MethodGet, output.Sum) },
		},
		"certificate": {func(g *protocol.Grant) { g.Pin = other.Transfer.Pin }},
	} {
		for _, change := range changes {
			l := located(output, p)
			change(&l.Holders[0])
			wantError(t, Fetch(t.Context(), l, t.TempDir(), nil), want)
		}
	}
	wantError(t, p.Push(t.Context(), output, other.grant(http.MethodGet, output)), "no ticket")
	if err := Fetch(t.Context(), protocol.Located{Reason: "it has expired"}, t.TempDir(), nil); !errors.Is(err, ErrNoHolder) {
		t.Errorf("no holder gave %v", err)
	}
}

func TestFetchOverwritesNothing(t *testing.T) {
	p, to := newPeer(t), t.TempDir()
	must(t, os.WriteFile(to+"/tools", []byte("mine"), 0o600))
	before := describe(t, to)
	wantError(t, Fetch(t.Context(), located(p.pack(sampleTree(t)), p), to, nil), `tools" already exists`)
	if after := describe(t, to); !maps.Equal(before, after) {
		t.Errorf("the folder now holds %.50q", after)
	}
}

func TestPush(t *testing.T) {
	p, target, large := newPeer(t), newPeer(t), t.TempDir()
	output := p.pack(sampleTree(t))
	must(t, p.Push(t.Context(), output, target.grant(http.MethodPut, output)))
	target.said("have " + output.Sum)
	must(t, Fetch(t.Context(), located(output, target), tempDir(t), nil))

	p.flipByte(output, output.Size/2)
	wantError(t, p.Push(t.Context(), output, target.grant(http.MethodPut, output)), "damaged")
	p.said("lack " + output.Sum)

	must(t, os.WriteFile(large+"/f", make([]byte, peerLimit), 0o600))
	output = p.pack(large)
	wantError(t, p.Push(t.Context(), output, target.grant(http.MethodPut, output)), "outputs.max_bytes")
	target.said()
}

func TestJobsShareOneDownload(t *testing.T) {
	holder, p := newPeer(t), newPeer(t)
	output := holder.pack(sampleTree(t))
	var downloads atomic.Int32
	var jobs sync.WaitGroup
	errs := make([]error, 8)
	for i := range errs {
		dir := filepath.Join(tempDir(t), "input")
		jobs.Go(func() {
			errs[i] = p.Unpack(t.Context(), output, dir, func() error {
				downloads.Add(1)
				return p.Download(t.Context(), located(output, holder))
			})
		})
	}
	jobs.Wait()
	must(t, errs...)
	if p.said("have " + output.Sum); downloads.Load() != 1 {
		t.Errorf("%d downloads", downloads.Load())
	}
}

func TestTheCacheOutlastsARestartAndObeysDrop(t *testing.T) {
	p := newPeer(t)
	output := p.pack(sampleTree(t))
	p.Drop(output.Sum) // It was meant for an earlier job with the same files.
	p.said()
	p.Release(output.Sum)
	p.said("have " + output.Sum)

	must(t, os.WriteFile(p.dir+"/partial-1", nil, 0o600))
	p = openPeer(t, p.dir)
	must(t, p.Announce())
	p.said("have " + output.Sum)
	p.Drop(output.Sum)
	if p.said("lack " + output.Sum); len(describe(t, p.dir)) > 0 {
		t.Error("files are left")
	}
}
