package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"

	"github.com/evalbroker/evalbroker/protocol"
)

const partialPattern = "partial-*"

var sumForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// A Cache is a folder of outputs, each named by its checksum. A copy is checked
// each time that it is read, and deleted if it is damaged.
type Cache struct {
	dir  string
	tell func(protocol.Message)

	// mu also covers tell, so that the broker hears of changes in their order.
	mu    sync.Mutex
	inUse map[string]*use
	known map[string]bool // the outputs that the broker may think are here
}

type use struct {
	count   int
	dropped bool          // a Drop came while the output was in use
	turn    chan struct{} // held by the one caller that may download it
}

// OpenCache opens or creates a cache. It passes each [protocol.Have] and
// [protocol.Lack] for the broker to tell, which must not block or call back.
func OpenCache(dir string, tell func(protocol.Message)) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if partial, _ := filepath.Match(partialPattern, entry.Name()); partial {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return &Cache{dir: dir, tell: tell, inUse: map[string]*use{}, known: map[string]bool{}}, err
}

func (c *Cache) path(sum string) string { return filepath.Join(c.dir, sum) }

// Announce tells the broker of every output in the cache.
func (c *Cache) Announce() error {
	const perMessage = 200
	c.mu.Lock()
	defer c.mu.Unlock()
	entries, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var sums []string
	for i, entry := range entries {
		if sumForm.MatchString(entry.Name()) {
			sums = append(sums, entry.Name())
			c.known[entry.Name()] = true
		}
		if len(sums) == perMessage || len(sums) > 0 && i == len(entries)-1 {
			c.tell(protocol.Have{Sums: sums})
			sums = nil
		}
	}
	return err
}

// IsEmpty says whether the broker has been told of no output that is still here.
func (c *Cache) IsEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.known) == 0
}

// ReportLosses tells the broker of each output that something else has deleted.
func (c *Cache) ReportLosses() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sum := range c.known {
		c.reportIfLost(sum)
	}
}

// reportIfLost needs mu.
func (c *Cache) reportIfLost(sum string) {
	if _, err := os.Stat(c.path(sum)); c.known[sum] && errors.Is(err, fs.ErrNotExist) {
		c.remove(sum)
	}
}

// Drop deletes an output. One that is in use stays and is announced again
// afterwards, because the broker may not have known of that use.
func (c *Cache) Drop(sum string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if u := c.inUse[sum]; u != nil {
		u.dropped = true
		return
	}
	c.remove(sum)
}

// remove says Lack even after a Drop, which a Have may have crossed.
func (c *Cache) remove(sum string) {
	_ = os.Remove(c.path(sum))
	delete(c.known, sum)
	c.tell(protocol.Lack{Sums: []string{sum}})
}

func (c *Cache) acquire(sum string) *use {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inUse[sum] == nil {
		c.inUse[sum] = &use{turn: make(chan struct{}, 1)}
	}
	c.inUse[sum].count++
	return c.inUse[sum]
}

// Release ends the protection from [Cache.Drop] that [Cache.Pack] gave an output.
func (c *Cache) Release(sum string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := c.inUse[sum]
	if u.count--; u.count > 0 {
		return
	}
	delete(c.inUse, sum)
	if u.dropped && c.holds(sum) {
		c.tell(protocol.Have{Sums: []string{sum}})
	}
}

func (c *Cache) holds(sum string) bool {
	_, err := os.Stat(c.path(sum))
	return err == nil
}

// Pack stores the files under dir as an archive of at most limit bytes, which
// stays until [Cache.Release] at least. With no files, the output is zero.
func (c *Cache) Pack(ctx context.Context, dir string, limit int64) (protocol.Output, error) {
	switch empty, err := IsEmpty(dir); {
	case empty || errors.Is(err, fs.ErrNotExist):
		return protocol.Output{}, nil
	case errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP):
		return protocol.Output{}, fmt.Errorf("%w: the job replaced its output folder with a file or a link", ErrRefused)
	case err != nil:
		return protocol.Output{}, refuseUnreadable(err)
	}
	var output protocol.Output
	hash := sha256.New()
	count := watch(func(n int) error { output.Size += int64(n); return nil })
	partial, err := c.write(func(file io.Writer) error { return pack(ctx, dir, io.MultiWriter(file, hash, count), limit) })
	if err != nil {
		return protocol.Output{}, err
	}
	output.Sum = hex.EncodeToString(hash.Sum(nil))
	c.acquire(output.Sum)
	if err := c.commit(partial, output.Sum); err != nil {
		c.Release(output.Sum)
		return protocol.Output{}, err
	}
	return output, nil
}

// write returns the path of a new file that is whole and on the disk.
func (c *Cache) write(fill func(io.Writer) error) (string, error) {
	file, err := os.CreateTemp(c.dir, partialPattern)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(c.dir, 0o700) == nil { // A cleaner has removed the folder.
		file, err = os.CreateTemp(c.dir, partialPattern)
	}
	if err != nil {
		return "", err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
	}
	return file.Name(), err
}

func (c *Cache) commit(partial, sum string) error {
	if err := os.Rename(partial, c.path(sum)); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	c.mu.Lock()
	c.known[sum] = true
	c.mu.Unlock()
	dir, err := os.Open(c.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// receive stores and announces a copy from another worker.
func (c *Cache) receive(from *verifier) error {
	c.acquire(from.sum)
	defer c.Release(from.sum)
	partial, err := c.write(func(file io.Writer) error {
		_, err := io.Copy(file, from)
		return err
	})
	if err != nil {
		return err
	}
	if err := c.commit(partial, from.sum); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tell(protocol.Have{Sums: []string{from.sum}})
	return nil
}

// read lends a copy to consume, and reports one that is missing or damaged.
func (c *Cache) read(sum string, consume func(file *os.File, size int64) error) error {
	file, err := os.Open(c.path(sum))
	if errors.Is(err, fs.ErrNotExist) {
		c.discard(sum, nil)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err = consume(file, info.Size()); errors.Is(err, ErrDamaged) {
		c.discard(sum, info)
	}
	return err
}

// discard spares a good copy that has arrived since the bad one was opened.
func (c *Cache) discard(sum string, bad fs.FileInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now, err := os.Stat(c.path(sum)); err != nil || os.SameFile(now, bad) {
		c.remove(sum)
	}
}

// Unpack creates dir with the files of an output. If the cache has no good copy,
// it calls download, which should use [Cache.Download]. Callers that need the
// same output wait for that one download.
func (c *Cache) Unpack(ctx context.Context, output protocol.Output, dir string, download func() error) error {
	u := c.acquire(output.Sum)
	defer c.Release(output.Sum)
	err := c.unpackOnce(ctx, u, output, dir, download)
	if errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		if err = RemoveAll(dir); err == nil {
			err = c.unpackOnce(ctx, u, output, dir, download)
		}
	}
	return err
}

func (c *Cache) unpackOnce(ctx context.Context, u *use, output protocol.Output, dir string, download func() error) (err error) {
	select {
	case u.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !c.holds(output.Sum) {
		c.mu.Lock()
		c.reportIfLost(output.Sum)
		c.mu.Unlock()
		err = download()
	}
	<-u.turn
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return c.read(output.Sum, func(file *os.File, _ int64) error {
		return unpackVerified(verify(io.TeeReader(file, until(ctx)), output), dir)
	})
}
