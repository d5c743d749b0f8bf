package broker

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// It takes two looks to see bytes move, and a quiet worker has little time left.
	looksPerPing = 4

	clientLookInterval = time.Second
)

// A linkWatch finds the peers that are in the middle of sending a large message. ZeroMQ
// shows nothing of it until it is whole, and their pings wait behind it.
type linkWatch struct{ workersAt, clientsAt time.Time }

// look keeps such workers alive, and tells such clients that their bytes arrive.
func (w *linkWatch) look(l *loop, now time.Time) {
	if now.Before(w.workersAt) {
		return
	}
	w.workersAt = now.Add(min(l.cfg.Workers.PingInterval/looksPerPing, clientLookInterval))
	for _, peer := range l.sockets.Receiving(transport.Workers, l.core.Quiet()) {
		l.core.Receiving(peer)
	}
	if now.Before(w.clientsAt) {
		return
	}
	w.clientsAt = now.Add(clientLookInterval)
	for _, peer := range l.sockets.Receiving(transport.Clients, l.sockets.Greeted(transport.Clients)) {
		l.sockets.Send(transport.Clients, peer, 0, protocol.Pong{}.Frames()...)
	}
}
