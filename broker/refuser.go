package broker

import (
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A refuser holds the clients' port of a leader whose lease has lapsed with the database
// out of reach, or whose first commit fails. Another broker may lead by now, so it only
// tells why it takes no job. Workers get no answer, since any would keep them here.
type refuser struct {
	sockets *transport.Sockets
	reject  atomic.Pointer[[]string]
	closing atomic.Bool
	ended   chan error
}

func startRefuser(b *Broker, cause error) (*refuser, error) {
	cfg := *b.live.Load()
	cfg.Workers.Listener, cfg.Events, cfg.Monitor = config.Listener{}, config.Listener{}, config.Monitor{}
	sockets, err := b.openSockets(cfg)
	if err != nil {
		return nil, err
	}
	r := &refuser{sockets: sockets, ended: make(chan error, 1)}
	r.blame(cause)
	go func() { r.ended <- errors.Join(r.run(), sockets.Close()) }()
	b.log.Warn().Err(cause).Msg("new jobs are rejected until the database answers")
	return r, nil
}

func (r *refuser) blame(cause error) {
	oneLine := strings.Join(strings.Fields(cause.Error()), " ")
	r.reject.Store(new(protocol.Reject{Reason: protocol.NoDatabase + oneLine}.Frames()))
}

func (r *refuser) run() error {
	for !r.closing.Load() {
		if err := r.sockets.Wait(time.Hour); err != nil {
			return err
		}
		r.sockets.Receive(transport.Clients, r.answer)
		r.sockets.Flush(nil)
	}
	return nil
}

// answer rejects every request, so that a client with other addresses moves on.
func (r *refuser) answer(peer string, frames []string, _ string) {
	if len(frames) > 0 && frames[0] == "eval" {
		r.sockets.Send(transport.Clients, peer, 0, protocol.Ack{}.Frames()...)
	}
	r.sockets.Send(transport.Clients, peer, 0, *r.reject.Load()...)
}

// close returns when the port is free.
func (r *refuser) close() error {
	r.closing.Store(true)
	r.sockets.Wake()
	return <-r.ended
}
