//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// beanstalkServer drives beanstalkd. A durable one syncs its log at every write.
type beanstalkServer struct {
	port    int
	durable bool
}

func (b *beanstalkServer) command(dir string) ([]string, error) {
	args := []string{"-l", "127.0.0.1", "-p", strconv.Itoa(b.port)}
	if b.durable {
		args = append(args, "-b", dir, "-f", "0")
	}
	return args, nil
}

func (b *beanstalkServer) prepare(ctx context.Context) error          { return reach(ctx, b.port) }
func (b *beanstalkServer) client(ctx context.Context) (client, error) { return b.connect(ctx) }
func (b *beanstalkServer) worker(ctx context.Context) (worker, error) { return b.connect(ctx) }

func (b *beanstalkServer) connect(ctx context.Context) (*beanstalkConn, error) {
	l, err := dial(ctx, b.port)
	return &beanstalkConn{link: l}, err
}

type beanstalkConn struct {
	link
	held string
}

func (c *beanstalkConn) expect(word string) ([]string, error) {
	line, err := c.line()
	if err == nil && !strings.HasPrefix(line, word) {
		err = fmt.Errorf("want %s, got %q", word, line)
	}
	return strings.Fields(line), err
}

func (c *beanstalkConn) submit(id string) {
	b := body(id)
	c.printf("put 0 0 600 %d\r\n%s\r\n", len(b), b)
}

func (c *beanstalkConn) awaitAccept() error {
	_, err := c.expect("INSERTED")
	return err
}

func (c *beanstalkConn) next() (string, error) {
	if c.held != "" {
		c.write("delete " + c.held + "\r\n")
	}
	c.write("reserve\r\n")
	if err := c.flush(); err != nil {
		return "", err
	}
	if c.held != "" {
		if _, err := c.expect("DELETED"); err != nil {
			return "", err
		}
	}
	words, err := c.expect("RESERVED")
	if err != nil {
		return "", err
	}
	size, _ := strconv.Atoi(words[2])
	data := make([]byte, size+2)
	if _, err := io.ReadFull(c.r, data); err != nil {
		return "", err
	}
	c.held = words[1]
	return idOf(data), nil
}
