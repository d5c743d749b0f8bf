package files

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync"
)

// hashBuffers is how many parts of an upload may wait to be hashed.
const hashBuffers = 4

// A sideHash computes a checksum beside the reading and the writing of its content. On a CPU
// with no SHA instructions, it takes longer than both.
type sideHash struct {
	hash       hash.Hash
	made       int
	full, free chan []byte
	stop       func() // returns once all that was added is hashed
}

func startHash() *sideHash {
	h := &sideHash{hash: sha256.New(), full: make(chan []byte, hashBuffers), free: make(chan []byte, hashBuffers)}
	var running sync.WaitGroup
	running.Go(func() {
		for part := range h.full {
			h.hash.Write(part)
			h.free <- part[:bufferSize]
		}
	})
	h.stop = sync.OnceFunc(func() {
		close(h.full)
		running.Wait()
	})
	return h
}

// buffer returns room for the next part.
func (h *sideHash) buffer() []byte {
	if len(h.free) == 0 && h.made < hashBuffers {
		h.made++
		return make([]byte, bufferSize)
	}
	return <-h.free
}

// add takes the start of a buffer. The caller may go on reading it until it asks for the next.
func (h *sideHash) add(part []byte) { h.full <- part }

func (h *sideHash) sum() string {
	h.stop()
	return hex.EncodeToString(h.hash.Sum(nil))
}
