package config

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes bounds a config file, and each file that it names.
const maxFileBytes = 4 << 20

// ReadKey reads a CURVE key file, which holds one Z85 key on one line.
func ReadKey(path string) (string, error) {
	key, err := readSecret(path)
	if err != nil {
		return "", err
	}
	if err := checkKey(key); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// readSecret returns a file's text less the space around it. An empty file is
// an error, since an empty secret turns a protection off.
func readSecret(path string) (string, error) {
	text, err := readText(path)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return text, err
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %d MiB, the limit for a config file or a secret", path, maxFileBytes>>20)
	}
	return string(data), err
}

// checkKey checks the Z85 form of 32 bytes (ZeroMQ RFC 32). It never quotes the key.
func checkKey(key string) error {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
	const advice = "evalbroker keygen makes one, and in YAML it goes in single quotes"
	if len(key) != 40 {
		return fmt.Errorf("a CURVE key has 40 characters, and this has %d; %s", len(key), advice)
	}
	var word int64
	for i := range len(key) {
		if i%5 == 0 {
			word = 0
		}
		digit := strings.IndexByte(alphabet, key[i])
		if word = word*85 + int64(digit); digit < 0 || word > math.MaxUint32 {
			return fmt.Errorf("this is not a CURVE key in Z85, at character %d; %s", i+1, advice)
		}
	}
	return nil
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token travels in an HTTP header, so it must be printable ASCII with no spaces")
	}
	return nil
}

func checkUsername(name string) error {
	if strings.Contains(name, ":") {
		return errors.New("HTTP Basic authentication allows no colon in a user name")
	}
	return nil
}
