package protocol

import (
	"encoding/binary"
	"errors"
)

// FeatureBundles, in an [Init] or as the frame after those of a [Hello], says that a peer reads
// bundles. It may send them too, once it has received one.
const FeatureBundles = "bundles"

// BundleBytes is the largest size of a bundle's contents.
const BundleBytes = 8 << 10

const (
	bundleCommand = "bundle"
	countBytes    = 4
)

var errBrokenBundle = errors.New("a bundle is too large, or ends in the middle of a message")

// A Bundle is many small messages in one frame. ZeroMQ's costs are mostly for each frame, and
// not for each byte. The zero value is an empty bundle.
type Bundle struct{ contents []byte }

// Add appends a message, and says whether there was room for it.
func (b *Bundle) Add(frames []string) bool {
	size := len(b.contents) + countBytes*(1+len(frames))
	for _, f := range frames {
		size += len(f)
	}
	if size > BundleBytes {
		return false
	}
	contents := binary.LittleEndian.AppendUint32(b.contents, uint32(len(frames)))
	for _, f := range frames {
		contents = binary.LittleEndian.AppendUint32(contents, uint32(len(f)))
	}
	for _, f := range frames {
		contents = append(contents, f...)
	}
	b.contents = contents
	return true
}

// Empty says whether the bundle has no message.
func (b *Bundle) Empty() bool { return len(b.contents) == 0 }

// Reset empties the bundle, and keeps its memory.
func (b *Bundle) Reset() { b.contents = b.contents[:0] }

// Frames implements [Message].
func (b *Bundle) Frames() []string { return []string{bundleCommand, string(b.contents)} }

// IsBundle says whether a message is a bundle.
func IsBundle(frames []string) bool { return len(frames) == 2 && frames[0] == bundleCommand }

// Unbundle calls each for the messages of a bundle, in order, and stops at one that is cut off.
func Unbundle(bundle []string, each func(frames []string)) error {
	rest := frame(bundle, 1)
	if len(rest) > BundleBytes {
		return errBrokenBundle
	}
	var spare []string // One allocation serves several messages.
	for rest != "" {
		if len(rest) < countBytes || countAt(rest, 0) >= uint64(len(rest)/countBytes) {
			return errBrokenBundle
		}
		count := int(countAt(rest, 0))
		if len(spare) < count {
			spare = make([]string, max(count, min(len(rest)/16, 64)))
		}
		frames, lengths := spare[:count:count], rest[countBytes:]
		spare, rest = spare[count:], lengths[countBytes*count:]
		for i := range frames {
			length := countAt(lengths, i)
			if length > uint64(len(rest)) {
				return errBrokenBundle
			}
			frames[i], rest = rest[:length], rest[length:]
		}
		each(frames)
	}
	return nil
}

func countAt(counts string, i int) uint64 {
	return uint64(binary.LittleEndian.Uint32([]byte(counts[i*countBytes:][:countBytes])))
}
