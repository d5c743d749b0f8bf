// Package link connects the client, worker and monitor libraries to a broker.
// It owns their ZeroMQ sockets, and knows nothing of what the frames mean.
//
// A [Conn] is exactly one TCP connection. ZeroMQ's own reconnection is never
// used: it would carry unsent messages over to a broker that has not seen the
// earlier ones, and hide from the caller which replies can no longer come.
package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const (
	attemptTimeout = 3 * time.Second // for one address: the name, TCP and the handshake
	firstPause     = 25 * time.Millisecond
	longestPause   = time.Second
)

// A Dialer makes connections to whichever of several brokers answers. It is
// safe for concurrent use.
type Dialer struct {
	// Failed, if set before the first use, hears of each round of the addresses
	// in which none answered.
	Failed func(error)

	addresses []address
	curve     protocol.Curve
	next      atomic.Uint32
	quiet     atomic.Pointer[time.Time] // no attempt starts before this
}

// NewDialer checks the addresses (tcp://HOST:PORT or HOST:PORT) and the keys.
// It connects to nothing.
func NewDialer(addresses []string, curve protocol.Curve) (*Dialer, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no broker address is given")
	}
	if err := curve.Validate(); err != nil {
		return nil, err
	}
	d := &Dialer{curve: curve}
	d.quiet.Store(new(time.Time))
	for _, text := range addresses {
		a, err := parseAddress(text)
		if err != nil {
			return nil, fmt.Errorf("broker address %q: %w", text, err)
		}
		d.addresses = append(d.addresses, a)
	}
	return d, nil
}

// Dial returns a DEALER connection whose handshake is complete. It tries the
// addresses in turn, starting after the one that it used last, and goes on until
// one answers or ctx ends. To reconnect, close the Conn and call Dial again.
func (d *Dialer) Dial(ctx context.Context) (*Conn, error) { return d.connect(ctx, nil) }

// Subscribe is like Dial, for a SUB connection to the topics with these prefixes.
// Messages that its reader is too slow for are dropped.
func (d *Dialer) Subscribe(ctx context.Context, prefix string, more ...string) (*Conn, error) {
	return d.connect(ctx, append([]string{prefix}, more...))
}

// An UnreachableError says that no broker answered before a context ended.
type UnreachableError struct {
	Why   error // what each address did in the last round
	Cause error // the context's
}

func (e *UnreachableError) Error() string { return "cannot reach a broker: " + e.Why.Error() }
func (e *UnreachableError) Unwrap() error { return e.Cause }

func (d *Dialer) connect(ctx context.Context, topics []string) (*Conn, error) {
	var why error
	wait := time.Until(*d.quiet.Load())
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		conn, err := d.round(ctx, topics)
		if err == nil {
			// A broker that hangs up at once must not be called in a tight loop.
			d.quiet.Store(new(time.Now().Add(firstPause)))
			return conn, nil
		}
		if ctx.Err() != nil {
			if why == nil { // A whole round says more than one that was cut short.
				why = err
			}
			return nil, &UnreachableError{why, ctx.Err()}
		}
		if why = err; d.Failed != nil {
			d.Failed(err)
		}
		wait = pause/2 + rand.N(pause/2) // so that a fleet does not return all at once
	}
}

func (d *Dialer) round(ctx context.Context, topics []string) (*Conn, error) {
	var failures []string
	first := int(d.next.Load())
	for i := range d.addresses {
		at := (first + i) % len(d.addresses)
		conn, err := d.attempt(ctx, d.addresses[at], topics)
		if err == nil {
			d.next.Store(uint32(at + 1))
			return conn, nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", d.addresses[at], err))
		if ctx.Err() != nil {
			break
		}
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// attempt resolves the name itself, because libzmq would block its I/O thread on
// that, try only the first result, and not say what went wrong.
func (d *Dialer) attempt(ctx context.Context, a address, topics []string) (conn *Conn, err error) {
	if ctx.Err() != nil {
		return nil, errNoAnswer
	}
	lookup, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(lookup, "ip", a.host)
	for _, ip := range ips {
		var failure error
		if conn, failure = open(ctx, a.String(), netip.AddrPortFrom(ip.Unmap(), a.port), d.curve, topics); failure == nil {
			return conn, nil
		}
		if err == nil || errors.Is(err, errRefused) { // Keep the most telling one.
			err = failure
		}
	}
	return nil, err
}

type address struct {
	host string
	port uint16
}

func (a address) String() string {
	return "tcp://" + net.JoinHostPort(a.host, strconv.Itoa(int(a.port)))
}

func parseAddress(text string) (address, error) {
	text = strings.TrimSuffix(strings.TrimSpace(text), "/")
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		if !strings.EqualFold(scheme, "tcp") {
			return address{}, errors.New("want tcp://HOST:PORT, since this is a ZeroMQ port")
		}
		text = rest
	}
	host, digits, err := net.SplitHostPort(text)
	if err != nil || host == "" || strings.ContainsAny(host, "*/;,@ ") {
		return address{}, errors.New("want tcp://HOST:PORT")
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return address{}, fmt.Errorf("%q is not a port (1-65535)", digits)
	}
	return address{host, uint16(port)}, nil
}
