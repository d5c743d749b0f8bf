package transport

import (
	"slices"
	"strings"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

// heartbeatBytes is more than a ZMTP heartbeat takes, also with CURVE. A peer's libzmq
// goes on sending one each second while the peer itself is stuck.
const heartbeatBytes = 64

// greetings are the first frames of the message at which a peer's TCP connection is
// noted. Asking libzmq for the descriptor of every message would slow them all.
var greetings = [2][]string{Clients: protocol.Hello{}.Frames(), Workers: {"init"}}

// connections knows the TCP connections of the peers that have greeted one ROUTER.
type connections struct {
	news         *socket // tells of each connection as it starts and ends
	keyed        bool    // the names of its peers hold their keys
	screen       *screen // nil unless the listener's access has changed
	greeting     []string
	bundleOffer  string                 // empty if bundles are off
	byDescriptor map[int]*tcpConnection // those that are open
	byPeer       map[string]*tcpConnection
}

type tcpConnection struct {
	descriptor int
	peer       string // empty until it greets
	received   uint64 // at the last look
	lookedAt   time.Time
	survey     uint64   // in which that look was taken
	bundler    *bundler // nil unless the peer reads bundles

	credentials credentials // empty until it greets or is screened
	admitted    bool        // by the current screen
}

func (c *connections) readNews() {
	for {
		event, _, fd, err := c.news.RecvEvent(zmq.DONTWAIT)
		if err != nil {
			c.news.ready = false
			return
		}
		if old := c.byDescriptor[fd]; old != nil {
			c.disown(old)
			delete(c.byDescriptor, fd)
		}
		if event == zmq.EVENT_ACCEPTED {
			c.byDescriptor[fd] = &tcpConnection{descriptor: fd}
		}
	}
}

func (c *connections) disown(conn *tcpConnection) {
	if c.byPeer[conn.peer] == conn {
		delete(c.byPeer, conn.peer)
	}
}

// note ties a peer to the descriptor that its message came from, if that is a greeting.
func (c *connections) note(from *socket, peer string, frames []string, sender credentials, fd int) {
	if len(frames) < len(c.greeting) || !slices.Equal(frames[:len(c.greeting)], c.greeting) {
		return
	}
	c.readNews()
	switch conn := c.byDescriptor[fd]; {
	case conn == nil: // it has ended already
	case conn.peer == "":
		conn.peer, conn.credentials = strings.Clone(peer), credentials(strings.Clone(string(sender)))
		c.byPeer[conn.peer] = conn
		if c.bundleOffer != "" && slices.Contains(frames[max(slices.Index(frames, ""), 1):], c.bundleOffer) {
			conn.bundler = &bundler{to: from, id: from.routingID(conn.peer)}
		}
	case conn.peer != peer:
		// One of the two greetings came from an earlier connection with this descriptor,
		// and nothing says which. A dead peer must not live on another's bytes.
		c.disown(conn)
	}
}

// moved looks at the connection, and says whether bytes have come since the survey before.
func (conn *tcpConnection) moved(survey uint64) bool {
	received, _ := trafficOf(conn.descriptor)
	heartbeats := uint64(time.Since(conn.lookedAt)/time.Second) + 1
	followsLook := conn.survey != 0 && conn.survey == survey-1
	moved := followsLook && received > conn.received+heartbeats*heartbeatBytes
	conn.received, conn.lookedAt, conn.survey = received, time.Now(), survey
	return moved
}

func (s *Sockets) readNews() {
	for _, l := range s.sides {
		for _, router := range l {
			if router != nil && router.connections.news.ready {
				router.connections.readNews()
			}
		}
	}
}

func (s *Sockets) connectionOf(side Side, peer string) *tcpConnection {
	router, _ := s.route(side, peer)
	if router == nil {
		return nil
	}
	return router.connections.byPeer[peer]
}

// Receiving returns those of the peers from which bytes have come since the last call for
// this side, whether or not they make a whole message. A peer must have been named in that
// call too, and must have greeted: a worker with an init, and a client with a [protocol.Hello].
func (s *Sockets) Receiving(side Side, peers []string) (moving []string) {
	s.surveys[side]++
	for _, peer := range peers {
		conn := s.connectionOf(side, peer)
		if conn != nil && conn.moved(s.surveys[side]) {
			moving = append(moving, peer)
		}
	}
	return moving
}

// Greeted returns the connected peers that have greeted.
func (s *Sockets) Greeted(side Side) (peers []string) {
	for _, router := range s.sides[side] {
		if router == nil {
			continue
		}
		for peer := range router.connections.byPeer {
			peers = append(peers, peer)
		}
	}
	return peers
}

// Address returns the host:port of a peer that has greeted, or "" if that is not known.
func (s *Sockets) Address(side Side, peer string) string {
	conn := s.connectionOf(side, peer)
	if conn == nil {
		return ""
	}
	if at := remoteAddress(conn.descriptor); at.IsValid() {
		return at.String()
	}
	return ""
}
