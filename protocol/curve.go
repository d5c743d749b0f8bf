package protocol

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// Curve holds the keys with which a peer encrypts its connection to a broker.
// Each is 40 characters of Z85. The zero value is a plain connection.
type Curve struct {
	ServerKey string // the broker's public key
	SecretKey string // the peer's own; the broker must list its public key
}

// Validate says why the keys cannot be used. Its errors never show a key.
func (c Curve) Validate() error {
	switch {
	case c == Curve{}:
		return nil
	case c.ServerKey == "":
		return errors.New("CURVE needs the broker's public key as well as a secret key")
	case c.SecretKey == "":
		return errors.New("CURVE needs a secret key as well as the broker's public key")
	}
	if err := checkKey(c.ServerKey); err != nil {
		return fmt.Errorf("the broker's public key %w", err)
	}
	if err := checkKey(c.SecretKey); err != nil {
		return fmt.Errorf("the secret key %w", err)
	}
	return nil
}

// String leaves the secret key out, so that options can be logged.
func (c Curve) String() string {
	if c == (Curve{}) {
		return "plain"
	}
	return "CURVE to " + c.ServerKey
}

func checkKey(key string) error {
	const digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
	if len(key) != 40 {
		return fmt.Errorf("has %d characters, but a Z85 key has 40", len(key))
	}
	var word uint64 // five digits make 32 bits
	for i := range len(key) {
		if i%5 == 0 {
			word = 0
		}
		digit := strings.IndexByte(digits, key[i])
		if word = word*85 + uint64(digit); digit < 0 || word > math.MaxUint32 {
			return fmt.Errorf("is not Z85 at character %d", i+1)
		}
	}
	return nil
}
