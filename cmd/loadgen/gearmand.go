//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
)

// gearmanServer drives Gearman with background jobs. A durable one keeps them in SQLite.
type gearmanServer struct {
	port    int
	durable bool
}

// Packet types of the Gearman binary protocol.
const (
	canDo, preSleep, noop, jobCreated = 1, 4, 6, 8
	grabJob, noJob, jobAssign         = 9, 10, 11
	workComplete, submitBackground    = 13, 18
)

func (g *gearmanServer) command(dir string) ([]string, error) {
	args := []string{"-L", "127.0.0.1", "-p", strconv.Itoa(g.port), "-l", "stderr", "-t", "0"}
	if g.durable {
		args = append(args, "-q", "libsqlite3", "--libsqlite3-db", dir+"/jobs.db")
	}
	return args, nil
}

func (g *gearmanServer) prepare(ctx context.Context) error { return reach(ctx, g.port) }

func (g *gearmanServer) client(ctx context.Context) (client, error) {
	l, err := dial(ctx, g.port)
	return &gearmanConn{link: l}, err
}

func (g *gearmanServer) worker(ctx context.Context) (worker, error) {
	l, err := dial(ctx, g.port)
	if err != nil {
		return nil, err
	}
	c := &gearmanConn{link: l}
	c.send(canDo, "eval")
	return c, nil
}

type gearmanConn struct {
	link
	held string
}

func (c *gearmanConn) send(kind uint32, data string) {
	head := binary.BigEndian.AppendUint32([]byte("\x00REQ"), kind)
	c.write(string(binary.BigEndian.AppendUint32(head, uint32(len(data)))))
	c.write(data)
}

func (c *gearmanConn) receive() (kind uint32, data []byte, err error) {
	var head [12]byte
	if _, err := io.ReadFull(c.r, head[:]); err != nil {
		return 0, nil, err
	}
	data = make([]byte, binary.BigEndian.Uint32(head[8:]))
	_, err = io.ReadFull(c.r, data)
	return binary.BigEndian.Uint32(head[4:]), data, err
}

func (c *gearmanConn) submit(id string) { c.send(submitBackground, "eval\x00"+id+"\x00"+body(id)) }

func (c *gearmanConn) awaitAccept() error {
	kind, data, err := c.receive()
	if err == nil && kind != jobCreated {
		err = fmt.Errorf("want JOB_CREATED, got packet %d %q", kind, data)
	}
	return err
}

func (c *gearmanConn) next() (string, error) {
	if c.held != "" {
		c.send(workComplete, c.held+"\x00")
	}
	c.send(grabJob, "")
	for asleep := false; ; {
		if err := c.flush(); err != nil {
			return "", err
		}
		kind, data, err := c.receive()
		switch {
		case err != nil:
			return "", err
		case kind == jobAssign:
			parts := bytes.SplitN(data, []byte{0}, 3)
			c.held = string(parts[0])
			return idOf(parts[2]), nil
		case kind == noJob:
			asleep = true
			c.send(preSleep, "")
		case kind == noop && asleep:
			asleep = false
			c.send(grabJob, "")
		case kind != noop:
			return "", fmt.Errorf("unexpected packet %d %q", kind, data)
		}
	}
}
