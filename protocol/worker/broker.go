package worker

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// A broker is the broker as jobs see it from their own goroutines. Only the
// session changes its connection, its terms and its file store.
type broker struct {
	uplink atomic.Pointer[uplink] // nil until a connection has carried an init
	terms  atomic.Pointer[protocol.Welcome]

	store    atomic.Pointer[transfer.Store]
	dialled  string        // the address at which the store's broker was reached
	register func()        // has the session send an init
	doubts   *rate.Limiter // of the inits that only ask where the store is

	mu      sync.Mutex
	steps   *rate.Limiter // of all jobs' progress
	waiting map[question]map[chan protocol.Message]bool
}

// A question is a locate or a replicate that is not yet answered.
type question struct {
	replicate bool
	sum       string
}

func newBroker(register func()) *broker {
	b := &broker{steps: rate.NewLimiter(workerRate, workerBurst), waiting: map[question]map[chan protocol.Message]bool{}}
	b.register, b.doubts = register, rate.NewLimiter(rate.Every(5*time.Second), 1)
	b.agree(protocol.Welcome{})
	b.store.Store(transfer.NewStore(protocol.FileStore{}, ""))
	return b
}

// agree takes a broker's terms, and the usual ones where it states none.
func (b *broker) agree(w protocol.Welcome) {
	b.terms.Store(&protocol.Welcome{
		PingInterval: cmp.Or(w.PingInterval, time.Second),
		MaxLiveness:  cmp.Or(w.MaxLiveness, 4),
		Grace:        cmp.Or(w.Grace, time.Minute),
		ResultBytes:  cmp.Or(w.ResultBytes, 256<<10),
		OutputBytes:  cmp.Or(w.OutputBytes, 4<<30),
		ClientsPort:  w.ClientsPort,
	})
}

// clientsAt returns the clients port on the host of each of these workers' ports.
func (b *broker) clientsAt(workers []string) (clients []string) {
	port := b.terms.Load().ClientsPort
	if port == 0 {
		return nil
	}
	for _, address := range workers {
		host, _ := splitHostPort(strings.TrimPrefix(address, "tcp://"))
		clients = append(clients, "tcp://"+net.JoinHostPort(host, strconv.Itoa(port)))
	}
	return slices.Compact(clients)
}

// send is for messages that may be lost, or that the caller repeats.
func (b *broker) send(m protocol.Message) {
	if u := b.uplink.Load(); u != nil {
		u.send(m)
	}
}

// sendIfRoom leaves a message out while the link is slower than what is sent on it.
func (b *broker) sendIfRoom(m protocol.Message) {
	if u := b.uplink.Load(); u != nil && !u.isJammed() {
		u.send(m)
	}
}

// allowStep locks because a limiter lets too much through when its callers' clock
// readings reach it out of order.
func (b *broker) allowStep() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.steps.Allow()
}

// ask repeats a message until the answer comes. It waits out any absence of the
// broker, which must not cost a job an attempt.
func (b *broker) ask(ctx context.Context, q question, m protocol.Message) (protocol.Message, error) {
	answer := make(chan protocol.Message, 1)
	b.mu.Lock()
	if b.waiting[q] == nil {
		b.waiting[q] = map[chan protocol.Message]bool{}
	}
	b.waiting[q][answer] = true
	b.mu.Unlock()
	defer b.forget(q, answer)
	for b.send(m); ; b.sendIfRoom(m) {
		select {
		case reply := <-answer:
			return reply, nil
		case <-time.After(b.terms.Load().PingInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (b *broker) forget(q question, answer chan protocol.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.waiting[q], answer)
	if len(b.waiting[q]) == 0 {
		delete(b.waiting, q)
	}
}

func (b *broker) answer(q question, m protocol.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for answer := range b.waiting[q] {
		answer <- m
	}
	delete(b.waiting, q)
}
