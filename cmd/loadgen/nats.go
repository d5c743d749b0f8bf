//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
)

// natsServer drives a JetStream work queue with one pull consumer. Durable runs need NATS 2.10 or later.
type natsServer struct {
	port    int
	inboxes atomic.Int64
	durable bool
}

func (n *natsServer) command(dir string) ([]string, error) {
	sync := ""
	if n.durable {
		sync = ", sync_interval: always"
	}
	config := fmt.Sprintf("listen: 127.0.0.1:%d\nping_interval: 1h\njetstream {store_dir: %q%s}\n", n.port, dir, sync)
	file := filepath.Join(dir, "nats.conf")
	return []string{"-c", file}, os.WriteFile(file, []byte(config), 0o600)
}

func (n *natsServer) prepare(ctx context.Context) error {
	c, err := n.connect(ctx)
	if err != nil {
		return err
	}
	storage := "memory"
	if n.durable {
		storage = "file"
	}
	for _, request := range [][2]string{
		{"$JS.API.STREAM.CREATE.jobs", `{"name":"jobs","subjects":["jobs"],"retention":"workqueue","storage":"` + storage + `"}`},
		{"$JS.API.CONSUMER.DURABLE.CREATE.jobs.all", `{"stream_name":"jobs","config":{"durable_name":"all","ack_policy":"explicit","ack_wait":600000000000}}`},
	} {
		c.publish(request[0], request[1])
		if err := c.flush(); err != nil {
			return err
		}
		if err := c.awaitAccept(); err != nil {
			return err
		}
	}
	return nil
}

func (n *natsServer) client(ctx context.Context) (client, error) { return n.connect(ctx) }
func (n *natsServer) worker(ctx context.Context) (worker, error) { return n.connect(ctx) }

func (n *natsServer) connect(ctx context.Context) (*natsConn, error) {
	l, err := dial(ctx, n.port)
	if err != nil {
		return nil, err
	}
	c := &natsConn{link: l, inbox: "inbox." + strconv.FormatInt(n.inboxes.Add(1), 10)}
	c.printf("CONNECT {\"verbose\":false}\r\nSUB %s 1\r\n", c.inbox)
	return c, c.flush()
}

type natsConn struct {
	link
	inbox, ackSubject string
}

func (c *natsConn) publish(subject, data string) {
	c.printf("PUB %s %s %d\r\n%s\r\n", subject, c.inbox, len(data), data)
}

// receive returns the next message. A run ends long before an unanswered PING matters.
func (c *natsConn) receive() (reply string, data []byte, err error) {
	for {
		line, err := c.line()
		if err != nil {
			return "", nil, err
		}
		words := strings.Fields(line)
		if words[0] == "-ERR" {
			return "", nil, fmt.Errorf("server says %s", line)
		}
		if words[0] == "MSG" {
			size, _ := strconv.Atoi(words[len(words)-1])
			data = make([]byte, size+2)
			_, err = io.ReadFull(c.r, data)
			return words[3], data[:size], err
		}
	}
}

func (c *natsConn) submit(id string) { c.publish("jobs", body(id)) }

func (c *natsConn) awaitAccept() error {
	_, data, err := c.receive()
	if err == nil && bytes.Contains(data, []byte(`"error"`)) {
		err = fmt.Errorf("server says %s", data)
	}
	return err
}

func (c *natsConn) next() (string, error) {
	if c.ackSubject == "" {
		c.publish("$JS.API.CONSUMER.MSG.NEXT.jobs.all", "1")
	} else {
		c.publish(c.ackSubject, "+NXT")
	}
	if err := c.flush(); err != nil {
		return "", err
	}
	reply, data, err := c.receive()
	if err != nil {
		return "", err
	}
	c.ackSubject = reply
	return idOf(data), nil
}
