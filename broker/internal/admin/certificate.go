package admin

import (
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// A certificate is read again each minute that it is used, so that a renewal needs no restart.
type certificate struct {
	files config.HTTP
	log   zerolog.Logger

	mu     sync.Mutex
	pair   *tls.Certificate
	readAt time.Time
}

// loadCertificate returns nil for plain HTTP.
func loadCertificate(cfg config.HTTP, log zerolog.Logger) (*certificate, error) {
	if cfg.TLSCert == "" {
		return nil, nil
	}
	c := &certificate{files: cfg, log: log}
	return c, c.read(time.Now())
}

func (c *certificate) read(now time.Time) error {
	c.readAt = now
	pair, err := tls.LoadX509KeyPair(c.files.TLSCert, c.files.TLSKey)
	if err != nil {
		return fmt.Errorf("http.tls_cert and http.tls_key: %w", err)
	}
	c.pair = &pair
	return nil
}

func (c *certificate) current(now time.Time) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.readAt) >= time.Minute {
		if err := c.read(now); err != nil {
			c.log.Warn().Err(err).Msg("keeping the certificate that was read before")
		}
	}
	return c.pair
}

func (c *certificate) config() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current(time.Now()), nil }}
}
