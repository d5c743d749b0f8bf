//go:build linux

package main

import (
	"errors"

	zmq "github.com/pebbe/zmq4"
)

// A relayServer is the yardstick for a broker on pebbe/zmq4. It moves the same
// frames through the library's ordinary calls, with no matching, liveness,
// storage or checks. Tuning it would change what every ratio means.
type relayServer struct {
	clients, workers *zmq.Socket
	jobs             [][][]byte
	idle             [][]byte
	err              error
}

// serveRelay runs until the process is killed.
func serveRelay(clientPort, workerPort string) error {
	var r relayServer
	poller := zmq.NewPoller()
	r.workers, r.clients = r.bind(poller, workerPort), r.bind(poller, clientPort)
	for r.err == nil {
		_, r.err = poller.Poll(-1)
		r.turn()
	}
	return r.err
}

func (r *relayServer) bind(poller *zmq.Poller, port string) *zmq.Socket {
	socket, err := zmq.NewSocket(zmq.ROUTER)
	if err == nil {
		err = errors.Join(socket.SetSndhwm(0), socket.Bind("tcp://127.0.0.1:"+port))
		poller.Add(socket, zmq.POLLIN)
	}
	r.err = errors.Join(r.err, err)
	return socket
}

var ackFrame, acceptFrame, pongFrame = []byte("ack"), []byte("accept"), []byte("pong")

func (r *relayServer) turn() {
	drain(r.clients, func(m [][]byte) {
		r.send(r.clients, m[0], ackFrame)
		r.send(r.clients, m[0], acceptFrame)
		r.jobs = append(r.jobs, m)
	})
	drain(r.workers, func(m [][]byte) {
		switch {
		case string(m[1]) == "ping":
			r.send(r.workers, m[0], pongFrame)
		case string(m[1]) == "done" || string(m[2]) == busyGroup:
			r.idle = append(r.idle, m[0])
		}
	})
	for ; len(r.jobs) > 0 && len(r.idle) > 0; r.jobs, r.idle = r.jobs[1:], r.idle[1:] {
		m := r.jobs[0]
		r.send(r.workers, r.idle[0], m[1], m[2], m[len(m)-2], m[len(m)-1])
	}
}

func (r *relayServer) send(socket *zmq.Socket, frames ...[]byte) {
	for i, frame := range frames {
		more := zmq.SNDMORE
		if i == len(frames)-1 {
			more = 0
		}
		if _, err := socket.SendBytes(frame, more); err != nil {
			r.err = err
		}
	}
}

// drain handles the messages that are waiting, up to a batch.
func drain(socket *zmq.Socket, handle func([][]byte)) {
	for range 256 {
		message, err := socket.RecvMessageBytes(zmq.DONTWAIT)
		if err != nil {
			return
		}
		handle(message)
	}
}
