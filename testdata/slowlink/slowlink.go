// Package slowlink is a slow network link for tests: a TCP proxy on loopback that passes
// so many bytes a second each way, and counts them.
//
// Like a real proxy, it hides bytes from their sender. The kernel takes them for it long
// before they cross, megabytes of them, and the sender's own kernel holds up to 4 MB more.
package slowlink

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"
)

// chunk is the most that crosses at once.
const chunk = 4096

// A Link leads to one address. All of its connections share its speed.
type Link struct {
	Address string // what to connect to, as tcp://HOST:PORT

	up, down    direction
	connections atomic.Int64
}

type direction struct {
	limiter *rate.Limiter
	bytes   atomic.Int64
}

// New starts a link to an address (tcp://HOST:PORT or HOST:PORT). It ends with the test.
func New(t testing.TB, to string, bytesPerSecond int) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: "tcp://" + listener.Addr().String()}
	l.up.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), 4*chunk)
	l.down.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), 4*chunk)
	ctx, stop := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			group.Go(func() { l.serve(ctx, near, strings.TrimPrefix(to, "tcp://")) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		group.Wait()
	})
	return l
}

// Up returns the bytes that have crossed from those who connected to the link.
func (l *Link) Up() int64 { return l.up.bytes.Load() }

// Down returns the bytes that have crossed the other way.
func (l *Link) Down() int64 { return l.down.bytes.Load() }

// Connections returns how many connections the link has carried.
func (l *Link) Connections() int { return int(l.connections.Load()) }

// serve ends both directions when either ends.
func (l *Link) serve(ctx context.Context, near net.Conn, to string) {
	defer near.Close()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	l.connections.Add(1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { l.up.pump(ctx, near, far); stop() }()
	go func() { l.down.pump(ctx, far, near); stop() }()
	<-ctx.Done()
}

func (d *direction) pump(ctx context.Context, from, to net.Conn) {
	buffer := make([]byte, chunk)
	for {
		n, err := from.Read(buffer)
		if err != nil || d.limiter.WaitN(ctx, n) != nil {
			return
		}
		d.bytes.Add(int64(n))
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
