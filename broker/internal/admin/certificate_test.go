package admin

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// issue writes a new certificate and its key to one file.
func issue(t *testing.T, path string) []byte {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(nil)
	der, certErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(keyErr, certErr, err, os.WriteFile(path, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return der
}

func TestARenewedCertificateIsPickedUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broker.pem")
	first := issue(t, path)
	c, err := loadCertificate(config.HTTP{TLSCert: path, TLSKey: path}, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(c.current(time.Now().Add(time.Hour)).Certificate[0], first) {
		t.Error("a broken file replaced the certificate")
	}
	if second := issue(t, path); !bytes.Equal(c.current(time.Now().Add(2 * time.Hour)).Certificate[0], second) {
		t.Error("the renewed certificate is not served")
	}
}
