package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	"github.com/evalbroker/evalbroker/protocol"
)

const bufferSize = 64 << 10

// ErrDamaged marks a copy whose bytes are not the ones that its job left.
var ErrDamaged = errors.New("the copy is damaged: it does not match its checksum")

// A watch is told the length of each write, and can stop a copy by failing it.
type watch func(n int) error

func (w watch) Write(p []byte) (int, error) {
	if err := w(len(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A verifier reads exactly one output. It holds back the last bytes of a damaged
// one, so whoever they are passed on to never gets the whole of it.
type verifier struct {
	from io.Reader
	sum  string
	left int64
	hash hash.Hash
	err  error
}

func verify(from io.Reader, want protocol.Output) *verifier {
	return &verifier{from: from, sum: want.Sum, left: want.Size, hash: sha256.New()}
}

func (v *verifier) Read(p []byte) (n int, err error) {
	if v.err != nil {
		return 0, v.err
	}
	n, v.err = v.from.Read(p[:min(int64(len(p)), v.left)])
	v.hash.Write(p[:n])
	v.left -= int64(n)
	if v.left == 0 || errors.Is(v.err, io.EOF) {
		v.err = io.EOF
		if v.left > 0 || hex.EncodeToString(v.hash.Sum(nil)) != v.sum {
			n, v.err = 0, ErrDamaged
		}
	}
	return n, v.err
}

// unpackVerified reads on past a failure, since a wrong checksum is the better explanation.
func unpackVerified(from *verifier, dir string) error {
	err := unpack(from, from.left, dir)
	if _, readErr := io.Copy(io.Discard, from); readErr != nil {
		return readErr
	}
	return err
}
