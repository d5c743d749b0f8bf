package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evalbroker/evalbroker/protocol"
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

// readNamedSecret reads the file that the value of a _file key names.
func readNamedSecret(name any) (string, error) {
	var file string
	if err := path(&file, "").read(name); err != nil {
		return "", err
	}
	return readSecret(file)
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

// checkKey checks the form of one key, secret or public. It never quotes the key.
func checkKey(key string) error {
	const advice = "evalbroker keygen makes one, and in YAML it goes in single quotes"
	if key == "" {
		return errors.New("the CURVE key is empty; " + advice)
	}
	if err := (protocol.Curve{ServerKey: key, SecretKey: key}).Validate(); err != nil {
		return fmt.Errorf("the CURVE key %w; %s", errors.Unwrap(err), advice)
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
