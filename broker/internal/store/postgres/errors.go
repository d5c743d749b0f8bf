package postgres

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// unusable says whether this broker can never use the store.
func unusable(err error) bool { return errors.Is(err, errNewer) || errors.Is(err, store.ErrDamaged) }

// lasting says whether an error stays until someone changes the URL or the database.
func lasting(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code[:min(2, len(refusal.Code))] {
		case "22", "28", "3D", "3F", "42": // a parameter, the login, the database, the schema, a privilege
			return true
		case "XX": // the server's own files are damaged
			return refusal.Code != "XX000"
		}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return true
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	return unusable(err) || err != nil && refusesTLS(err)
}

// refusesTLS says whether the last way to connect met a server with no TLS. With sslmode=prefer
// a plain one follows, and pgx gives the error no type.
func refusesTLS(err error) bool {
	lines := strings.Split(err.Error(), "\n")
	return strings.Contains(lines[len(lines)-1], "server refused TLS connection")
}

// A passingError is one that may go away by itself.
type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

func marked(err error) error {
	if err == nil || lasting(err) {
		return err
	}
	return passingError{err}
}

// Passing says whether a term's Load or Commit failed in a way that may go away by
// itself, such as a lost connection or the end of the term.
func Passing(err error) bool { return errors.As(err, new(passingError)) }
