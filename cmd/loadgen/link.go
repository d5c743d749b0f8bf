//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A link is a buffered loopback connection. An error in writing shows at flush.
type link struct {
	conn   net.Conn
	r      *bufio.Reader
	w      *bufio.Writer
	forget func() bool
}

func newLink(ctx context.Context, conn net.Conn) link {
	return link{conn, bufio.NewReader(conn), bufio.NewWriter(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

// dial retries while the server is starting.
func dial(ctx context.Context, port int) (link, error) {
	for deadline := time.Now().Add(patience); ; {
		conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err == nil {
			return newLink(ctx, conn), nil
		}
		if !errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline) || !pause(ctx, 2*time.Millisecond) {
			return link{}, err
		}
	}
}

// reach waits until the server takes connections.
func reach(ctx context.Context, port int) error {
	l, err := dial(ctx, port)
	if err == nil {
		l.close()
	}
	return err
}

func (l link) write(text string) { _, _ = l.w.WriteString(text) }

func (l link) printf(format string, values ...any) { _, _ = fmt.Fprintf(l.w, format, values...) }

func (l link) flush() error { return l.w.Flush() }

func (l link) close() {
	l.forget()
	_ = l.conn.Close()
}

func (l link) line() (string, error) {
	text, err := l.r.ReadString('\n')
	return strings.TrimRight(text, "\r\n"), err
}

// listen takes a free loopback port until the context ends.
func listen(ctx context.Context) (_ net.Listener, port int, _ error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, 0, err
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	return l, l.Addr().(*net.TCPAddr).Port, nil
}

// freePorts picks from below the range that the kernel hands out, so that no other
// socket is given one of them before the server binds it, or while it restarts.
func freePorts(n int) (ports []int, err error) {
	const lowest, span = 10_000, 10_000
	for _, offset := range rand.Perm(span) {
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(lowest+offset)); err != nil {
			continue
		}
		_ = l.Close()
		if ports = append(ports, lowest+offset); len(ports) == n {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("finding a free port: %w", err)
}

// pause reports whether the time passed before the context ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
